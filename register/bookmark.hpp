#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <weir/register/tensor.hpp>

namespace weir {

/// Where a reader stands in its data, in numbers of its own choosing.
using Position = std::vector<std::int64_t>;

/// How far a job has got.
struct Bookmark {
  std::int64_t steps = 0;
  /// For each reader, the last position that came with a step's feeds.
  std::map<std::string, Position, std::less<>> positions;

  bool operator==(const Bookmark&) const = default;
};

namespace detail {

/// Begins the names of the feeds that are positions, and not inputs.
inline constexpr std::string_view position_prefix = "weir.position/";

}  // namespace detail

/// Notes in a step's feeds where `reader` must go on after that step. Readers run ahead of the steps, so only
/// a position that travels with the data can agree with the variables.
void set_position(Tensors& feeds, std::string_view reader, Position position);

}  // namespace weir
