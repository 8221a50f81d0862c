#include <weir/graph/transfer.hpp>

namespace weir::detail {
namespace {

// Where the number of rows varies, an extent can only describe a split between whole rows.
std::int64_t group_of(const Extent& extent) { return extent.is_fixed() ? 1 : extent.unit; }

Whole with_groups(const Type& type, const Shape& shape) {
  Whole whole{.shape = shape};
  for (const Extent& extent : type.axes) whole.groups.push_back(group_of(extent));
  return whole;
}

}  // namespace

Type shard_of(Type whole, const Distribution& distribution) {
  for (std::size_t level = 0; level < distribution.layouts.size(); ++level) {
    const std::int64_t count = distribution.placement.shape()[level];
    if (!distribution.layouts[level].is_split() || count == 1) continue;
    Extent& extent = whole.axes[distribution.layouts[level].axis];
    extent = piece_of(extent, {.count = count, .mesh_axis = level}, group_of(extent)).value();
  }
  return whole;
}

Whole whole_at(const Type& whole, const Moment& moment) {
  return with_groups(whole, shape_at(whole, moment));
}

Whole largest_whole(const Type& whole) { return with_groups(whole, whole.largest()); }

}  // namespace weir::detail
