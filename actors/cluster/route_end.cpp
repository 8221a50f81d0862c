#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <weir/actors/cluster/route_end.hpp>
#include <weir/actors/failure.hpp>
#include <weir/register/fail.hpp>
#include <weir/register/serializer.hpp>

namespace weir::detail {
namespace {

// Enough to hide the cost of a word, and little enough for the receiver to begin soon.
constexpr std::size_t shipment_bytes = std::size_t{256} * 1024;
// More goes as a region, which is faster and does not hold up other words.
constexpr std::size_t most_item_bytes_in_word = std::size_t{64} * 1024;

// The word that says *ready*. Its regions are the items' attached tensors, and then their bytes if those are
// not in the word. The word that says *free* is the count of all the items that are.
struct Shipment {
  static Shipment from_word(std::string_view word) {
    ByteReader in(word);
    return {in.read<std::uint64_t>(), in.read<std::uint64_t>(), in.read<bool>(),
            in.read<std::optional<std::string>>()};
  }
  std::string to_word() const {
    ByteWriter out;
    out.write(items, regions, is_last, bytes);
    return std::move(out).bytes();
  }

  std::uint64_t items = 0;
  std::uint64_t regions = 0;
  bool is_last = false;
  std::optional<std::string> bytes;
};

class ChannelEnd : public RouteEnd {
 public:
  explicit ChannelEnd(Setting given) : setting(std::move(given)), channel(setting.links.add(this)) {}

  void wake_self() const { setting.listener.wake(setting.task); }
  void wake(const std::vector<std::size_t>& tasks) const {
    for (const std::size_t task : tasks) setting.listener.wake(task);
  }

  Setting setting;
  Links::Channel channel;
  FlowRegister& reg = setting.reg;
};

class ItemSender final : public ChannelEnd {
 public:
  explicit ItemSender(Setting given) : ChannelEnd(std::move(given)), party_(reg.readers.size() - 1) {
    reg.first_unsent = 0;
    for (const auto& [process, readers] : setting.route.readers) peers_[process].readers = readers;
  }

  bool is_ready() const override {
    const std::optional<std::uint64_t> freed = freed_by_all();
    return !freed || *freed > reg.ring.read_position(party_) || reg.ring.is_closed() || unsent() > 0;
  }

  Network::Outcome advance() override {
    const std::optional<std::uint64_t> freed = freed_by_all();
    if (!freed) return finish();
    if (const std::uint64_t held = reg.ring.read_position(party_); *freed > held) {
      reg.ring.release(party_, *freed - held);
      make_room();
    }
    const bool is_closed = reg.ring.is_closed();  // Before the count, which is then final.
    const std::uint64_t items = unsent();
    if ((items > 0 || is_closed) && ship(items, is_closed).is_last) return finish();
    return Network::Outcome::fired;
  }

  void on_reader_finished(int process) override {
    if (peers_.contains(process) && --peers_.at(process).readers == 0) wake_self();
  }

  void on_word(int from, std::string word) override {
    peers_.at(from).freed = ByteReader(word).read<std::uint64_t>();
    wake_self();
  }

 private:
  struct Peer {
    std::atomic<int> readers = 0;
    std::atomic<std::uint64_t> freed = 0;
  };

  // Nothing once no process reads any more.
  std::optional<std::uint64_t> freed_by_all() const {
    std::optional<std::uint64_t> least;
    for (const auto& [process, peer] : peers_) {
      const std::uint64_t freed = peer.freed;
      if (peer.readers > 0) least = std::min(freed, least.value_or(freed));
    }
    return least;
  }

  std::uint64_t unsent() const {
    return reg.ring.read_position(party_) + reg.ring.available(party_) - reg.first_unsent;
  }
  std::size_t slot_of(std::uint64_t item) const { return (reg.first_unsent + item) % reg.ring.depth(); }

  // Half of a ring at a time lets both of its ends work at once.
  std::uint64_t serialize(std::uint64_t available, ByteWriter& out,
                          const std::vector<Tensor>& attached) const {
    const std::uint64_t most = std::min<std::uint64_t>(available, (reg.ring.depth() + 1) / 2);
    std::uint64_t items = 0;
    try {
      for (; items < most && attached.empty() && out.bytes().size() < shipment_bytes && !setting.stopping;
           ++items)
        reg.items->write_slot(reg.slots.get(), slot_of(items), out);
    } catch (...) {
      fail_nesting(fmt::format("{}: an item of {} could not be serialized", setting.where, setting.stage));
    }
    return items;
  }

  Shipment ship(std::uint64_t available, bool is_closed) {
    std::vector<Tensor> attached;
    ByteWriter out(attached);
    Shipment shipment{.items = serialize(available, out, attached)};
    shipment.is_last = is_closed && shipment.items == available;

    std::vector<std::span<const std::byte>> regions;
    regions.reserve(attached.size() + 1);
    for (const Tensor& tensor : attached) regions.push_back(tensor.bytes());
    if (out.bytes().size() > most_item_bytes_in_word) {
      regions.push_back(std::as_bytes(std::span(out.bytes())));
    } else {
      shipment.bytes = out.bytes();
    }
    shipment.regions = regions.size();

    for (const auto& [process, peer] : peers_) {
      if (peer.readers == 0) continue;
      setting.links.post(process, channel, shipment.to_word());
      for (const std::span<const std::byte> region : regions) setting.links.send(process, channel, region);
    }
    if (reg.reading_stages == 1 && reg.items->holds_resources) {
      for (std::uint64_t item = 0; item < shipment.items; ++item)
        reg.items->clear_slot(reg.slots.get(), slot_of(item));
    }
    reg.first_unsent += shipment.items;
    wake(reg.readers);  // An outlet waits for this.
    return shipment;
  }

  void make_room() {
    reg.sweep();
    wake(reg.writers);
  }

  Network::Outcome finish() {
    reg.ring.leave(party_);
    make_room();
    return Network::Outcome::finished;
  }

  std::size_t party_;
  std::map<int, Peer> peers_;
};

class ItemReceiver final : public ChannelEnd {
 public:
  explicit ItemReceiver(Setting given)
      : ChannelEnd(std::move(given)), readers_(setting.route.readers.at(setting.links.rank())) {}

  bool is_ready() const override {
    const std::lock_guard lock(mutex_);
    return readers_ == 0 || freed() > reported_ || has_whole_shipment();
  }

  Network::Outcome advance() override {
    if (readers_ == 0) return Network::Outcome::finished;
    report_freed();

    std::unique_lock lock(mutex_);
    if (!has_whole_shipment()) return Network::Outcome::fired;
    const Shipment shipment = std::move(shipments_.front());
    shipments_.pop_front();
    const auto end = regions_.begin() + static_cast<std::ptrdiff_t>(shipment.regions);
    const std::vector<Tensor> regions(regions_.begin(), end);
    regions_.erase(regions_.begin(), end);
    lock.unlock();

    deserialize(shipment, regions);
    if (setting.stopping) return Network::Outcome::finished;
    received_ += shipment.items;
    reg.ring.publish(0, shipment.items);
    if (shipment.is_last) reg.ring.close();
    wake(reg.readers);
    return shipment.is_last ? Network::Outcome::finished : Network::Outcome::fired;
  }

  void on_reader_finished(int process) override {
    if (process == setting.links.rank() && --readers_ == 0) wake_self();
  }

  void on_word(int /*from*/, std::string word) override {
    Shipment shipment = Shipment::from_word(word);
    {
      const std::lock_guard lock(mutex_);
      shipments_.push_back(std::move(shipment));
    }
    wake_self();
  }

  // The memory becomes the tensor's that is read from it.
  std::byte* place_for(int /*from*/, std::size_t bytes) override {
    const std::shared_ptr<void> memory(::operator new(bytes), [](void* block) { ::operator delete(block); });
    arriving_ = Tensor::adopt(memory.get(), {static_cast<std::int64_t>(bytes)}, DType::u8, memory);
    return arriving_.bytes().data();
  }

  void on_region(int /*from*/) override {
    {
      const std::lock_guard lock(mutex_);
      regions_.push_back(std::exchange(arriving_, Tensor()));
    }
    wake_self();
  }

 private:
  bool has_whole_shipment() const {
    return !shipments_.empty() && shipments_.front().regions <= regions_.size();
  }
  std::uint64_t freed() const { return received_ + reg.ring.room() - reg.ring.depth(); }

  void report_freed() {
    const std::uint64_t now = freed();
    if (std::exchange(reported_, now) == now) return;
    ByteWriter out;
    out.write(reported_);
    setting.links.post(setting.route.from, channel, std::move(out).bytes());
  }

  void deserialize(const Shipment& shipment, std::span<const Tensor> regions) {
    try {
      if (shipment.items > reg.ring.room() || (!shipment.bytes && regions.empty()))
        fail("rank {} did not keep to the protocol, which is a fault in weir", setting.route.from);
      ByteReader in = shipment.bytes ? ByteReader(*shipment.bytes, regions)
                                     : ByteReader(text_of(regions.back()), regions.first(regions.size() - 1));
      for (std::uint64_t item = 0; item < shipment.items; ++item) {
        if (setting.stopping) return;
        reg.items->read_slot(reg.slots.get(), (received_ + item) % reg.ring.depth(), in);
      }
      if (!in.is_at_end()) fail("the serializer of {} reads less than it writes", reg.items->name());
    } catch (...) {
      fail_nesting(fmt::format("{}: an item of {} could not be deserialized", setting.where, setting.stage));
    }
  }

  static std::string_view text_of(const Tensor& region) {
    return {static_cast<const char*>(region.address()), region.bytes().size()};
  }

  std::atomic<int> readers_;
  std::uint64_t received_ = 0;
  std::uint64_t reported_ = 0;
  Tensor arriving_;

  mutable std::mutex mutex_;
  std::deque<Shipment> shipments_;
  std::deque<Tensor> regions_;
};

}  // namespace

std::unique_ptr<RouteEnd> RouteEnd::make(Setting setting) {
  const int rank = setting.links.rank();
  if (setting.route.from == rank) return std::make_unique<ItemSender>(std::move(setting));
  if (setting.route.touches(rank)) return std::make_unique<ItemReceiver>(std::move(setting));
  setting.links.add(nullptr);
  return nullptr;
}

}  // namespace weir::detail
