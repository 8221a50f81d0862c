#pragma once

#include <functional>
#include <string_view>

#include <weir/actors/session.hpp>

namespace weir::detail {

/// Passes lines to the options' log, and drops what that throws. Without a log, they go to standard error if
/// WEIR_LOG is on.
std::function<void(std::string_view)> logger(const SessionOptions& options);
/// The same, for lines that go to standard error whatever WEIR_LOG says.
std::function<void(std::string_view)> warner(const SessionOptions& options);

}  // namespace weir::detail
