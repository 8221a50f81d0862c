#include <fmt/format.h>

#include <algorithm>
#include <set>

#include <weir/boxing/balance.hpp>
#include <weir/boxing/distribution.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

Whole Whole::of(const Shape& shape) {
  Whole whole{shape, shape};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) whole.groups[axis] = 1;
  return whole;
}

void check_placement(const Placement& placement) {
  if (placement.devices().empty()) fail("a placement needs at least one device");
  std::set<Device> seen;
  for (const Device device : placement.devices()) {
    if (device.index < 0 || device.index > Device::max_index)
      fail("there is no {}; devices are numbered from 0 to {}", to_string(device), Device::max_index);
    if (!seen.insert(device).second)
      fail("the placement {} names {} twice", to_string(placement), to_string(device));
    if (device.kind != placement.devices().front().kind)
      fail("the placement {} mixes kinds of device; give each kind a stage of its own", to_string(placement));
  }
  const std::vector<std::int64_t>& shape = placement.shape();
  if (shape.empty() || shape.size() > Shape::max_rank)
    fail("a mesh has from 1 to {} axes, not {}", Shape::max_rank, shape.size());
  auto rest = static_cast<std::int64_t>(placement.size());
  for (const std::int64_t size : shape) rest = size > 0 && rest % size == 0 ? rest / size : 0;
  if (rest != 1)
    fail("a mesh of {} does not match the {} devices of {}", fmt::join(shape, "x"), placement.size(),
         to_string(Placement(placement.devices())));
}

void check_layouts(const std::vector<Layout>& layouts, const Placement& placement, std::size_t tensor_rank) {
  if (layouts.size() != placement.shape().size()) {
    fail("the layout {} has {} entries, but the mesh of {} has {} axes", to_string(layouts), layouts.size(),
         to_string(placement), placement.shape().size());
  }
  for (const Layout& layout : layouts) {
    if (layout.is_split() && layout.axis >= tensor_rank)
      fail("the layout {} splits axis {}, but the tensor has {} axes", to_string(layouts), layout.axis,
           tensor_rank);
  }
}

Coordinates coordinates_of(const Placement& placement, std::size_t rank) {
  Coordinates coordinates = placement.shape();
  auto rest = static_cast<std::int64_t>(rank);
  for (std::size_t axis = coordinates.rank(); axis-- > 0; rest /= placement.shape()[axis])
    coordinates[axis] = rest % placement.shape()[axis];
  return coordinates;
}

std::size_t rank_at(const Placement& placement, const Coordinates& coordinates) {
  std::int64_t rank = 0;
  for (std::size_t axis = 0; axis < coordinates.rank(); ++axis)
    rank = rank * placement.shape()[axis] + coordinates[axis];
  return static_cast<std::size_t>(rank);
}

Distribution Distribution::broadcast(const Placement& placement) {
  return {placement, std::vector<Layout>(placement.shape().size())};
}

Distribution Distribution::normal(const Placement& placement, std::vector<Layout> layouts) {
  if (placement.size() == 1) return {placement.devices().front()};
  layouts.resize(placement.shape().size());
  for (std::size_t level = 0; level < layouts.size(); ++level) {
    if (placement.shape()[level] == 1) layouts[level] = Layout::broadcast();
  }
  return {placement, std::move(layouts)};
}

Box Distribution::box(const Whole& whole, std::size_t rank) const {
  const Coordinates coordinates = coordinates_of(placement, rank);
  Box box = Box::all_of(whole.shape);
  for (std::size_t level = 0; level < layouts.size(); ++level) {
    if (!layouts[level].is_split()) continue;
    const std::size_t axis = layouts[level].axis;
    const std::int64_t group = whole.groups[axis];
    const Interval piece =
        balanced_piece(box.size[axis] / group, placement.shape()[level], coordinates[level]);
    box.first[axis] += piece.first * group;
    box.size[axis] = piece.size * group;
  }
  return box;
}

bool Distribution::has(Layout::Kind kind) const {
  return std::ranges::count(layouts, kind, &Layout::kind) > 0;
}

std::string to_string(const std::vector<Layout>& layouts) {
  std::vector<std::string> names;
  for (const Layout& layout : layouts) {
    names.emplace_back(layout == Layout::partial() ? "P" : "B");
    if (layout.is_split()) names.back() = fmt::format("S{}", layout.axis);
  }
  return fmt::format("[{}]", fmt::join(names, ", "));
}

std::string to_string(const Distribution& distribution) {
  const std::string place = to_string(distribution.placement);
  return distribution.placement.size() == 1 ? place
                                            : fmt::format("{} on {}", to_string(distribution.layouts), place);
}

}  // namespace weir::detail
