#pragma once

#include <cstdint>
#include <string>

#include <weir/weir.hpp>

#include "gpt/architecture.hpp"
#include "support/checkpoints.hpp"
#include "support/command_line.hpp"
#include "support/devices.hpp"

namespace gpt {

/// The flags. Where a default depends on other flags, an impossible value stands for it until `complete`.
struct Settings {
  std::string data;
  bool synthetic = false;
  std::string weights;

  std::int64_t layers = 0;
  std::int64_t width = 0;
  std::int64_t heads = 0;
  std::int64_t context = 0;

  std::int64_t batch = 0;
  std::int64_t steps = 0;
  std::int64_t epochs = 0;
  double rate = -1;
  std::int64_t warm_up = 0;
  double dropout = 0;
  std::int64_t seed = 0;

  std::string device = "cpu";
  std::int64_t stages = 0;
  std::int64_t replicas = 1;
  std::int64_t tensor_parallel = 1;
  std::int64_t micro_batches = 0;
  std::string schedule;
  std::string precision = "f32";
  std::int64_t zero = 0;
  bool recompute = false;

  std::string prompt;
  std::int64_t tokens = -1;
  double temperature = -1;

  std::string record;
  bool show_plan = false;
  bool json = false;
  example::CheckpointFlags checkpoint;

  void add_to(example::CommandLine& line);
  /// Fills in the defaults. Throws `example::UsageError` for flags that do not go together.
  void complete();

  bool is_pretrained() const { return !weights.empty(); }
  bool trains() const { return !is_pretrained() || !data.empty() || synthetic || steps > 0 || epochs > 0; }
  /// Of a model that is not pretrained.
  Architecture architecture() const;
  weir::Precision arithmetic() const { return example::precision_named(precision); }
};

}  // namespace gpt
