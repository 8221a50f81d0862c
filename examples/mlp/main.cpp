// Trains a multi-layer perceptron on Fashion-MNIST as a pipeline, and tests it.
#include <fmt/core.h>

#include <iostream>
#include <limits>

#include "mlp/batches.hpp"
#include "mlp/data.hpp"
#include "mlp/model.hpp"
#include "support/accuracy.hpp"
#include "support/checkpoints.hpp"
#include "support/command_line.hpp"
#include "support/devices.hpp"
#include "support/progress.hpp"
#include "support/report.hpp"

namespace mlp {
namespace {

constexpr const char* default_folder = "/usr/share/datasets/fashion-mnist";
constexpr std::int64_t synthetic_steps_per_epoch = 100;

struct Settings {
  std::string folder = default_folder;
  std::string device = "cpu";
  std::string schedule = "1f1b";
  std::int64_t stages = 0;
  std::int64_t replicas = 1;
  std::int64_t tensor_parallel = 1;
  std::int64_t zero = 1;
  std::int64_t micro_batches = 0;
  std::int64_t epochs = 3;
  std::int64_t steps = 0;
  std::int64_t seed = 0;
  bool synthetic = false;
  bool show_plan = false;
  bool json = false;
  example::CheckpointFlags checkpoint;
};

void train_on(weir::Job& job, const Samples& samples, std::int64_t steps, std::uint64_t seed,
              example::Progress& progress) {
  weir::sink("progress", job.steps(batches_of(job, samples, steps, seed)),
             [&](const weir::Tensors& results) { progress.step_done(results.at("loss").item<float>()); });
}

DataSet load(const Settings& settings) {
  if (settings.synthetic) return synthetic_data_set(batch_size, settings.seed);
  if (settings.folder == default_folder && !std::filesystem::exists(settings.folder)) {
    throw weir::FormatError(settings.folder +
                            " is missing: install Debian's dataset-fashion-mnist, or pass --data FOLDER");
  }
  return read_data_set(settings.folder);
}

// On several devices, the batch is shared out and the weights are copied, unless the job says otherwise.
weir::CompileOptions options_of(const Settings& settings) {
  const std::int64_t default_stages = settings.replicas * settings.tensor_parallel == 1 ? 2 : 1;
  const std::int64_t stages = settings.stages > 0 ? settings.stages : default_stages;
  weir::CompileOptions options{.micro_batches = stages == 1 ? 1 : 8,
                               .schedule = settings.schedule,
                               .zero = static_cast<int>(settings.zero)};
  if (settings.micro_batches > 0) options.micro_batches = static_cast<int>(settings.micro_batches);
  const example::Devices devices{.stages = stages,
                                 .replicas = settings.replicas,
                                 .tensor_parallel = settings.tensor_parallel,
                                 .on_gpus = settings.device == "cuda"};
  options.stages = devices.placements();
  return options;
}

void run(const Settings& settings) {
  const DataSet data = load(settings);
  const weir::CompileOptions options = options_of(settings);
  const Model model{
      .features = data.train.pixels.shape()[1],
      .pixel_type = data.train.pixels.dtype(),
      .classes = data.classes,
      .seed = static_cast<std::uint64_t>(settings.seed),
      .mesh = settings.tensor_parallel > 1 ? std::optional(options.stages.front()) : std::nullopt};
  const std::int64_t per_epoch = settings.synthetic ? synthetic_steps_per_epoch : data.train.batches();
  const std::int64_t steps = settings.steps > 0 ? settings.steps : settings.epochs * per_epoch;

  const weir::LearningRate rate =
      settings.synthetic ? 0.01 : weir::LearningRate::piecewise_constant({steps * 3 / 4}, {0.05, 0.01});
  example::Progress progress(steps, settings.synthetic ? 0 : per_epoch);
  weir::Job training = training_job(model, rate);
  train_on(training, data.train, steps, model.seed, progress);
  std::vector plans{weir::compile(training, options)};

  example::Accuracy accuracy;
  if (!settings.synthetic) {
    weir::Job prediction = prediction_job(model);
    accuracy.measure(prediction, batches_of(prediction, data.test, data.test.batches(), std::nullopt),
                     "pixels");
    plans.push_back(weir::compile(prediction, options));
  }
  if (settings.show_plan) std::cout << plans.front() << '\n' << std::flush;
  fmt::print(
      "Training a {}-512-512-512-{} MLP on {} {}samples. Stages: {}. Replicas: {}. Tensor-parallel: {}. "
      "Micro-batches: {}.\n",
      model.features, model.classes, data.train.size(), settings.synthetic ? "random " : "",
      options.stages.size(), settings.replicas, settings.tensor_parallel, options.micro_batches);

  const std::size_t before = example::private_bytes();
  weir::Session session(plans);
  progress.start_at(example::resume(session, "train", settings.checkpoint));
  example::train_with_checkpoints(session, settings.checkpoint, [&] { session.run_to_end("train"); });
  example::Report report{
      .ms_per_step = progress.ms_per_step(), .batch = batch_size, .loss = progress.last_loss()};
  if (!settings.synthetic) {
    session.run_to_end("predict");
    report.accuracy = accuracy.value();
  }
  report.planned_bytes = session.memory_bytes();
  report.session_bytes = example::private_bytes_since(before);
  print(report, settings.json);
}

}  // namespace
}  // namespace mlp

int main(int argc, char** argv) {
  constexpr std::int64_t many = 1'000'000'000;
  mlp::Settings settings;
  example::CommandLine line("weir-mlp",
                            "Trains a multi-layer perceptron on Fashion-MNIST as a pipeline, and tests it.");
  line.text("data", "FOLDER", settings.folder,
            "MNIST, or any set in its format (default: Debian's Fashion-MNIST)");
  line.flag("synthetic", settings.synthetic, "train on one random batch of the same shape, and do not test");
  line.text("device", "KIND", settings.device, "cpu (default) or cuda", {"cpu", "cuda"});
  line.number("stages", settings.stages, 1, mlp::layer_count,
              "parts that the layers are cut into (default: 2, or 1 with either of the next two)");
  line.number("replicas", settings.replicas, 1, 256, "devices that share each stage's rows (default: 1)");
  line.number("tensor-parallel", settings.tensor_parallel, 1, 256,
              "devices that share each replica's weights (default: 1)");
  line.number("zero", settings.zero, 0, 3,
              "the ZeRO stage, which shares out the replicas' state (default: 1)");
  line.number("micro-batches", settings.micro_batches, 1, 4096,
              "pieces of each batch of 256 (default: 8, or 1 on one stage)");
  line.text("schedule", "NAME", settings.schedule, "gpipe, 1f1b (default), interleaved, zb-h1, zb-v or ssp",
            weir::Schedule::names());
  line.number("epochs", settings.epochs, 1, many, "passes over the training set (default: 3)");
  line.number("steps", settings.steps, 1, many, "train for this many steps instead");
  line.number("seed", settings.seed, 0, std::numeric_limits<std::int64_t>::max(),
              "for the weights and the shuffling (default: 0)");
  example::add_flags(line, settings.checkpoint);
  line.flag("plan", settings.show_plan, "print the training plan first");
  line.flag("json", settings.json, "end with the results as one JSON object");
  return line.run(argc, argv, [&] { mlp::run(settings); });
}
