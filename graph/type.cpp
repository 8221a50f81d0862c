#include <fmt/format.h>

#include <algorithm>

#include <weir/boxing/balance.hpp>
#include <weir/graph/type.hpp>

namespace weir {

std::int64_t Extent::largest() const {
  std::int64_t size = rows;
  for (const detail::Cut& cut : cuts) size = detail::balanced_piece(size, cut.count, 0).size;
  return unit * size;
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

std::int64_t Type::largest_bytes() const {
  return largest().elements() * static_cast<std::int64_t>(size_of(dtype));
}

std::string to_string(const Extent& extent) {
  if (extent.is_fixed()) return std::to_string(extent.unit);
  std::string text = extent.batch ? "batch" : std::to_string(extent.rows);
  for (const detail::Cut& cut : extent.cuts)
    text += fmt::format("{}{}", cut.mesh_axis ? ':' : '/', cut.count);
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
