#pragma once

#include <atomic>
#include <cstdint>

namespace weir::detail {

/// A number that threads can sleep on. `std::atomic::wait` yields before it sleeps, and beside a busy process
/// each yield costs a whole time slice.
class Counter {
 public:
  std::uint32_t value() const { return value_; }
  /// Adds one, and wakes all that wait.
  void advance();
  /// Returns once the value is no longer `seen`.
  void wait(std::uint32_t seen);

 private:
  std::atomic<std::uint32_t> value_ = 0;
  std::atomic<std::uint32_t> sleepers_ = 0;
};

}  // namespace weir::detail
