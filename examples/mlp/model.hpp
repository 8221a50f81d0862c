#pragma once

#include <cstdint>

#include <weir/weir.hpp>

namespace mlp {

inline constexpr std::int64_t layer_count = 4;

struct Model {
  std::int64_t features = 784;
  weir::DType pixel_type = weir::DType::u8;
  std::int64_t classes = 10;
  std::uint64_t seed = 0;
  /// Of the first stage. If they are a mesh of two axes, the second shares out the weights.
  weir::Placement devices = weir::cpu(0);
};

/// The job "train", which takes "pixels" and "label", and gives "loss".
weir::Job training_job(const Model& model, const weir::LearningRate& rate);

/// The job "predict", which takes "pixels", and gives "logits". It shares the other's variables.
weir::Job prediction_job(const Model& model);

}  // namespace mlp
