#include "gpt/trainer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>

#include "gpt/corpus.hpp"
#include "support/progress.hpp"

namespace gpt {
namespace {

constexpr std::int64_t default_steps = 300;

Corpus corpus_for(const Settings& settings, const Source& source, BatchShape shape) {
  const Architecture& architecture = source.model.architecture;
  if (shape.context > architecture.positions) {
    throw example::UsageError(fmt::format("--context must be at most the model's {} positions, not {}",
                                          architecture.positions, shape.context));
  }
  return settings.synthetic ? Corpus::synthetic(architecture.vocabulary, shape, settings.seed)
                            : Corpus::read(settings.data, source.tokenizer, shape, settings.seed);
}

std::int64_t steps_for(const Settings& settings, const Corpus& corpus) {
  if (settings.steps > 0) return settings.steps;
  return settings.epochs > 0 ? settings.epochs * corpus.steps_per_epoch() : default_steps;
}

weir::LearningRate rate_for(const Settings& settings, std::int64_t steps) {
  if (settings.warm_up == 0) return settings.rate;
  const std::int64_t later_steps = std::max<std::int64_t>(steps - settings.warm_up, 1);
  return weir::LearningRate::cosine(settings.rate, later_steps, settings.rate / 10)
      .after_warm_up(settings.warm_up);
}

void record_inputs(weir::Tensors& record, const Corpus& corpus, std::int64_t steps) {
  record["text"] = weir::Tensor({corpus.size()}, corpus.tokens(0, corpus.size()));
  for (std::int64_t step = 0; step < steps; ++step) {
    for (const auto& [name, feed] : corpus.batch(step)) record[fmt::format("{}/{}", step, name)] = feed;
  }
}

void record_weights(weir::Tensors& record, weir::Session& session) {
  for (const std::string& name : session.variables()) {
    if (name.ends_with(".weight") || name.ends_with(".bias")) record["start/" + name] = session.get(name);
  }
}

}  // namespace

Trained train(const Settings& settings, const Source& source, weir::Tensors* record) {
  const Architecture& architecture = source.model.architecture;
  const BatchShape shape{settings.batch, settings.context > 0
                                             ? settings.context
                                             : std::min(Architecture().positions, architecture.positions)};
  const Corpus corpus = corpus_for(settings, source, shape);
  const std::int64_t steps = steps_for(settings, corpus);

  weir::Job job =
      training_job(source.model, shape.rows, shape.context, rate_for(settings, steps), settings.seed);
  example::Progress progress(steps,
                             settings.steps == 0 && settings.epochs > 0 ? corpus.steps_per_epoch() : 0);
  std::vector<float> losses;
  const auto next_batch = [&, given = std::int64_t{0}](const weir::Bookmark& start) mutable {
    const std::int64_t step = start.steps + given++;
    return step < steps ? std::optional(corpus.batch(step)) : std::nullopt;
  };
  const auto take_loss = [&](const weir::Tensors& results) {
    progress.step_done(results.at("loss").item<float>());
    if (record) losses.push_back(progress.last_loss());
  };
  weir::sink("progress", job.steps(job.source("batch", next_batch, {.depth = 4})), take_loss);

  weir::CompileOptions options{.micro_batches = static_cast<int>(settings.micro_batches),
                               .schedule = weir::Schedule(settings.schedule),
                               .stages = source.model.cluster.placements()};
  options.zero = static_cast<int>(settings.zero);
  options.precision = settings.arithmetic();
  const weir::Plan plan = weir::compile(job, options);
  if (settings.show_plan) std::cout << plan << '\n' << std::flush;
  fmt::print("Training {} blocks of width {} on {} ({} tokens), in batches of {} x {}.\n",
             architecture.layers, architecture.width, corpus.name(), corpus.size(), shape.rows,
             shape.context);
  fmt::print(
      "Stages: {}. Replicas: {}. Tensor-parallel: {}. Micro-batches: {}. Schedule: {}. Precision: {}.\n",
      settings.stages, settings.replicas, settings.tensor_parallel, settings.micro_batches, settings.schedule,
      settings.precision);

  const std::size_t before = example::private_bytes();
  weir::Session session(plan);
  if (source.weights) source.weights->load_into(session);
  if (record && !source.weights) record_weights(*record, session);
  progress.start_at(example::resume(session, plan.name(), settings.checkpoint));
  example::train_with_checkpoints(session, settings.checkpoint, [&] { session.run_to_end(); });
  example::Report report{.ms_per_step = progress.ms_per_step(),
                         .batch = shape.rows,
                         .loss = progress.last_loss(),
                         .planned_bytes = session.memory_bytes(),
                         .session_bytes = example::private_bytes_since(before)};
  if (record) {
    record_inputs(*record, corpus, steps);
    (*record)["losses"] = weir::Tensor({std::ssize(losses)}, losses);
  }
  return {std::move(session), std::move(report)};
}

}  // namespace gpt
