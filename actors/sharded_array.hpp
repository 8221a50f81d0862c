#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <weir/actors/devices.hpp>
#include <weir/boxing/distribution.hpp>

namespace weir::detail {

/// A tensor's shards on their devices, seen as the bytes of the whole in row-major order. Each device moves
/// only its own part of a range. For times when no step is running, but then for any number of threads.
class ShardedArray {
 public:
  /// `memory` is by rank, and null for the shards of other processes, which all of these pass over.
  ShardedArray(Devices& devices, DType dtype, const Shape& shape, const Distribution& distribution,
               const std::vector<std::byte*>& memory);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }

  /// Those of the shards, in row-major order, without replicas and without the empty ones.
  std::vector<Box> boxes() const { return distinct_boxes(/*only_here=*/false); }
  std::vector<Box> boxes_here() const { return distinct_boxes(/*only_here=*/true); }
  /// A box as an array of its own, for reading. It must be made up of shards that have a replica here.
  ShardedArray part(const Box& box) const;

  /// Where a CPU device has these bytes in one run, or else null.
  std::byte* host_address(std::uint64_t first, std::size_t bytes) const;
  void read(std::uint64_t first, std::span<std::byte> to) const;
  /// Writes every replica. `from` may be at `host_address`.
  void write(std::uint64_t first, std::span<const std::byte> from) const;

  /// The shards that are here, without their replicas, for `unpack` in another process.
  std::string pack() const;
  void unpack(std::string_view packed, std::span<std::byte> whole) const;

 private:
  struct Shard {
    Device device;
    Box box;
    std::byte* memory = nullptr;
    bool is_first_replica = true;
  };
  enum class Direction : std::uint8_t { to_host, from_host };

  std::vector<Shard> distinct_shards(bool only_here) const;
  std::vector<Box> distinct_boxes(bool only_here) const;
  std::vector<Box> slabs_of(std::uint64_t first, std::size_t bytes) const;
  void move(Direction direction, std::uint64_t first, std::span<std::byte> host) const;
  void move(Direction direction, const Shard& shard, const Box& part, const Block& host) const;

  Devices* devices_;
  DType dtype_;
  Shape shape_;
  std::vector<Shard> shards_;
};

}  // namespace weir::detail
