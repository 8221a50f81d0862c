#include "support/devices.hpp"

#include <numeric>

namespace example {

weir::Placement Devices::placement(std::int64_t stage) const {
  std::vector<int> indices(replicas * tensor_parallel);
  std::iota(indices.begin(), indices.end(), static_cast<int>(stage * std::ssize(indices)));
  const weir::Placement devices = on_gpus ? weir::cuda(indices) : weir::cpu(indices);
  return tensor_parallel > 1 ? devices.mesh({replicas, tensor_parallel}) : devices;
}

std::vector<weir::Placement> Devices::placements() const {
  std::vector<weir::Placement> all;
  all.reserve(stages);
  for (std::int64_t stage = 0; stage < stages; ++stage) all.push_back(placement(stage));
  return all;
}

weir::Precision precision_named(std::string_view name) {
  if (name == "f32") return weir::Precision::f32;
  return name == "bf16" ? weir::Precision::bf16 : weir::Precision::f16;
}

}  // namespace example
