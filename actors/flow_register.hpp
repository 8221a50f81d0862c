#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include <weir/register/items.hpp>
#include <weir/register/ring.hpp>

namespace weir::detail {

/// A stage's output, as far as this process writes or reads it. What sends the items to other processes is
/// one more reader, and what receives them is the only writer.
struct FlowRegister {
  struct Parties {
    std::size_t writers = 1;
    std::size_t readers = 0;
    int reading_stages = 0;
  };

  /// `item_type` is null if there are no items.
  FlowRegister(const ItemType* item_type, std::size_t depth, std::size_t initial_tokens,
               const Parties& parties)
      : items(item_type),
        is_swept(parties.reading_stages > 1 && items->holds_resources),
        ring(depth, parties.readers + (is_swept ? 1 : 0), initial_tokens, parties.writers),
        slots(items ? items->make_slots(depth) : nullptr),
        reading_stages(parties.reading_stages) {}

  /// A sole reader destroys its items. Of several, whoever lets go does so for all, as one more reader.
  void sweep() {
    if (!is_swept) return;
    const std::lock_guard lock(sweeping);
    const std::size_t sweeper = readers.size();
    const std::uint64_t tokens = ring.left_to(sweeper);
    for (std::uint64_t token = 0; token < tokens; ++token)
      items->clear_slot(slots.get(), (ring.read_slot(sweeper) + token) % ring.depth());
    ring.release(sweeper, tokens);
  }

  const ItemType* items;
  bool is_swept;
  Ring ring;
  std::shared_ptr<void> slots;
  std::mutex sweeping;
  int reading_stages;
  /// Whom to wake, in the ring's order.
  std::vector<std::size_t> writers;
  std::vector<std::size_t> readers;
  /// The first token that has still to go to other processes.
  std::atomic<std::uint64_t> first_unsent = std::numeric_limits<std::uint64_t>::max();
};

}  // namespace weir::detail
