#include "resnet/cluster.hpp"

#include "support/devices.hpp"

namespace resnet {

void Cluster::add_flags(example::CommandLine& line) {
  line.text("device", "KIND", device, "cpu (default) or cuda", {"cpu", "cuda"});
  line.text("precision", "TYPE", precision, "of the convolutions: f32 (default), bf16 or f16",
            {"f32", "bf16", "f16"});
  line.number("stages", stages, 1, 64, "parts that the model is cut into (default: 1)");
  line.flag("plan", shows_plan, "print the plan first");
}

weir::Placement Cluster::devices_of(std::int64_t stage) const {
  return example::Devices{.replicas = replicas, .on_gpus = device == "cuda"}.placement(stage);
}

weir::CompileOptions Cluster::options() const {
  const std::int64_t default_micro_batches = stages == 1 ? 1 : 4;
  weir::CompileOptions options{
      .micro_batches = static_cast<int>(micro_batches > 0 ? micro_batches : default_micro_batches)};
  options.schedule = schedule;
  options.precision = example::precision_named(precision);
  for (std::int64_t stage = 0; stages > 1 && stage < stages; ++stage)
    options.stages.push_back(devices_of(stage));
  return options;
}

}  // namespace resnet
