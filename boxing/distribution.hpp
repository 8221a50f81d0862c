#pragma once

#include <string>
#include <vector>

#include <weir/boxing/layout.hpp>
#include <weir/register/box.hpp>
#include <weir/register/device.hpp>
#include <weir/register/shape.hpp>

namespace weir::detail {

/// A tensor's shape, and for each axis the number of indices that a split keeps together.
struct Whole {
  Shape shape;
  Shape groups;

  static Whole of(const Shape& shape);
};

/// Throws `Error` unless it is a mesh of distinct devices of one kind that can exist.
void check_placement(const Placement& placement);
/// Throws `Error` unless there is a layout for each axis of the mesh, and each split names an axis of the
/// tensor.
void check_layouts(const std::vector<Layout>& layouts, const Placement& placement, std::size_t tensor_rank);
inline bool is_on_cpu(const Placement& placement) { return placement.devices().front().is_cpu(); }
/// Whether it is one CPU device. Those all read each other's memory.
inline bool is_host(const Placement& placement) { return placement.size() == 1 && is_on_cpu(placement); }

/// A device's position on each axis of a mesh. Its *rank* is its index in the placement.
using Coordinates = Shape;
Coordinates coordinates_of(const Placement& placement, std::size_t rank);
std::size_t rank_at(const Placement& placement, const Coordinates& coordinates);

/// Where a tensor is, and its layout on each axis of that mesh. The axes split one after another. Devices
/// that differ only on broadcast axes hold the same bits, even of a partial sum.
struct Distribution {
  Placement placement = Device{};
  std::vector<Layout> layouts{Layout::broadcast()};

  static Distribution broadcast(const Placement& placement);
  /// With one spelling for what is the same: a lone device is no mesh, and an axis of size 1 is broadcast.
  static Distribution normal(const Placement& placement, std::vector<Layout> layouts);

  /// The shard of one device.
  Box box(const Whole& whole, std::size_t rank) const;
  bool has(Layout::Kind kind) const;

  bool operator==(const Distribution&) const = default;
  std::strong_ordering operator<=>(const Distribution&) const = default;
};

using weir::to_string;
/// Such as "[S0, B]".
std::string to_string(const std::vector<Layout>& layouts);
/// Such as "[S0, B] on cpu:0-3 as 2x2", or "cpu:1".
std::string to_string(const Distribution& distribution);

}  // namespace weir::detail
