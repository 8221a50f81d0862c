#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include <weir/graph/plan/message.hpp>

/// The two forms of a plan in a file, as docs/formats.md gives them. All throw `Error` with the cause alone.
namespace weir::detail {

inline constexpr std::size_t max_plan_file_bytes = std::size_t{256} << 20;

/// Both refuse a plan that is past the limits of `parse_plan_file`.
std::string binary_plan_file(const proto::Plan& plan);
std::string text_plan_file(const proto::Plan& plan);

/// Whether a file that starts like this is worth reading on.
bool may_be_plan_file(std::string_view start);

struct ParsedPlan {
  proto::Plan message;  ///< Of this version, and otherwise unchecked.
  bool fails_checksum = false;
};

ParsedPlan parse_plan_file(std::string_view content);

}  // namespace weir::detail
