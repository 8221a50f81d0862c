// Trains a byte-level transformer as a pipeline, or loads GPT-2, and writes a sample.
#include <optional>

#include "gpt/json_files.hpp"
#include "gpt/sampler.hpp"
#include "gpt/settings.hpp"
#include "gpt/source.hpp"
#include "gpt/trainer.hpp"

namespace gpt {
namespace {

Source source_for(const Settings& settings) {
  Source source;
  source.model = {.architecture = settings.architecture(),
                  .cluster = {.stages = settings.stages,
                              .replicas = settings.replicas,
                              .tensor_parallel = settings.tensor_parallel,
                              .on_gpus = settings.device == "cuda"},
                  .draws_weights = !settings.is_pretrained(),
                  .recomputes = settings.recompute,
                  .dropout = settings.dropout};
  if (!settings.is_pretrained()) return source;
  const Config config = read_config(settings.weights);
  source.model.architecture = config.architecture;
  source.end_of_text = config.end_of_text;
  source.weights.emplace(settings.weights, config.architecture);
  source.tokenizer = read_tokenizer(settings.weights, config.architecture);
  return source;
}

void run(const Settings& settings) {
  const Source source = source_for(settings);
  weir::Tensors recorded;
  weir::Tensors* record = settings.record.empty() ? nullptr : &recorded;
  std::optional<Sampler> sampler;
  if (settings.tokens > 0) sampler.emplace(settings, source);

  example::Report report;
  if (settings.trains()) {
    Trained trained = train(settings, source, record);
    report = trained.report;
    if (sampler) report.sample = sampler->run(&trained.session, record).sample;
  } else {
    report = sampler->run(nullptr, record);
  }
  if (record != nullptr && weir::this_process().rank == 0) weir::write_safetensors(settings.record, *record);
  print(report, settings.json);
}

}  // namespace
}  // namespace gpt

int main(int argc, char** argv) {
  gpt::Settings settings;
  example::CommandLine line(
      "weir-gpt", "Trains a byte-level transformer as a pipeline, or loads GPT-2, and writes a sample.");
  settings.add_to(line);
  return line.run(argc, argv, [&] {
    settings.complete();
    gpt::run(settings);
  });
}
