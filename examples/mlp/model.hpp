#pragma once

#include <cstdint>
#include <optional>

#include <weir/weir.hpp>

namespace mlp {

inline constexpr std::int64_t layer_count = 4;

struct Model {
  std::int64_t features = 784;
  weir::DType pixel_type = weir::DType::u8;
  std::int64_t classes = 10;
  std::uint64_t seed = 0;
  /// For tensor parallelism: the first stage's devices, whose second axis shares out the weights.
  std::optional<weir::Placement> mesh{};
};

/// The job "train", which takes "pixels" and "label", and gives "loss".
weir::Job training_job(const Model& model, const weir::LearningRate& rate);

/// The job "predict", which takes "pixels", and gives "logits". It shares the other's variables.
weir::Job prediction_job(const Model& model);

}  // namespace mlp
