#include <fmt/format.h>
#include <pthread.h>

#include <exception>
#include <utility>

#include <weir/actors/cluster/transport/regions.hpp>

namespace weir::detail::transport {
namespace {

// Goes before each region.
struct Envelope {
  std::uint64_t channel = 0;
  std::uint64_t bytes = 0;
};

}  // namespace

Regions::Regions(std::vector<Socket> sockets, Listener& listener)
    : sockets_(std::move(sockets)), listener_(listener), sending_(sockets_.size()) {
  for (const Socket& socket : sockets_) {
    if (socket) socket.make_blocking();
  }
}

Regions::~Regions() {
  stop();
  join();
}

void Regions::start_receiving() {
  for (std::size_t rank = 0; rank < sockets_.size(); ++rank)
    if (sockets_[rank]) threads_.emplace_back(&Regions::receive, this, static_cast<int>(rank));
}

bool Regions::send(int to, std::uint32_t channel, std::span<const std::byte> region) {
  const Envelope envelope{channel, region.size()};
  const std::scoped_lock lock(sending_[static_cast<std::size_t>(to)]);
  try {
    sockets_[static_cast<std::size_t>(to)].write_all(std::as_bytes(std::span(&envelope, 1)), region);
    return true;
  } catch (const std::exception&) {
    stop_sending(to);  // Nothing may follow half a region.
    return false;
  }
}

void Regions::receive(int from) {
  pthread_setname_np(pthread_self(), fmt::format("weir from {}", from).c_str());
  const Socket& socket = sockets_[static_cast<std::size_t>(from)];
  try {
    for (Envelope envelope;;) {
      socket.read_all(std::as_writable_bytes(std::span(&envelope, 1)));
      const auto channel = static_cast<std::uint32_t>(envelope.channel);
      std::byte* place = nullptr;
      if (!listener_.place_region(from, channel, envelope.bytes, place)) return;
      socket.read_all({place, envelope.bytes});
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
