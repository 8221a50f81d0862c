// Trains a ResNet with SGD, on batches that the same network of actors reads and decodes.
#include <fmt/core.h>

#include <iostream>
#include <limits>

#include "resnet/cluster.hpp"
#include "resnet/commands.hpp"
#include "resnet/config.hpp"
#include "resnet/data_set.hpp"
#include "resnet/weights.hpp"
#include "support/accuracy.hpp"
#include "support/checkpoints.hpp"
#include "support/progress.hpp"
#include "support/report.hpp"

namespace resnet {
namespace {

struct TrainSettings {
  Cluster cluster;
  RecordFormat records;
  example::CheckpointFlags checkpoint;
  std::string data;
  std::string test;
  std::string output;
  std::string model = "resnet50";
  std::int64_t size = 224;
  std::int64_t batch = 8;
  std::int64_t epochs = 1;
  std::int64_t steps = 0;
  std::int64_t seed = 0;
  double rate = 0.01;
  bool synthetic = false;
  bool skips_damaged = false;
  bool json = false;
};

class Training {
 public:
  explicit Training(const TrainSettings& settings)
      : settings_(settings),
        config_{.architecture = *architecture_named(settings.model), .size = settings.size} {
    constexpr std::int64_t synthetic_steps_per_epoch = 10;
    if (settings.synthetic != settings.data.empty())
      throw example::UsageError("give either --data or --synthetic");
    if (settings.records.classes > 0) config_.architecture.classes = settings.records.classes;
    if (!settings.synthetic) {
      data_.emplace(settings.data, settings.records, settings.skips_damaged);
      config_.architecture.classes = data_->classes();
      config_.labels = data_->class_names();
      steps_per_epoch_ = (data_->samples() + settings.batch - 1) / settings.batch;
    }
    steps_ = settings.steps > 0 ? settings.steps
                                : settings.epochs * (data_ ? steps_per_epoch_ : synthetic_steps_per_epoch);
    // Better now than after the training.
    if (!settings.output.empty() && weir::this_process().rank == 0)
      std::filesystem::create_directories(settings.output);
  }

  void run() {
    example::Progress progress(steps_, steps_per_epoch_);
    const weir::CompileOptions options = settings_.cluster.options();
    std::vector plans{weir::compile(training_job(progress), options)};
    if (!settings_.test.empty()) plans.push_back(weir::compile(testing_job(), options));
    if (settings_.cluster.shows_plan) std::cout << plans.front() << '\n' << std::flush;
    fmt::print("Training {} on {} images of {} classes. Stages: {}. Replicas: {}. Micro-batches: {}.\n",
               settings_.model, data_ ? std::to_string(data_->samples()) : "random",
               config_.architecture.classes, settings_.cluster.stages, settings_.cluster.replicas,
               options.micro_batches);

    const std::size_t before = example::private_bytes();
    weir::Session session(plans);
    steps_begun_ = example::resume(session, "train", settings_.checkpoint);
    progress.start_at(steps_begun_);
    example::train_with_checkpoints(session, settings_.checkpoint, [&] { session.run_to_end("train"); });
    if (!settings_.output.empty()) {
      save_weights(session, settings_.output);
      if (weir::this_process().rank == 0) write_config(settings_.output, settings_.model, config_);
    }
    example::Report report{
        .ms_per_step = progress.ms_per_step(), .batch = settings_.batch, .loss = progress.last_loss()};
    if (!settings_.test.empty()) {
      session.run_to_end("test");
      report.accuracy = accuracy_.value();
    }
    report.planned_bytes = session.memory_bytes();
    report.session_bytes = example::private_bytes_since(before);
    print(report, settings_.json);
  }

 private:
  std::uint64_t seed() const { return settings_.seed; }

  weir::Value model_in(weir::Job& job, bool training) const {
    job.on(settings_.cluster.devices_of(0));
    return logits_of(job, job.input("image", {settings_.batch, config_.size, config_.size, 3}),
                     config_.architecture, training);
  }

  weir::Flow<weir::Tensors> training_batches(weir::Job& job) {
    const auto turns = job.source(
        "count", [this] { return steps_begun_ < steps_ ? std::optional(steps_begun_++) : std::nullopt; });
    if (!data_) {
      return weir::map("draw", turns,
                       [feeds = synthetic_batch(settings_.batch, config_.size, config_.architecture.classes,
                                                seed())](std::int64_t) { return feeds; });
    }
    // With --steps the epochs do not run out first, unless every sample is damaged.
    const auto batches = data_->batches(
        job, {.epochs = settings_.steps > 0 ? steps_ : settings_.epochs, .shuffle = true, .seed = seed()},
        {.size = config_.size,
         .crop = weir::data::Crop::random_area,
         .random_mirror = true,
         .normalize = config_.normalize},
        settings_.batch);
    return weir::map("limit", weir::zip(batches, turns),
                     [](const weir::Tensors& feeds, std::int64_t) { return feeds; });
  }

  weir::Job training_job(example::Progress& progress) {
    weir::Job job("train", {.seed = seed()});
    const weir::Value logits = model_in(job, /*training=*/true);
    const weir::Value label = job.input("label", {settings_.batch}, weir::DType::i64);
    const weir::Value loss = weir::mean(weir::sparse_softmax_cross_entropy(logits, label));
    const weir::LearningRate rate = data_ ? weir::LearningRate::piecewise_constant(
                                                {steps_ * 3 / 4}, {settings_.rate, settings_.rate / 10})
                                          : settings_.rate;
    job.minimize(loss, weir::Sgd{.rate = rate, .momentum = 0.9});
    job.output("loss", loss);
    weir::sink("progress", job.steps(training_batches(job)), [&progress](const weir::Tensors& results) {
      progress.step_done(results.at("loss").item<float>());
    });
    return job;
  }

  weir::Job testing_job() {
    RecordFormat format = settings_.records;
    format.samples = 1;  // Their number does not matter, so the files need not be read twice.
    format.classes = config_.architecture.classes;
    const DataSet test(settings_.test, format, settings_.skips_damaged);
    if (!test.class_names().empty() && !config_.labels.empty() && test.class_names() != config_.labels)
      throw weir::FormatError(settings_.test + " needs the same subfolders as " + settings_.data);

    weir::Job job("test", {.seed = seed()});
    job.output("logits", model_in(job, /*training=*/false));
    const auto batches = test.batches(job, {.name = "read tests"}, config_.preprocessing(), settings_.batch);
    accuracy_.measure(job, batches, "image");
    return job;
  }

  const TrainSettings& settings_;
  Config config_;
  std::optional<DataSet> data_;
  std::int64_t steps_per_epoch_ = 0;
  std::int64_t steps_ = 0;
  std::int64_t steps_begun_ = 0;
  example::Accuracy accuracy_;
};

}  // namespace

int train_command(int argc, const char* const* argv) {
  constexpr std::int64_t many = 1'000'000'000;
  TrainSettings settings;
  Cluster& cluster = settings.cluster;
  RecordFormat& records = settings.records;
  example::CommandLine line("weir-resnet train",
                            "Trains a ResNet on a folder of images or on OFRecord files.");
  line.text("data", "FOLDER", settings.data,
            "with a subfolder of images for each class, or with part-0, part-1...");
  line.flag("synthetic", settings.synthetic, "train on one random batch instead");
  line.text("test", "FOLDER", settings.test, "more of the same, on which to measure the accuracy at the end");
  line.text("output", "FOLDER", settings.output, "write the model there, for classify --weights");
  line.flag("skip-damaged", settings.skips_damaged, "report a sample that cannot be read, and go on");
  line.text("image-feature", "NAME", records.image_feature, "in OFRecords (default: encoded)");
  line.text("label-feature", "NAME", records.label_feature, "in OFRecords (default: class/label)");
  line.number("classes", records.classes, 1, most_classes,
              "in OFRecords, or in random data (default: all, or 1000)");
  line.number("samples", records.samples, 1, many,
              "in OFRecords; with --classes, spares a pass that counts them");
  line.text("model", "NAME", settings.model, "resnet18, 34, 50 (default), 101 or 152, or tiny",
            architecture_names());
  line.number("size", settings.size, 1, largest_image_side, "the side that images are cut to (default: 224)");
  line.number("batch", settings.batch, 1, 65536, "images in a step (default: 8)");
  line.real("rate", settings.rate, 0, 100,
            "the learning rate, of which the last quarter takes a tenth (default: 0.01)");
  line.number("epochs", settings.epochs, 1, many, "passes over the data (default: 1)");
  line.number("steps", settings.steps, 1, many, "train for this many steps instead");
  line.number("seed", settings.seed, 0, std::numeric_limits<std::int64_t>::max(),
              "for the weights, the order and the crops (default: 0)");
  cluster.add_flags(line);
  line.number("replicas", cluster.replicas, 1, 256, "devices that share each stage's images (default: 1)");
  line.number("micro-batches", cluster.micro_batches, 1, 4096,
              "pieces of a batch, whose gradients add up (default: 1, or 4 in stages)");
  line.text("schedule", "NAME", cluster.schedule, "of the stages (default: 1f1b)", weir::Schedule::names());
  example::add_flags(line, settings.checkpoint);
  line.flag("json", settings.json, "end with the results as one JSON object");
  return line.run(argc, argv, [&] { Training(settings).run(); });
}

}  // namespace resnet
