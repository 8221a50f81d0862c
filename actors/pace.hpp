#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace weir::detail {

/// What a job may do before it lets the others on its thread have a turn.
inline constexpr std::size_t firings_per_turn = 64;

/// How many firings a stage does before it passes their results on. Passing on costs about as much as fifty
/// empty firings, so a cheap stage does many at a time, but never so many that its consumers wait long.
class Pace {
 public:
  explicit Pace(std::size_t most) : most_(std::max<std::size_t>(most, 1)) {}

  std::size_t firings() const { return firings_; }
  bool can_change() const { return most_ > 1; }

  void observe(std::size_t firings, std::int64_t nanoseconds) {
    constexpr std::int64_t aim = 30'000;
    if (nanoseconds > 2 * aim) {
      firings_ = std::max<std::size_t>(firings * aim / nanoseconds, 1);
    } else if (nanoseconds < aim / 2 && firings >= firings_) {
      firings_ = std::min(2 * firings_, most_);
    }
  }

 private:
  std::size_t most_;
  std::size_t firings_ = 1;
};

}  // namespace weir::detail
