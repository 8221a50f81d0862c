#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include <weir/kernels/cpu/parallel.hpp>

namespace weir::detail::cpu_kernels {

constexpr std::int64_t divided_up(std::int64_t count, std::int64_t divisor) {
  return (count + divisor - 1) / divisor;
}

/// The indices from `begin` up to `end`.
struct Interval {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  /// How many runs of `unit` it takes to cover them.
  std::int64_t units(std::int64_t unit) const { return divided_up(size(), unit); }

  /// One of `count` nearly equal parts, which meet at multiples of `unit` from the beginning.
  Interval part(std::int64_t index, std::int64_t count, std::int64_t unit = 1) const {
    const std::int64_t all = units(unit);
    return {std::min(end, begin + all * index / count * unit),
            std::min(end, begin + all * (index + 1) / count * unit)};
  }

  /// Visits the fewest such parts that are no larger than `most`, so that none is a slow sliver. An empty
  /// interval is its own only part.
  template <class Visit>
  void cut(std::int64_t most, std::int64_t unit, const Visit& visit) const {
    const std::int64_t count = std::max<std::int64_t>(units(most / unit * unit), 1);
    for (std::int64_t index = 0; index < count; ++index) visit(part(index, count, unit));
  }
};

/// Calls `body(cell, thread)` for each of `count` cells. A thread takes a run of them in order, and then
/// helps the others with theirs, since cores that are shared with other work run at different speeds. So what
/// a cell gives must not depend on its thread.
template <class Body>
void for_each_cell(int threads, std::int64_t count, const Body& body) {
  struct alignas(64) Run {
    std::atomic<std::int64_t> taken = 0;
  };
  std::array<Run, 32> runs;
  const std::int64_t workers = std::min<std::int64_t>(threads, count);
  const std::int64_t used = std::min(workers, std::ssize(runs));
  parallel_for(threads, workers, 1, [&](Share share) {
    for (std::int64_t turn = 0; turn < used; ++turn) {
      const std::int64_t run = (share.index + turn) % used;
      const Interval cells = Interval{0, count}.part(run, used);
      const auto take = [&] { return cells.begin + runs[run].taken.fetch_add(1, std::memory_order_relaxed); };
      for (std::int64_t cell = take(); cell < cells.end; cell = take()) body(cell, share.index);
    }
  });
}

}  // namespace weir::detail::cpu_kernels
