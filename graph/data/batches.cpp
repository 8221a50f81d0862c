#include <algorithm>

#include <weir/graph/data.hpp>
#include <weir/graph/flows.hpp>
#include <weir/graph/graph.hpp>

namespace weir::data {
namespace {

using Samples = std::vector<Sample>;

// Like `pack`, but how many samples it takes for a group depends on their damage and their epochs.
class GroupBody final : public detail::Body {
 public:
  GroupBody(std::size_t size, BatchOptions options) : size_(size), options_(std::move(options)) {}

  detail::Progress fire(const detail::Batch& batch) override {
    detail::Slots<Sample> input(batch.inputs[0]);
    detail::Slots<Samples> output(batch.output);
    detail::Progress done;
    while (batch.allows(done.taken, done.given)) {
      const SamplePosition position = input.front()->position;
      bool gives = position.epoch != epoch_ && holds_group();
      if (!gives) {
        if (position.epoch != epoch_) begin_epoch(position);
        add(input.take(), output.front());
        input.drop();
        ++done.taken;
        gives = held_ == size_;
      }
      if (!gives) {
        ++done.empty_groups;
        continue;
      }
      held_ = 0;
      is_barren_ = false;
      output.advance();
      ++done.given;
    }
    return done;
  }

  bool holds_group() const override { return held_ > 0 && !options_.drop_short; }

 private:
  void begin_epoch(SamplePosition position) {
    // An endless reader would go on for ever.
    if (is_barren_) {
      detail::fail("epoch {} gave no batch: it has {} sound samples, and a batch takes {}", *epoch_, held_,
                   size_);
    }
    epoch_ = position.epoch;
    is_barren_ = position.index == 0;
    held_ = 0;
  }

  void add(Sample sample, std::optional<Samples>& group) {
    if (sample.damage.empty()) {
      if (held_++ == 0) group.emplace();
      group->push_back(std::move(sample));
    } else if (options_.skip_damaged) {
      options_.skip_damaged(sample.damage);
    } else {
      throw FormatError(sample.damage);
    }
  }

  std::size_t size_;
  BatchOptions options_;
  std::size_t held_ = 0;
  std::optional<std::int64_t> epoch_;
  bool is_barren_ = false;  // The epoch was seen from its start, and has given nothing yet.
};

std::string tensor_types_of(const Sample& sample) {
  std::string text;
  for (const auto& [name, tensor] : sample.tensors)
    text += fmt::format("{}\"{}\" {}{}", text.empty() ? "" : ", ", name, to_string(tensor.dtype()),
                        to_string(tensor.shape()));
  return text.empty() ? "no tensors" : text;
}

void expect_alike(const Sample& first, const Sample& other) {
  const auto is_alike = [](const auto& left, const auto& right) {
    return left.first == right.first && left.second.dtype() == right.second.dtype() &&
           left.second.shape() == right.second.shape();
  };
  if (std::ranges::equal(first.tensors, other.tensors, is_alike)) return;
  detail::fail("the samples of a batch must be alike, but {} has {}, and {} has {}; give the decoder a size",
               first.origin, tensor_types_of(first), other.origin, tensor_types_of(other));
}

Tensors stacked(const Samples& samples) {
  if (samples.empty()) detail::fail("a group has no samples");
  for (const Sample& sample : samples) {
    if (!sample.damage.empty()) throw FormatError(sample.damage);
    expect_alike(samples.front(), sample);
  }
  if (samples.front().tensors.empty())
    detail::fail("{} has no tensors; decode its features before the batch", samples.front().origin);
  Tensors feeds;
  for (const auto& [name, first] : samples.front().tensors) {
    Shape shape{std::ssize(samples)};
    for (const std::int64_t size : first.shape()) shape.push_back(size);
    auto end = feeds.try_emplace(name, shape, first.dtype()).first->second.bytes().begin();
    for (const Sample& sample : samples) end = std::ranges::copy(sample.tensors.at(name).bytes(), end).out;
  }
  const Sample& last = samples.back();
  if (!last.reader.empty()) set_position(feeds, last.reader, {last.position.epoch, last.position.index + 1});
  return feeds;
}

}  // namespace

Flow<Samples> group(const Flow<Sample>& samples, int size, const BatchOptions& options, Where where) {
  if (size < 1) detail::fail_at(where, "a batch needs at least one sample, not {}", size);
  // The compiler cannot see how much a slot holds.
  const int depth = std::clamp(128 / size, 2, 16);
  detail::Stage stage("group", detail::StageKind::flatten, {.depth = depth}, where);
  stage.owns_items = true;
  stage.code = detail::code_of<Samples, true>(GroupBody(size, options));
  return Flow<Samples>(detail::add_stage(std::move(stage), {detail::handle_of(samples)}));
}

Flow<Tensors> stack(const Flow<Samples>& groups, Where where) {
  return map("stack", groups, stacked, {.depth = 4}, where);
}

}  // namespace weir::data
