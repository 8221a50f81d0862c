#include <fmt/core.h>

#include <cstdio>

#include <weir/actors/logger.hpp>
#include <weir/register/environment.hpp>

namespace weir::detail {
namespace {

// `prints` says whether the lines go to standard error when there is no log.
std::function<void(std::string_view)> log_or_print(const SessionOptions& options, bool prints) {
  if (options.log) {
    return [log = options.log](std::string_view line) {
      try {
        log(line);
      } catch (...) {  // NOLINT(bugprone-empty-catch): a broken log must not keep futures from being settled.
      }
    };
  }
  return [prints](std::string_view line) {
    if (prints) std::fputs(fmt::format("weir: {}\n", line).c_str(), stderr);
  };
}

}  // namespace

std::function<void(std::string_view)> logger(const SessionOptions& options) {
  return log_or_print(options, is_switched_on("WEIR_LOG"));
}

std::function<void(std::string_view)> warner(const SessionOptions& options) {
  return log_or_print(options, /*prints=*/true);
}

}  // namespace weir::detail
