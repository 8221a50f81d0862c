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

/// One firing within a step, on one device.
struct Moment {
  std::int64_t batch_rows = 0;  ///< The rows that the step was fed.
  std::int64_t firing = 0;      ///< From 0 to `rate`.
  std::int64_t rate = 1;        ///< Firings in a step.
  Shape coordinates{};          ///< The device's position on each axis of its mesh.
};

/// A division of time, in which each of a step's `outer` firings becomes `count` of them, or else a division
/// among the `count` positions on an axis of a mesh.
struct Cut {
  std::int64_t outer = 1;
  std::int64_t count = 1;
  std::optional<std::size_t> mesh_axis{};

  /// Which of the `count` the moment falls into.
  std::int64_t index(const Moment& moment) const {
    return mesh_axis ? moment.coordinates[*mesh_axis]
                     : moment.firing / (moment.rate / (outer * count)) % count;
  }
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
  std::vector<detail::Cut> cuts{};

  static Extent fixed(std::int64_t size) { return {.unit = size}; }

  bool is_fixed() const { return !batch && cuts.empty(); }
  std::int64_t largest() const;
  std::int64_t at(const detail::Moment& moment) const;

  /// The size of one piece, when the axis is divided in whole groups of `group`. Nothing if that cannot
  /// be expressed.
  std::optional<Extent> piece(const detail::Cut& cut, std::int64_t group) const;
  /// The size of `cut`'s pieces joined together. Nothing if that cannot be expressed.
  std::optional<Extent> joined(const detail::Cut& cut) const;
  /// The size before any cut.
  Extent uncut() const;
  /// Whether the size stays the same throughout each of a step's `rate` parts.
  bool is_steady_at(std::int64_t rate) const;
  /// How many times `base` goes into this, if that is a whole number and the same at every moment.
  std::optional<std::int64_t> multiple_of(const Extent& base) const;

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
  Shape at(const detail::Moment& moment) const;
  std::int64_t largest_bytes() const;

  bool operator==(const Type&) const = default;
};

/// Such as "512", "batch/8" or "6*(8/3)". A division among devices is written "batch:2".
std::string to_string(const Extent& extent);
/// Such as "f32[batch/8, 512]".
std::string to_string(const Type& type);

}  // namespace weir
