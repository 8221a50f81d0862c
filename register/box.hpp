#pragma once

#include <cstdint>
#include <vector>

#include <weir/register/shape.hpp>

namespace weir::detail {

/// The indices from `first` on, `size` of them on each axis.
struct Box {
  Shape first;
  Shape size;

  /// Every index of `shape`.
  static Box all_of(const Shape& shape);

  bool is_empty() const { return size.elements() == 0; }
  bool operator==(const Box&) const = default;
};

Box intersection(const Box& a, const Box& b);
/// Whether a box of `size` is one run of elements in an array of `array`.
bool is_contiguous(const Shape& size, const Shape& array);

/// The number of elements before `box` in a dense `array` that contains it.
inline std::int64_t offset_in(const Box& array, const Box& box) {
  std::int64_t offset = 0;
  for (std::size_t axis = 0; axis < array.size.rank(); ++axis)
    offset = offset * array.size[axis] + box.first[axis] - array.first[axis];
  return offset;
}

/// Cuts `count` elements of a dense `array`, from its element `first` on, into a few boxes, in order. What
/// such a *slab* has of any other box in the array is one run of that box.
std::vector<Box> slabs_in(const Box& array, std::int64_t first, std::int64_t count);

}  // namespace weir::detail
