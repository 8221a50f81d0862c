#pragma once

#include <cstdint>
#include <vector>

#include <weir/actors/trace.hpp>
#include <weir/actors/trace/recording.hpp>

namespace weir::detail::trace {

struct Analysis {
  /// Its actors are the header's nodes, in their order.
  TraceSummary summary;
  /// For each run.
  std::vector<bool> is_critical;
  /// For each node, its time on the critical path; and for each register, how many runs on it waited for
  /// room.
  std::vector<Nanoseconds> critical_time;
  std::vector<std::uint64_t> critical_room_waits;
  /// The part of its hand-overs that went from one process to another.
  double critical_word_seconds = 0;
  /// For each node, its longest partial run.
  std::vector<Nanoseconds> longest_part;
};

/// All but the verdict and the advice.
Analysis measure(const Recording& recording);
/// Adds those.
void advise(const Recording& recording, Analysis& analysis);

Costs costs_of(const Recording& recording);

}  // namespace weir::detail::trace
