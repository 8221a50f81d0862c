#include "gpt/settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace gpt {
namespace {

template <class T>
void fill_in(T& setting, const std::type_identity_t<T>& unset, const std::type_identity_t<T>& usual) {
  if (setting == unset) setting = usual;
}

}  // namespace

void Settings::add_to(example::CommandLine& line) {
  constexpr std::int64_t many = 1'000'000'000;
  constexpr std::int64_t largest = Architecture::largest;
  line.text("data", "FILE", data, "the text to train on, gzipped or not (default: the King James text)");
  line.flag("synthetic", synthetic, "train on one random batch of the same shape, and write no sample");
  line.text("weights", "FOLDER", weights,
            "start from GPT-2 in Hugging Face's files; train only if --data, --steps, --epochs or "
            "--synthetic is given");

  line.number("layers", layers, 1, Architecture::most_layers, "blocks (default: 4)");
  line.number("width", width, 1, largest / 4, "features of a token (default: 256)");
  line.number("heads", heads, 1, largest, "of attention (default: 4)");
  line.number("context", context, 1, largest, "tokens in a row of a batch (default: 128)");

  line.number("batch", batch, 1, largest, "rows of a batch (default: 16, or 4 with --weights)");
  line.number("steps", steps, 1, many, "to train for (default: 300)");
  line.number("epochs", epochs, 1, 1'000'000, "train on so many times the text's tokens instead");
  line.real("rate", rate, 0, 1000, "AdamW's learning rate (default: 0.001, or 0.00005 with --weights)");
  line.number("warm-up", warm_up, 1, many,
              "raise the rate over so many steps, and then lower it along a cosine");
  line.real("dropout", dropout, 0, 0.99,
            "of the embeddings and of what each layer adds to them (default: 0)");
  line.number("seed", seed, 0, std::numeric_limits<std::int64_t>::max(),
              "for the weights, the batches and the sample (default: 0)");

  line.text("device", "KIND", device, "cpu (default) or cuda", {"cpu", "cuda"});
  line.number("stages", stages, 1, 256, "of the pipeline (default: 2, or 1 with either of the next two)");
  line.number("replicas", replicas, 1, 256, "devices that share each stage's rows (default: 1)");
  line.number("tensor-parallel", tensor_parallel, 1, 256,
              "devices that share each replica's heads and MLP widths (default: 1)");
  line.number("micro-batches", micro_batches, 1, 4096,
              "pieces of each batch (default: 8, or 1 on one stage)");
  const std::vector<std::string> schedules = weir::Schedule::names();
  line.text("schedule", "NAME", schedule,
            fmt::format("{} (default: zb-v, or 1f1b on one stage)", fmt::join(schedules, ", ")).c_str(),
            schedules);
  line.text("precision", "TYPE", precision, "f32 (default), bf16 or f16", {"f32", "bf16", "f16"});
  line.number("zero", zero, 0, 3, "the ZeRO stage, which shares out the replicas' state (default: 0)");
  line.flag("recompute", recompute, "keep only each block's input for the backward pass");

  line.text("prompt", "TEXT", prompt, "what the sample continues");
  line.number("tokens", tokens, 0, many, "in the sample (default: 300, or 40 with --weights)");
  line.real("temperature", temperature, 0, 1000,
            "of the sample; 0 takes the likeliest token (default: 0.8, or 0 with --weights)");

  line.text("record", "FILE", record,
            "write the run's tensors as safetensors, to compare it with another program");
  example::add_flags(line, checkpoint);
  line.flag("plan", show_plan, "print the plan first");
  line.flag("json", json, "end with the results as one JSON object");
}

void Settings::complete() {
  if (synthetic && !data.empty()) throw example::UsageError("give --synthetic or --data, not both");
  if (is_pretrained() && layers + width + heads > 0)
    throw example::UsageError(
        "with --weights, the folder's config.json gives the layers, the width and the heads");
  if (!trains() && tokens == 0)
    throw example::UsageError("with --tokens 0 and no training there is nothing to do");
  if (!trains() && !checkpoint.folder.empty())
    throw example::UsageError("--checkpoint is for training; with --weights, give --steps or --epochs too");
  const Architecture usual;
  fill_in(layers, 0, usual.layers);
  fill_in(width, 0, usual.width);
  fill_in(heads, 0, usual.heads);
  if (width % heads != 0)
    throw example::UsageError(
        fmt::format("--width must be a multiple of the {} heads, not {}", heads, width));

  fill_in(stages, 0, replicas * tensor_parallel == 1 ? 2 : 1);
  fill_in(schedule, "", stages == 1 ? "1f1b" : "zb-v");
  fill_in(batch, 0, is_pretrained() ? 4 : 16);
  fill_in(micro_batches, 0, stages == 1 ? 1 : std::clamp<std::int64_t>(batch / replicas, 1, 8));
  fill_in(rate, -1, is_pretrained() ? 5e-5 : 1e-3);
  fill_in(temperature, -1, is_pretrained() ? 0 : 0.8);
  if (synthetic) fill_in(tokens, -1, 0);
  fill_in(tokens, -1, is_pretrained() ? 40 : 300);
}

Architecture Settings::architecture() const {
  return {.positions = context > 0 ? context : Architecture().positions,
          .layers = layers,
          .width = width,
          .heads = heads,
          .mlp_width = 4 * width};
}

}  // namespace gpt
