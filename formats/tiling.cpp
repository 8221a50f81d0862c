#include <algorithm>
#include <cstring>
#include <utility>

#include <weir/formats/tiling.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

bool has_elements_of(const Box& part, const Shape& shape) {
  if (part.first.rank() != shape.rank() || part.size.rank() != shape.rank()) return false;
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    if (part.size[axis] == 0 || part.first[axis] > shape[axis] - part.size[axis]) return false;
  }
  return true;
}

// The number of elements from the first of a box of `size` to its element `number`, in a dense `array`.
std::int64_t distance_in(const Shape& array, const Shape& size, std::int64_t number) {
  std::int64_t distance = 0;
  std::int64_t stride = 1;
  for (std::size_t axis = size.rank(); axis-- > 0; stride *= array[axis]) {
    distance += number % size[axis] * stride;
    number /= size[axis];
  }
  return distance;
}

}  // namespace

Tiling::Tiling(DType dtype, const Shape& shape, std::vector<Box> parts)
    : dtype_(dtype), shape_(shape), parts_(std::move(parts)) {
  if (parts_.empty()) fail("it has no parts");
  if (parts_.size() == 1 && parts_.front() == Box::all_of(shape_)) return;
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (!has_elements_of(parts_[part], shape_)) fail("part {} is empty, or reaches outside the tensor", part);
  }
  find_cuts();
  number_cells();
}

void Tiling::find_cuts() {
  grid_ = Box::all_of(shape_);
  for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
    std::vector<std::int64_t> cuts{0, shape_[axis]};
    for (const Box& part : parts_)
      cuts.insert(cuts.end(), {part.first[axis], part.first[axis] + part.size[axis]});
    std::ranges::sort(cuts);
    cuts.erase(std::ranges::unique(cuts).begin(), cuts.end());
    grid_.size[axis] = std::ssize(cuts) - 1;
    cuts_.push_back(std::move(cuts));
  }
}

// If each part is one cell, no two are the same and there are enough of them, then they fill the grid.
void Tiling::number_cells() {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (cells_under(parts_[part]).size.elements() != 1)
      fail("part {} overlaps another, or is out of line with one", part);
  }
  if (grid_.size.elements() > std::ssize(parts_)) fail("its parts leave a hole");
  const std::size_t none = parts_.size();
  part_by_cell_.assign(parts_.size(), none);
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    const std::size_t other = std::exchange(part_by_cell_[offset_in(grid_, cells_under(parts_[part]))], part);
    if (other != none) fail("part {} overlaps part {}", part, other);
  }
}

Box Tiling::cells_under(const Box& box) const {
  Box cells = box;
  for (std::size_t axis = 0; axis < shape_.rank(); ++axis) {
    const auto first = std::ranges::upper_bound(cuts_[axis], box.first[axis]) - 1;
    cells.first[axis] = first - cuts_[axis].begin();
    cells.size[axis] = std::ranges::lower_bound(cuts_[axis], box.first[axis] + box.size[axis]) - first;
  }
  return cells;
}

std::vector<std::size_t> Tiling::parts_under(const Box& box) const {
  if (parts_.size() == 1) return {0};
  const Box cells = cells_under(box);
  const std::int64_t first = offset_in(grid_, cells);
  std::vector<std::size_t> parts(cells.size.elements());
  for (std::int64_t number = 0; std::size_t& part : parts)
    part = part_by_cell_[first + distance_in(grid_.size, cells.size, number++)];
  return parts;
}

std::vector<Box> Tiling::slabs_of(const Box& array, std::uint64_t first, std::size_t bytes) const {
  return slabs_in(array, static_cast<std::int64_t>(first / size_of(dtype_)),
                  static_cast<std::int64_t>(bytes / size_of(dtype_)));
}

std::vector<Tiling::Run> Tiling::runs_in(std::uint64_t first, std::size_t bytes) const {
  const auto in_bytes = [this](std::int64_t count) {
    return static_cast<std::size_t>(count) * size_of(dtype_);
  };
  const Box whole = Box::all_of(shape_);
  std::vector<Run> runs;
  for (const Box& slab : slabs_of(whole, first, bytes)) {
    for (const std::size_t part : parts_under(slab)) {
      const Box box = intersection(slab, parts_[part]);
      runs.push_back({.part = part,
                      .first = in_bytes(offset_in(parts_[part], box)),
                      .bytes = in_bytes(box.size.elements()),
                      .box = box,
                      .offset = in_bytes(offset_in(whole, box)) - first,
                      .slab = slab.size});
    }
  }
  return runs;
}

void Tiling::spread(const Run& run, const std::byte* from, std::span<std::byte> range) const {
  const Shape& size = run.box.size;
  std::int64_t row = 1;  // How many elements are neighbours on both sides.
  for (std::size_t axis = size.rank(); axis-- > 0;) {
    row *= size[axis];
    if (size[axis] != run.slab[axis]) break;
  }
  const std::size_t width = size_of(dtype_);
  for (std::int64_t number = 0, count = size.elements(); number < count; number += row) {
    std::memcpy(&range[run.offset + distance_in(run.slab, size, number) * width], from + number * width,
                row * width);
  }
}

}  // namespace weir::detail
