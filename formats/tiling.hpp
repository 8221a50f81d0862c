#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <weir/register/box.hpp>
#include <weir/register/dtype.hpp>

namespace weir::detail {

/// A tensor that is cut into a grid of *parts*, each of them dense and row-major by itself. The shards of
/// any layout form such a grid, and a grid can be checked and searched without comparing parts in pairs.
class Tiling {
 public:
  /// What one part has of a range of the whole tensor's bytes.
  struct Run {
    std::size_t part = 0;
    std::uint64_t first = 0;  ///< Among the part's bytes.
    std::size_t bytes = 0;
    Box box;
    std::size_t offset = 0;  ///< Of its first element, among the range's bytes.
    Shape slab;              ///< The piece of the range that it lies in.

    bool is_dense() const { return is_contiguous(box.size, slab); }
  };

  /// In one part.
  explicit Tiling(DType dtype = DType::f32, const Shape& shape = {})
      : dtype_(dtype), shape_(shape), parts_{Box::all_of(shape)} {}
  /// Throws `Error` unless the parts, in any order, are the cells of a grid.
  Tiling(DType dtype, const Shape& shape, std::vector<Box> parts);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const std::vector<Box>& parts() const { return parts_; }
  std::uint64_t bytes() const { return static_cast<std::uint64_t>(shape_.elements()) * size_of(dtype_); }
  std::uint64_t bytes_of(std::size_t part) const {
    return static_cast<std::uint64_t>(parts_[part].size.elements()) * size_of(dtype_);
  }

  /// `slabs_in`, for a range of the bytes of a part or of the whole.
  std::vector<Box> slabs_of(const Box& array, std::uint64_t first, std::size_t bytes) const;
  std::vector<Run> runs_in(std::uint64_t first, std::size_t bytes) const;
  /// Copies a run's bytes to their places in its range.
  void spread(const Run& run, const std::byte* from, std::span<std::byte> range) const;

 private:
  void find_cuts();
  void number_cells();
  /// The cells that `box` touches, by their places in the grid.
  Box cells_under(const Box& box) const;
  std::vector<std::size_t> parts_under(const Box& box) const;

  DType dtype_;
  Shape shape_;
  std::vector<Box> parts_;
  // The rest is empty for one part.
  std::vector<std::vector<std::int64_t>> cuts_;  // For each axis, from 0 to its size.
  Box grid_;
  std::vector<std::size_t> part_by_cell_;
};

}  // namespace weir::detail
