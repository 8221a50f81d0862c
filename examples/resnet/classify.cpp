// A pipeline that reads, decodes and classifies images one by one, with several of them under way at once.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <numeric>

#include "resnet/cluster.hpp"
#include "resnet/commands.hpp"
#include "resnet/config.hpp"
#include "resnet/weights.hpp"
#include "support/progress.hpp"
#include "support/report.hpp"
#include "support/utf8.hpp"

namespace resnet {
namespace {

struct ClassifySettings {
  Cluster cluster{.micro_batches = 1};
  std::vector<std::string> images;
  std::string weights;
  std::string labels;
  std::string logits;
  std::string model = "resnet50";
  std::int64_t size = 0;
  std::int64_t top = 5;
  std::int64_t steps = 30;
  std::int64_t seed = 0;
  bool synthetic = false;
  bool json = false;
};

Config config_for(const ClassifySettings& settings) {
  if (settings.synthetic != settings.images.empty())
    throw example::UsageError("give either images or --synthetic");
  if (settings.weights.empty() && !settings.synthetic)
    throw example::UsageError("--weights FOLDER is needed");
  Config config =
      settings.weights.empty() ? Config{*architecture_named(settings.model)} : read_config(settings.weights);
  if (settings.size > 0) config.size = settings.size;
  if (!settings.labels.empty()) config.labels = read_labels(settings.labels, config.architecture.classes);
  return config;
}

void print_likeliest(const std::string& image, std::span<const float> logits, const Config& config,
                     std::int64_t top) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
    throw weir::Error(image + ": the model's scores are not all finite, so its weights must be damaged");
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t label) { return std::pair(-logits[label], label); });
  const auto odds = [&](std::size_t label) {
    return std::exp(static_cast<double>(logits[label]) - logits[order[0]]);
  };
  const double total = std::transform_reduce(order.begin(), order.end(), 0.0, std::plus(), odds);
  fmt::print("{}\n", example::printable(image));
  for (const std::size_t label : std::span(order).first(std::min<std::size_t>(top, order.size()))) {
    fmt::print("  {:6.2f}%  {:>4}{}\n", 100 * odds(label) / total, label,
               config.labels.empty() ? "" : "  " + example::printable(config.labels[label]));
  }
  std::fflush(stdout);
}

void classify(const ClassifySettings& settings) {
  namespace data = weir::data;
  const Config config = config_for(settings);
  weir::Job job("classify", {.seed = static_cast<std::uint64_t>(settings.seed)});
  job.on(settings.cluster.devices_of(0));
  job.output("logits", logits_of(job, job.input("image", {1, config.size, config.size, 3}),
                                 config.architecture, /*training=*/false));

  example::Progress timer(0, 0);
  weir::Tensors all_logits;
  std::size_t skipped = 0;
  if (settings.synthetic) {
    const weir::Tensors feeds{{"image", synthetic_batch(1, config.size, 1, settings.seed).at("image")}};
    const auto draw = [feeds, left = settings.steps]() mutable {
      return left-- > 0 ? std::optional(feeds) : std::nullopt;
    };
    weir::sink("time", job.steps(job.source("draw", draw)),
               [&](const weir::Tensors&) { timer.step_done(0); });
  } else {
    const auto skip = [&](const std::string& why) {
      tell(why);
      ++skipped;
    };
    const auto files = data::read_images(job, {.files = {settings.images.begin(), settings.images.end()}});
    const auto decoded =
        data::decode_images(files, config.preprocessing(), {.replicas = weir::available_cores()});
    const auto groups = data::group(decoded, 1, {.skip_damaged = skip});
    weir::sink("print", weir::zip(groups, job.steps(data::stack(groups))),
               [&](const std::vector<data::Sample>& group, const weir::Tensors& results) {
                 timer.step_done(0);
                 const weir::Tensor& logits = results.at("logits");
                 print_likeliest(group[0].origin, logits.data<float>(), config, settings.top);
                 if (!settings.logits.empty())
                   all_logits.emplace(example::printable(group[0].origin), logits);
               });
  }

  const weir::Plan plan = weir::compile(job, settings.cluster.options());
  if (settings.cluster.shows_plan) std::cout << plan << '\n' << std::flush;
  const std::size_t before = example::private_bytes();
  weir::Session session(plan);
  if (!settings.weights.empty()) load_weights(session, settings.weights);
  timer = example::Progress(0, 0);  // Loading is not a step.
  session.run_to_end();
  if (!settings.logits.empty() && weir::this_process().rank == 0)
    weir::write_safetensors(settings.logits, all_logits);
  if (settings.synthetic || settings.json) {
    example::print({.ms_per_step = timer.ms_per_step(),
                    .batch = 1,
                    .loss = std::numeric_limits<double>::quiet_NaN(),
                    .planned_bytes = session.memory_bytes(),
                    .session_bytes = example::private_bytes_since(before)},
                   settings.json);
  }
  if (skipped > 0)
    throw weir::Error(fmt::format("{} of {} images could not be read", skipped, settings.images.size()));
}

}  // namespace

int classify_command(int argc, const char* const* argv) {
  constexpr std::int64_t any = std::numeric_limits<std::int64_t>::max();
  ClassifySettings settings;
  example::CommandLine line("weir-resnet classify", "Prints the likeliest classes of JPEG and PNG images.");
  line.positional("IMAGE...", settings.images, 0, any);
  line.text("weights", "FOLDER", settings.weights,
            "a ResNet of timm, of transformers, or from train --output");
  line.text("labels", "FILE", settings.labels,
            "the classes' names, one on each line (default: config.json's)");
  line.number("top", settings.top, 1, most_classes, "classes to print for each image (default: 5)");
  line.text("logits", "FILE", settings.logits, "write all scores too, as safetensors named after the images");
  line.number("size", settings.size, 1, largest_image_side,
              "the side that images are cut to (default: the model's)");
  settings.cluster.add_flags(line);
  line.flag("synthetic", settings.synthetic,
            "time a stream of random images; without --weights, on a new model");
  line.text("model", "NAME", settings.model, "that new model (default: resnet50)", architecture_names());
  line.number("steps", settings.steps, 1, any, "images in that stream (default: 30)");
  line.number("seed", settings.seed, 0, any, "for both (default: 0)");
  line.flag("json", settings.json, "end with the speed and the memory as one JSON object");
  return line.run(argc, argv, [&] { classify(settings); });
}

}  // namespace resnet
