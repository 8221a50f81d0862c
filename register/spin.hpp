#pragma once

#include <chrono>

namespace weir::detail {

/// How long a thread with nothing to do stays awake.
inline constexpr std::chrono::nanoseconds spin_time = std::chrono::microseconds(50);

/// Spins until `is_done()` or until sleeping would have been cheaper, and returns whether it is done. Asking
/// takes cache lines from the threads that do have work, so it does not ask all the time.
template <class Predicate>
bool spin_until(const Predicate& is_done) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + spin_time;
  while (!is_done()) {
    const Clock::time_point next = Clock::now() + std::chrono::microseconds(1);
    if (next > deadline) return false;
    while (Clock::now() < next) {
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
  }
  return true;
}

}  // namespace weir::detail
