#include <algorithm>

#include <weir/register/box.hpp>

namespace weir::detail {
namespace {

// The largest box that begins at an element, has at most `count` elements, and is one run in the whole.
Box slab_at(const Shape& shape, std::int64_t element, std::int64_t count) {
  Box slab{shape, shape};
  bool can_grow = true;
  for (std::size_t axis = shape.rank(); axis-- > 0;) {
    slab.first[axis] = element % shape[axis];
    slab.size[axis] = can_grow ? std::clamp<std::int64_t>(count, 1, shape[axis] - slab.first[axis]) : 1;
    can_grow = can_grow && slab.size[axis] == shape[axis];
    element /= shape[axis];
    count /= shape[axis];
  }
  return slab;
}

}  // namespace

Box Box::all_of(const Shape& shape) {
  Box box{shape, shape};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) box.first[axis] = 0;
  return box;
}

Box intersection(const Box& a, const Box& b) {
  Box both = a;
  for (std::size_t axis = 0; axis < a.size.rank(); ++axis) {
    both.first[axis] = std::max(a.first[axis], b.first[axis]);
    const std::int64_t end = std::min(a.first[axis] + a.size[axis], b.first[axis] + b.size[axis]);
    both.size[axis] = std::max<std::int64_t>(end - both.first[axis], 0);
  }
  return both;
}

bool is_contiguous(const Shape& size, const Shape& array) {
  std::size_t axis = 0;
  while (axis < size.rank() && size[axis] == 1) ++axis;
  while (++axis < size.rank()) {
    if (size[axis] != array[axis]) return size.elements() == 0;
  }
  return true;
}

std::vector<Box> slabs_in(const Box& array, std::int64_t first, std::int64_t count) {
  std::vector<Box> slabs;
  for (std::int64_t done = 0; done < count; done += slabs.back().size.elements()) {
    Box& slab = slabs.emplace_back(slab_at(array.size, first + done, count - done));
    for (std::size_t axis = 0; axis < array.first.rank(); ++axis) slab.first[axis] += array.first[axis];
  }
  return slabs;
}

}  // namespace weir::detail
