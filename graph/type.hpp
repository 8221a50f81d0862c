#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <weir/register/dtype.hpp>
#include <weir/register/shape.hpp>

namespace weir {

namespace detail {

/// A division of time, in which each of a step's `outer` firings becomes `count` of them, or else a division
/// among the `count` positions on an axis of a mesh.
struct Cut {
  std::int64_t outer = 1;
  std::int64_t count = 1;
  std::optional<std::size_t> mesh_axis{};

  bool operator==(const Cut&) const = default;
};

}  // namespace detail

/// The size of an axis, which may differ from firing to firing: `unit` times a number of rows. That number
/// starts as `rows`, or as the rows that were fed if `batch`, and each of `cuts` takes a balanced piece of
/// it. Equal extents have equal sizes at every moment, which is how short batches and uneven pieces are
/// checked before the run.
struct Extent {
  std::int64_t unit = 1;
  std::int64_t rows = 1;
  bool batch = false;
  std::vector<detail::Cut> cuts{};  ///< Only the compiler makes these.

  static Extent fixed(std::int64_t size) { return {.unit = size}; }

  bool is_fixed() const { return !batch && cuts.empty(); }
  std::int64_t largest() const;

  bool operator==(const Extent&) const = default;
};

/// What is known of a value before the run. An operator's `infer` takes and gives these.
struct Type {
  DType dtype = DType::f32;
  std::vector<Extent> axes{};

  static Type fixed(DType dtype, const Shape& shape);

  std::size_t rank() const { return axes.size(); }
  bool is_fixed() const;
  Shape largest() const;
  std::int64_t largest_bytes() const;

  bool operator==(const Type&) const = default;
};

/// Such as "512", "batch/8" or "6*(8/3)". A division among devices is written "batch:2".
std::string to_string(const Extent& extent);
/// Such as "f32[batch/8, 512]".
std::string to_string(const Type& type);

}  // namespace weir
