#include <fmt/format.h>

#include <algorithm>

#include <weir/boxing/balance.hpp>
#include <weir/graph/type.hpp>

namespace weir {

using detail::Cut;
using detail::Moment;

namespace {

using detail::balanced_piece;

// Gives every fixed size one spelling, so that equal sizes compare equal.
Extent normalized(const Extent& extent) {
  return extent.is_fixed() || extent.unit == 0 ? Extent::fixed(extent.unit * extent.rows) : extent;
}

}  // namespace

std::int64_t Extent::largest() const {
  std::int64_t size = rows;
  for (const Cut& cut : cuts) size = balanced_piece(size, cut.count, 0).size;
  return unit * size;
}

std::int64_t Extent::at(const Moment& moment) const {
  std::int64_t size = batch ? moment.batch_rows : rows;
  for (const Cut& cut : cuts) size = balanced_piece(size, cut.count, cut.index(moment)).size;
  return unit * size;
}

std::optional<Extent> Extent::piece(const Cut& cut, std::int64_t group) const {
  Extent result = *this;
  if (unit % (group * cut.count) == 0) {
    result.unit /= cut.count;
  } else if (is_fixed() && unit % group == 0) {
    result = {.unit = group, .rows = unit / group, .cuts = {cut}};
  } else if (unit == group) {
    result.cuts.push_back(cut);
  } else {
    return std::nullopt;
  }
  return result;
}

std::optional<Extent> Extent::joined(const Cut& cut) const {
  Extent result = *this;
  if (!cuts.empty() && cuts.back() == cut) {
    result.cuts.pop_back();
  } else if (!is_steady_at(cut.outer) || __builtin_mul_overflow(unit, cut.count, &result.unit)) {
    return std::nullopt;
  }
  return normalized(result);
}

Extent Extent::uncut() const { return normalized({.unit = unit, .rows = rows, .batch = batch}); }

bool Extent::is_steady_at(std::int64_t rate) const {
  return std::ranges::all_of(
      cuts, [&](const Cut& cut) { return cut.mesh_axis || rate % (cut.outer * cut.count) == 0; });
}

std::optional<std::int64_t> Extent::multiple_of(const Extent& base) const {
  const bool alike = rows == base.rows && batch == base.batch && cuts == base.cuts;
  if (!alike || unit == 0 || base.unit == 0 || unit % base.unit != 0) return std::nullopt;
  return unit / base.unit;
}

Type Type::fixed(DType dtype, const Shape& shape) {
  Type type{.dtype = dtype};
  for (const std::int64_t size : shape) type.axes.push_back(Extent::fixed(size));
  return type;
}

bool Type::is_fixed() const { return std::ranges::all_of(axes, &Extent::is_fixed); }

Shape Type::largest() const {
  Shape shape;
  for (const Extent& extent : axes) shape.push_back(extent.largest());
  return shape;
}

Shape Type::at(const Moment& moment) const {
  Shape shape;
  for (const Extent& extent : axes) shape.push_back(extent.at(moment));
  return shape;
}

std::int64_t Type::largest_bytes() const {
  return largest().elements() * static_cast<std::int64_t>(size_of(dtype));
}

std::string to_string(const Extent& extent) {
  if (extent.is_fixed()) return std::to_string(extent.unit);
  std::string text = extent.batch ? "batch" : std::to_string(extent.rows);
  for (const Cut& cut : extent.cuts) text += fmt::format("{}{}", cut.mesh_axis ? ':' : '/', cut.count);
  if (extent.unit == 1) return text;
  return extent.cuts.empty() ? fmt::format("{}*{}", extent.unit, text)
                             : fmt::format("{}*({})", extent.unit, text);
}

std::string to_string(const Type& type) {
  std::vector<std::string> axes;
  axes.reserve(type.rank());
  for (const Extent& extent : type.axes) axes.push_back(to_string(extent));
  return fmt::format("{}[{}]", to_string(type.dtype), fmt::join(axes, ", "));
}

}  // namespace weir
