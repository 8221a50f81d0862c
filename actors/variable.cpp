#include <algorithm>

#include <weir/actors/variable.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/plan/footprint.hpp>

namespace weir::detail {

Variable::Copy& Variable::copy(const Distribution& distribution, int process) {
  return copies_[is_host(distribution.placement) ? Place{{}, process} : Place{distribution}];
}

bool Variable::is_here(const Place& place, Device device) const {
  const Sites& sites = membership_.sites;
  return is_host(place.distribution.placement) ? place.host_process == sites.rank() : sites.is_here(device);
}

void Variable::count_memory(std::map<Device, std::int64_t>& bytes) const {
  for (const auto& [place, copy] : copies_) {
    for (const Device device : place.distribution.placement.devices()) {
      if (is_here(place, device)) bytes[device] += shard_bytes(type_, place.distribution);
    }
  }
}

void Variable::initialize(const Attributes& initializer) {
  bool is_needed = false;
  for (auto& [place, copy] : copies_) {
    for (const Device device : place.distribution.placement.devices()) {
      std::shared_ptr<std::byte>& shard = copy.shards.emplace_back();
      if (!is_here(place, device)) continue;
      shard = devices_.allocate(device, shard_bytes(type_, place.distribution), copy.is_pinned);
      is_needed = true;
    }
  }
  if (!is_needed) {
    overwrite();
    return;
  }
  // It is drawn whole, so that every layout starts from the same numbers, and in place where there is one.
  const auto& [place, first] = *copies_.begin();
  const bool is_in_place = first.shards[0] && is_on_cpu(place.distribution.placement) &&
                           !place.distribution.has(Layout::Kind::split);
  const Tensor value = is_in_place ? Tensor::wrap(first.shards[0].get(), type_.largest(), type_.dtype)
                                   : Tensor(type_.largest(), type_.dtype);
  KernelSpec spec = initializer_spec(initializer, type_);
  spec.outputs[0] = region_of(value);
  devices_.backend({}).make_kernel(spec)->run({.outputs = spec.outputs});
  write(value);
}

ShardedArray Variable::array_of(const Place& place, const Copy& copy) const {
  std::vector<std::byte*> memory;
  memory.reserve(copy.shards.size());
  for (const std::shared_ptr<std::byte>& shard : copy.shards) memory.push_back(shard.get());
  return {devices_, type_.dtype, type_.largest(), place.distribution, memory};
}

ShardedArray Variable::newest() const {
  const auto& [place, copy] =
      *std::ranges::find(copies_, version_, [](const auto& entry) { return entry.second.version; });
  return array_of(place, copy);
}

std::vector<Box> Variable::boxes_here() const {
  std::vector<Box> boxes;
  for (const auto& [place, copy] : copies_)
    std::ranges::copy(array_of(place, copy).boxes_here(), std::back_inserter(boxes));
  return boxes;
}

std::vector<ShardedArray> Variable::overwrite() {
  ++version_;
  ++resets_;
  std::vector<ShardedArray> arrays;
  arrays.reserve(copies_.size());
  for (auto& [place, copy] : copies_) {
    copy.version = version_;
    arrays.push_back(array_of(place, copy));
  }
  return arrays;
}

Tensor Variable::read() const {
  Tensor value(type_.largest(), type_.dtype);
  const ShardedArray array = newest();
  if (membership_.links == nullptr) {
    array.read(0, value.bytes());
  } else {
    for (const std::string& shards : membership_.links->gather(array.pack()))
      array.unpack(shards, value.bytes());
  }
  return value;
}

void Variable::write(const Tensor& value) {
  for (const ShardedArray& array : overwrite()) array.write(0, value.bytes());
}

void Variable::refresh(Copy& copy) {
  if (copy.version == version_) return;
  const Tensor value = read();
  array_of(std::ranges::find(copies_, &copy, [](const auto& entry) { return &entry.second; })->first, copy)
      .write(0, value.bytes());
  copy.version = version_;
}

}  // namespace weir::detail
