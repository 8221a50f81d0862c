#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include <weir/graph/plan/net.hpp>

namespace weir::detail {

/// The most firings in a step, of all its tasks, that can be put in order.
inline constexpr std::int64_t max_ordered_firings = std::int64_t{1} << 24;

/// One firing of an exchange that GPUs of several processes do together.
struct GangFiring {
  int task = 0;
  /// What it needs, however indirectly, and the firings before it did not: how often each of these tasks
  /// has fired in the step by then.
  std::map<int, std::int64_t> needs;
};

/// One order for a step's firings of the `gangs`, which is the same wherever it is worked out. It is the
/// order in which they would start if each task's firings took its time in `durations`. Both are by task.
///
/// Firing each entry's needs and then its task is a way to play the net, so following the order cannot
/// deadlock. The net must have been proved. Throws `RunError` beyond `max_ordered_firings`.
std::vector<GangFiring> order_gangs(const Net& net, const std::vector<bool>& gangs,
                                    const std::vector<double>& durations);

}  // namespace weir::detail
