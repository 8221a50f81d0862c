#include "gpt/sampler.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>
#include <limits>

#include "gpt/decoder.hpp"
#include "support/utf8.hpp"

namespace gpt {
namespace {

// Shows a text that grows. A token may end inside a character, which then waits for the next.
class Teletype {
 public:
  void add(std::string_view bytes) {
    text_ += bytes;
    show_until(example::complete_size(text_));
  }

  std::string finish() {
    show_until(text_.size());
    fmt::print("\n\n");
    return std::move(text_);
  }

 private:
  void show_until(std::size_t end) {
    if (end <= shown_) return;
    fmt::print("{}", example::printable(std::string_view(text_).substr(shown_, end - shown_)));
    std::fflush(stdout);
    shown_ = end;
  }

  std::string text_;
  std::size_t shown_ = 0;
};

// The tokens of it that the model has positions for. Without any, the model begins a document or a line.
Tokens prompt_for(const Settings& settings, const Source& source) {
  if (settings.prompt.empty() && source.end_of_text) return {*source.end_of_text};
  const Tokens all = source.tokenizer.encode(settings.prompt.empty() ? "\n" : settings.prompt);
  return {all.end() - std::min(std::ssize(all), source.model.architecture.positions), all.end()};
}

void copy_weights(weir::Session& from, weir::Session& to) {
  const std::vector<std::string> known = from.variables();
  for (const std::string& name : to.variables()) {
    if (std::ranges::binary_search(known, name)) to.set(name, from.get(name));
  }
}

}  // namespace

Sampler::Sampler(const Settings& settings, const Source& source)
    : settings_(settings), source_(source), prompt_(prompt_for(settings, source)), plan_(compile()) {}

weir::Plan Sampler::compile() const {
  Model model = source_.model;
  model.cluster.replicas = 1;
  weir::CompileOptions options{.stages = model.cluster.placements(), .buffers = weir::Buffers::smallest};
  options.precision = settings_.arithmetic();
  return weir::compile(decoding_job(model, length()), options);
}

example::Report Sampler::run(weir::Session* trained, weir::Tensors* record) const {
  if (settings_.show_plan && !trained) std::cout << plan_ << '\n' << std::flush;
  const std::size_t before = example::private_bytes();
  weir::Session session(plan_);
  if (trained) {
    copy_weights(*trained, session);
    fmt::print("\n");
  } else {
    source_.weights->load_into(session);
  }

  Decoder decoder(session, source_.model, length());
  weir::Tensor last_logits;
  std::vector<float> all_logits;
  const auto take = [&](const weir::Tensor& logits) {
    last_logits = logits.rows(logits.shape()[0] - 1, 1);
    if (record) all_logits.insert(all_logits.end(), logits.data<float>().begin(), logits.data<float>().end());
  };
  Teletype teletype;
  teletype.add(settings_.prompt);
  decoder.append(prompt_, take);

  std::mt19937_64 random(settings_.seed);
  Tokens sample;
  std::vector<double> times_ms;
  while (std::ssize(sample) < settings_.tokens) {
    const auto start = std::chrono::steady_clock::now();
    sample.push_back(draw_token(last_logits.data<float>(), settings_.temperature, random));
    decoder.append(std::span(sample).last(1), take);
    times_ms.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    if (sample.back() == source_.end_of_text) break;
    teletype.add(source_.tokenizer.spelling(sample.back()));
  }

  if (record) {
    const weir::Shape shape{std::ssize(prompt_) + std::ssize(sample), source_.model.architecture.vocabulary};
    (*record)["prompt"] = weir::Tensor({std::ssize(prompt_)}, prompt_);
    (*record)["sample"] = weir::Tensor({std::ssize(sample)}, sample);
    (*record)["logits"] = weir::Tensor(shape, std::move(all_logits));
  }
  std::ranges::sort(times_ms);
  return {.ms_per_step = times_ms[times_ms.size() / 2],
          .batch = 1,
          .loss = std::numeric_limits<double>::quiet_NaN(),
          .planned_bytes = session.memory_bytes(),
          .session_bytes = example::private_bytes_since(before),
          .sample = teletype.finish()};
}

}  // namespace gpt
