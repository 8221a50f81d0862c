#pragma once

#include <cstddef>
#include <mutex>

#include <weir/actors/flow_network.hpp>
#include <weir/actors/runtime.hpp>
#include <weir/register/counter.hpp>

namespace weir::detail {

/// An inlet or an outlet. It obeys the same firing rule as any task, but the program's own threads drive it.
/// Outside rank 0, an inlet drops what is pushed.
class Doorway {
 public:
  Doorway(FlowNetwork& network, std::size_t task, const FirstCause& cause)
      : network_(network), task_(task), is_here_(network.is_here(task)), cause_(cause) {}

  /// Blocks until an item has gone from or to the `std::optional` at `parcel`, and returns false if none ever
  /// will. Throws the cause if the session stops.
  bool exchange(void* parcel);
  /// A push that is waiting then throws.
  void close();
  /// Also returns if nothing reads the inlet any more, or the session stops.
  void wait_until_closed();
  void wake();

 private:
  template <class Attempt>
  void retry(const Attempt& attempt);

  FlowNetwork& network_;
  std::size_t task_;
  bool is_here_;
  const FirstCause& cause_;
  Counter wakes_;
  std::mutex mutex_;
  bool is_finished_ = false;
  bool is_closed_ = false;
};

}  // namespace weir::detail
