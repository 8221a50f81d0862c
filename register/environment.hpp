#pragma once

#include <cstdlib>
#include <string_view>

namespace weir::detail {

/// Empty if the variable is not set.
inline std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): weir never sets any.
  return value != nullptr ? value : "";
}

inline bool is_switched_on(const char* name) {
  return !environment(name).empty() && environment(name) != "0";
}

}  // namespace weir::detail
