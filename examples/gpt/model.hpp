#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <weir/weir.hpp>

#include "gpt/architecture.hpp"
#include "support/devices.hpp"

namespace gpt {

struct Model {
  Architecture architecture;
  example::Devices cluster;
  /// False starts the weights at zero, which is quicker where they will be set anyway.
  bool draws_weights = true;
  /// Whether the backward pass computes each block's activations again.
  bool recomputes = false;
  double dropout = 0;
};

/// Gives what the queries of the named block attend to. The last two axes of all four are heads and depth.
using Attend = std::function<weir::Value(const std::string& block, const weir::Value& queries,
                                         const weir::Value& keys, const weir::Value& values)>;

/// The scores of the token that follows each of `tokens`, whose last axis is at `positions`. All of it is on
/// the job's current placement, for the compiler to cut.
weir::Value logits_of(weir::Job& job, const Model& model, const weir::Value& tokens,
                      const weir::Value& positions, const Attend& attend);

/// The job "train", which takes "tokens" and "next", each `rows` x `context`, and gives "loss".
weir::Job training_job(const Model& model, std::int64_t rows, std::int64_t context,
                       const weir::LearningRate& rate, std::uint64_t seed);

}  // namespace gpt
