#include <algorithm>
#include <cstring>

#include <weir/actors/sharded_array.hpp>
#include <weir/boxing/shard_block.hpp>
#include <weir/kernels/cpu/blocks.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

bool is_first_replica(const Distribution& distribution, std::size_t rank) {
  const Coordinates at = coordinates_of(distribution.placement, rank);
  for (std::size_t level = 0; level < at.rank(); ++level) {
    if (!distribution.layouts[level].is_split() && at[level] > 0) return false;
  }
  return true;
}

std::size_t padded_to_words(std::size_t bytes) { return (bytes + 7) / 8 * 8; }

}  // namespace

ShardedArray::ShardedArray(Devices& devices, DType dtype, const Shape& shape,
                           const Distribution& distribution, const std::vector<std::byte*>& memory)
    : devices_(&devices), dtype_(dtype), shape_(shape) {
  shards_.reserve(memory.size());
  for (std::size_t rank = 0; rank < memory.size(); ++rank) {
    shards_.push_back({distribution.placement.devices()[rank], distribution.box(Whole::of(shape), rank),
                       memory[rank], is_first_replica(distribution, rank)});
  }
}

std::vector<ShardedArray::Shard> ShardedArray::distinct_shards(bool only_here) const {
  std::vector<Shard> shards = shards_;
  std::erase_if(shards,
                [&](const Shard& shard) { return shard.box.is_empty() || (only_here && !shard.memory); });
  const auto start = [whole = Box::all_of(shape_)](const Shard& shard) {
    return offset_in(whole, shard.box);
  };
  std::ranges::sort(shards, {}, start);
  shards.erase(std::ranges::unique(shards, {}, start).begin(), shards.end());
  return shards;
}

std::vector<Box> ShardedArray::distinct_boxes(bool only_here) const {
  std::vector<Box> boxes;
  std::ranges::transform(distinct_shards(only_here), std::back_inserter(boxes), &Shard::box);
  return boxes;
}

ShardedArray ShardedArray::part(const Box& box) const {
  ShardedArray part = *this;
  part.shape_ = box.size;
  part.shards_ = distinct_shards(/*only_here=*/true);
  std::erase_if(part.shards_, [&](const Shard& shard) { return intersection(shard.box, box).is_empty(); });
  part.shards_.shrink_to_fit();
  for (Shard& shard : part.shards_) {
    shard.is_first_replica = true;
    for (std::size_t axis = 0; axis < shape_.rank(); ++axis) shard.box.first[axis] -= box.first[axis];
  }
  return part;
}

std::vector<Box> ShardedArray::slabs_of(std::uint64_t first, std::size_t bytes) const {
  return slabs_in(Box::all_of(shape_), static_cast<std::int64_t>(first / size_of(dtype_)),
                  static_cast<std::int64_t>(bytes / size_of(dtype_)));
}

std::byte* ShardedArray::host_address(std::uint64_t first, std::size_t bytes) const {
  const std::vector<Box> slabs = slabs_of(first, bytes);
  for (const Shard& shard : shards_) {
    const auto is_inside = [&](const Box& slab) { return intersection(slab, shard.box) == slab; };
    if (shard.memory && shard.device.is_cpu() && !slabs.empty() && std::ranges::all_of(slabs, is_inside))
      return block_in(shard.memory, shard.box, slabs.front(), dtype_).data;
  }
  return nullptr;
}

void ShardedArray::read(std::uint64_t first, std::span<std::byte> to) const {
  move(Direction::to_host, first, to);
}

void ShardedArray::write(std::uint64_t first, std::span<const std::byte> from) const {
  // Blocks do not track constness.
  move(Direction::from_host, first, {const_cast<std::byte*>(from.data()), from.size()});
}

// Each shard follows its rank, and is padded so that the next is aligned too.
std::string ShardedArray::pack() const {
  std::string packed;
  for (std::uint64_t rank = 0; rank < shards_.size(); ++rank) {
    const Shard& shard = shards_[rank];
    if (!shard.memory || !shard.is_first_replica || shard.box.is_empty()) continue;
    packed.append(reinterpret_cast<const char*>(&rank), sizeof rank);
    const std::size_t start = packed.size();
    const std::size_t bytes = shard.box.size.elements() * size_of(dtype_);
    packed.resize(start + padded_to_words(bytes));
    devices_->copy(shard.device, reinterpret_cast<std::byte*>(&packed[start]), shard.memory, bytes);
  }
  return packed;
}

void ShardedArray::unpack(std::string_view packed, std::span<std::byte> whole) const {
  const Box all = Distribution().box(Whole::of(shape_), 0);
  for (std::uint64_t rank = 0; packed.size() >= sizeof rank;) {
    std::memcpy(&rank, packed.data(), sizeof rank);
    packed.remove_prefix(sizeof rank);
    const Box& box = shards_.at(rank).box;
    const std::size_t bytes = padded_to_words(box.size.elements() * size_of(dtype_));
    if (bytes > packed.size()) fail<RunError>("another process sent a shard that is cut short");
    // Blocks do not track constness.
    const Block from{reinterpret_cast<std::byte*>(const_cast<char*>(packed.data())), box.size};
    cpu_kernels::sum_blocks({dtype_, box.size, block_in(whole.data(), all, box, dtype_), {&from, 1}});
    packed.remove_prefix(bytes);
  }
}

void ShardedArray::move(Direction direction, std::uint64_t first, std::span<std::byte> host) const {
  std::byte* next = host.data();
  for (const Box& slab : slabs_of(first, host.size())) {
    for (const Shard& shard : shards_) {
      const Box part = intersection(slab, shard.box);
      if (shard.memory && !part.is_empty() && (direction == Direction::from_host || shard.is_first_replica))
        move(direction, shard, part, block_in(next, slab, part, dtype_));
    }
    next += slab.size.elements() * size_of(dtype_);
  }
}

// A slab's part of a shard is one run of that shard, so a GPU needs only a plain copy.
void ShardedArray::move(Direction direction, const Shard& shard, const Box& part, const Block& host) const {
  const bool is_reading = direction == Direction::to_host;
  const Block own = block_in(shard.memory, shard.box, part, dtype_);
  const auto copy = [&](const Block& to, const Block& from) {
    if (to.data != from.data) cpu_kernels::sum_blocks({dtype_, part.size, to, {&from, 1}});
  };
  if (shard.device.is_cpu()) {
    copy(is_reading ? host : own, is_reading ? own : host);
    return;
  }
  const bool is_apart = !is_contiguous(part.size, host.array);
  const Tensor buffer(is_apart ? part.size : Shape{0}, dtype_);
  const Block dense{is_apart ? region_of(buffer).data : host.data, part.size};
  const std::size_t bytes = part.size.elements() * size_of(dtype_);
  if (is_reading) {
    devices_->copy(shard.device, dense.data, own.data, bytes);
    copy(host, dense);
  } else {
    copy(dense, host);
    devices_->copy(shard.device, own.data, dense.data, bytes);
  }
}

}  // namespace weir::detail
