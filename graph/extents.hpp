#pragma once

#include <cstdint>
#include <optional>

#include <weir/graph/type.hpp>

/// How the compiler cuts extents up and joins them, and what sizes they then have during a run.
namespace weir::detail {

/// One firing within a step, on one device.
struct Moment {
  std::int64_t batch_rows = 0;  ///< The rows that the step was fed.
  std::int64_t firing = 0;      ///< From 0 to `rate`.
  std::int64_t rate = 1;        ///< Firings in a step.
  Shape coordinates{};          ///< The device's position on each axis of its mesh.
};

/// Which of the cut's pieces the moment falls into.
inline std::int64_t index_at(const Cut& cut, const Moment& moment) {
  return cut.mesh_axis ? moment.coordinates[*cut.mesh_axis]
                       : moment.firing / (moment.rate / (cut.outer * cut.count)) % cut.count;
}
std::int64_t size_at(const Extent& extent, const Moment& moment);
Shape shape_at(const Type& type, const Moment& moment);

/// The size of one piece, when the axis is divided in whole groups of `group`. Nothing if that cannot be
/// expressed.
std::optional<Extent> piece_of(Extent whole, const Cut& cut, std::int64_t group);
/// The size of `cut`'s pieces joined together. Nothing if that cannot be expressed.
std::optional<Extent> joined_pieces(Extent piece, const Cut& cut);
/// The size before any cut.
Extent uncut(const Extent& extent);
/// Whether the size stays the same throughout each of a step's `rate` parts.
bool is_steady_at(const Extent& extent, std::int64_t rate);
/// How many times `base` goes into `extent`, if that is a whole number and the same at every moment.
std::optional<std::int64_t> exact_ratio(const Extent& extent, const Extent& base);

}  // namespace weir::detail
