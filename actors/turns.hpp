#pragma once

#include <atomic>
#include <cstdint>

#include <weir/register/counter.hpp>

namespace weir::detail {

/// A mutex that is granted in the order of the calls. With a plain one, a thread that submits step after step
/// could keep another's `save` waiting for ever.
class Turns {
 public:
  void lock() {
    const std::uint32_t ticket = next_++;
    for (std::uint32_t now = serving_.value(); now != ticket; now = serving_.value()) serving_.wait(now);
  }
  void unlock() { serving_.advance(); }

 private:
  std::atomic<std::uint32_t> next_ = 0;
  Counter serving_;
};

}  // namespace weir::detail
