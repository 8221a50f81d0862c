#pragma once

#include <memory>
#include <string>
#include <vector>

namespace weir {

class Schedule;

namespace detail {
struct ScheduleRules;
inline const ScheduleRules& rules_of(const Schedule& schedule);
}  // namespace detail

/// The order in which a pipeline's devices do their work on the micro-batches. Only `ssp` changes what a job
/// computes. Cheap to copy; whatever makes one throws `CompileError` if it cannot.
class Schedule {
 public:
  /// One of `names()`.
  Schedule(const std::string& name);
  Schedule(const char* name = "1f1b") : Schedule(std::string(name)) {}

  /// gpipe, 1f1b, interleaved, zb-h1, zb-v and ssp.
  static std::vector<std::string> names();
  /// `interleaved`, which cuts an unplaced job into so many chunks for each device, and not into two.
  static Schedule interleaved(int chunks);
  /// An order for each device, such as "F F B F B B" or "F0 F2 B2 W2 B0 W0". F, B and W are the forward, the
  /// backward and the weight-gradient work on the next micro-batch; where there is no W, B includes it. The
  /// number is that of a chunk, and without one it is the device's own. `compile` proves the orders.
  static Schedule of_orders(const std::vector<std::string>& orders);

  const std::string& name() const;

 private:
  friend const detail::ScheduleRules& detail::rules_of(const Schedule& schedule);

  explicit Schedule(detail::ScheduleRules rules);

  std::shared_ptr<const detail::ScheduleRules> rules_;
};

inline const detail::ScheduleRules& detail::rules_of(const Schedule& schedule) { return *schedule.rules_; }

}  // namespace weir
