#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <weir/weir.hpp>

namespace example {

/// For each stage a mesh, whose first axis shares out the batch and whose second the weights.
struct Devices {
  std::int64_t stages = 1;
  std::int64_t replicas = 1;
  std::int64_t tensor_parallel = 1;
  bool on_gpus = false;

  weir::Placement placement(std::int64_t stage) const;
  /// For `CompileOptions::stages`.
  std::vector<weir::Placement> placements() const;
};

/// `name` is "f32", "bf16" or "f16".
weir::Precision precision_named(std::string_view name);

}  // namespace example
