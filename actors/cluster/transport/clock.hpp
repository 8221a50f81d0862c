#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace weir::detail::transport {

/// One word that two processes have in common only if their steady clocks are the same.
std::string clock_identity();

/// What to add to this steady clock to get the one that `ask` reads. It is wrong by at most half of the
/// quickest of several round trips.
std::chrono::nanoseconds estimate_clock_offset(const std::function<std::chrono::nanoseconds()>& ask);

/// Such as "1.5 s", for messages.
std::string in_seconds(std::chrono::milliseconds time);

}  // namespace weir::detail::transport
