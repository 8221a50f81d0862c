#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <exception>
#include <utility>

#include <weir/actors/cluster/transport/regions.hpp>

namespace weir::detail::transport {
namespace {

// Goes before each region. A small one is copied into it, which costs less than a second message.
struct Envelope {
  std::uint64_t channel;
  std::uint64_t bytes;
  std::array<std::byte, 8 << 10> content;

  bool holds_region() const { return bytes <= content.size(); }
};

static_assert(sizeof(Envelope) <= GlooPairs::piece_bytes);

}  // namespace

Regions::Regions(std::vector<Socket> sockets, Listener& listener)
    : sockets_(std::move(sockets)), listener_(listener), pairs_(sockets_), sending_(sockets_.size()) {}

Regions::~Regions() {
  stop();
  join();
}

void Regions::start_receiving() {
  for (std::size_t rank = 0; rank < sockets_.size(); ++rank)
    if (sockets_[rank]) threads_.emplace_back(&Regions::receive, this, static_cast<int>(rank));
}

bool Regions::send(int to, std::uint32_t channel, std::span<const std::byte> region) {
  Envelope envelope;  // Only what is filled in is sent.
  envelope.channel = channel;
  envelope.bytes = region.size();
  const std::size_t enclosed = envelope.holds_region() ? region.size() : 0;
  std::copy_n(region.begin(), enclosed, envelope.content.begin());

  const std::scoped_lock lock(sending_[static_cast<std::size_t>(to)]);
  try {
    pairs_.write(to, std::as_bytes(std::span(&envelope, 1)).first(offsetof(Envelope, content) + enclosed));
    if (!envelope.holds_region()) pairs_.write(to, region);
    return true;
  } catch (const std::exception&) {
    stop_sending(to);  // Nothing may follow half a region.
    return false;
  }
}

void Regions::receive(int from) {
  pthread_setname_np(pthread_self(), fmt::format("weir from {}", from).c_str());
  try {
    for (Envelope envelope{};;) {
      pairs_.read(from, std::as_writable_bytes(std::span(&envelope, 1)));
      const auto channel = static_cast<std::uint32_t>(envelope.channel);
      std::byte* place = nullptr;
      if (!listener_.place_region(from, channel, envelope.bytes, place)) return;
      if (envelope.holds_region())
        std::copy_n(envelope.content.begin(), envelope.bytes, place);
      else
        pairs_.read(from, {place, envelope.bytes});
      listener_.on_region(from, channel);
    }
  } catch (const std::exception&) {
    listener_.on_regions_ended(from);
  }
}

void Regions::stop_sending(int to) { sockets_[static_cast<std::size_t>(to)].shut_down(SHUT_WR); }

void Regions::stop() {
  for (const Socket& socket : sockets_) socket.shut_down();
}

void Regions::join() {
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

}  // namespace weir::detail::transport
