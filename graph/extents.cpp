#include <algorithm>

#include <weir/boxing/balance.hpp>
#include <weir/graph/extents.hpp>

namespace weir::detail {
namespace {

// Gives every fixed size one spelling, so that equal sizes compare equal.
Extent normalized(const Extent& extent) {
  return extent.is_fixed() || extent.unit == 0 ? Extent::fixed(extent.unit * extent.rows) : extent;
}

}  // namespace

std::int64_t size_at(const Extent& extent, const Moment& moment) {
  std::int64_t size = extent.batch ? moment.batch_rows : extent.rows;
  for (const Cut& cut : extent.cuts) size = balanced_piece(size, cut.count, index_at(cut, moment)).size;
  return extent.unit * size;
}

Shape shape_at(const Type& type, const Moment& moment) {
  Shape shape;
  for (const Extent& extent : type.axes) shape.push_back(size_at(extent, moment));
  return shape;
}

std::optional<Extent> piece_of(Extent whole, const Cut& cut, std::int64_t group) {
  if (whole.unit % (group * cut.count) == 0) {
    whole.unit /= cut.count;
    return whole;
  }
  if (whole.is_fixed() && whole.unit % group == 0)
    return Extent{.unit = group, .rows = whole.unit / group, .cuts = {cut}};
  if (whole.unit != group) return std::nullopt;
  whole.cuts.push_back(cut);
  return whole;
}

std::optional<Extent> joined_pieces(Extent piece, const Cut& cut) {
  if (!piece.cuts.empty() && piece.cuts.back() == cut) {
    piece.cuts.pop_back();
  } else if (!is_steady_at(piece, cut.outer) || __builtin_mul_overflow(piece.unit, cut.count, &piece.unit)) {
    return std::nullopt;
  }
  return normalized(piece);
}

Extent uncut(const Extent& extent) {
  return normalized({.unit = extent.unit, .rows = extent.rows, .batch = extent.batch});
}

bool is_steady_at(const Extent& extent, std::int64_t rate) {
  return std::ranges::all_of(
      extent.cuts, [&](const Cut& cut) { return cut.mesh_axis || rate % (cut.outer * cut.count) == 0; });
}

std::optional<std::int64_t> exact_ratio(const Extent& extent, const Extent& base) {
  const bool alike = extent.rows == base.rows && extent.batch == base.batch && extent.cuts == base.cuts;
  if (!alike || extent.unit == 0 || base.unit == 0 || extent.unit % base.unit != 0) return std::nullopt;
  return extent.unit / base.unit;
}

}  // namespace weir::detail
