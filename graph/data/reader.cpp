#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>

#include <weir/boxing/balance.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/data/reader.hpp>
#include <weir/graph/flows.hpp>
#include <weir/graph/flows/flow_graph.hpp>
#include <weir/graph/graph.hpp>
#include <weir/kernels/random.hpp>

namespace weir {
namespace detail {
namespace {

bool is_position(data::SamplePosition position) {
  return std::min(position.epoch, position.index) >= 0 &&
         std::max(position.epoch, position.index) < INT64_MAX / 2;
}

class EpochSource {
 public:
  EpochSource(OpenEpoch open, const data::ReadOptions& options)
      : open_(std::make_shared<const OpenEpoch>(std::move(open))),
        options_(options),
        seeds_(options.seed, fmt::format("samples of share {}", options.share.index)),
        position_(options.start) {}

  std::optional<data::Sample> operator()(const Bookmark& loaded) {
    if (!std::exchange(has_started_, true)) resume(loaded);
    while (options_.epochs == data::endless || position_.epoch < options_.epochs) {
      if (!next_) next_ = (*open_)(position_);
      if (std::optional<data::Sample> sample = next_()) {
        sample->seed = std::bit_cast<std::uint64_t>(seeds_.uniform(position_.index, position_.epoch)[0]);
        sample->reader = options_.name;
        sample->position = position_;
        ++position_.index;
        return sample;
      }
      if (position_.index == 0) fail<FormatError>("the files have no samples for epoch {}", position_.epoch);
      position_ = {.epoch = position_.epoch + 1};
      next_ = nullptr;
    }
    return std::nullopt;
  }

 private:
  void resume(const Bookmark& loaded) {
    const auto found = loaded.positions.find(options_.name);
    if (found == loaded.positions.end()) return;
    const Position& numbers = found->second;
    if (numbers.size() != 2 || !is_position({numbers[0], numbers[1]})) {
      fail<FormatError>(
          "the checkpoint's position for \"{}\" is not an epoch and an index; it is another reader's",
          options_.name);
    }
    position_ = {numbers[0], numbers[1]};
  }

  std::shared_ptr<const OpenEpoch> open_;
  data::ReadOptions options_;
  RandomSequence seeds_;
  data::SamplePosition position_;
  NextSample next_;
  bool has_started_ = false;
};

}  // namespace

void check_reading(const data::ReadOptions& options, const Where& where) {
  const auto& [index, count] = options.share;
  if (index < 0 || index >= count) {
    fail_at(where, "\"{}\": there is no share {} of {}; they count from 0", options.name, index, count);
  }
  if (options.epochs < 0 && options.epochs != data::endless)
    fail_at(where, "\"{}\": epochs must be 0 or more, or data::endless, not {}", options.name,
            options.epochs);
  if (!is_position(options.start))
    fail_at(where, "\"{}\": the epoch and the index to start at cannot be negative, or past 2^62",
            options.name);
}

Flow<data::Sample> add_reader(Job& job, OpenEpoch open, const data::ReadOptions& options,
                              const StageOptions& stage, const Where& where) {
  // Positions are kept by name, so a second reader needs its own, as its stage does.
  data::ReadOptions own = options;
  const auto is_taken = [&](const FlowGraph::Node& node) { return node.stage->name == own.name; };
  for (int number = 2; std::ranges::any_of(detail::flows_of(job)->nodes(), is_taken); ++number)
    own.name = fmt::format("{}.{}", options.name, number);
  return job.source(own.name, EpochSource(std::move(open), own), stage, where);
}

Flow<data::Sample> add_indexed_reader(Job& job, std::int64_t count,
                                      std::function<data::Sample(std::int64_t)> load,
                                      const data::ReadOptions& options, const StageOptions& stage,
                                      const Where& where) {
  check_reading(options, where);
  if (count == 0) fail_at(where, "\"{}\" has no samples to read", options.name);
  if (count < options.share.count)
    fail_at(where, "\"{}\" has {} samples, too few for {} shares", options.name, count, options.share.count);
  const auto shared_load = std::make_shared<const decltype(load)>(std::move(load));
  const auto open = [count, options, shared_load](data::SamplePosition start) -> NextSample {
    return [shared_load, order = share_of(count, options, start.epoch), next = start.index]() mutable {
      return next < std::ssize(order) ? std::optional((*shared_load)(order[next++])) : std::nullopt;
    };
  };
  return add_reader(job, open, options, stage, where);
}

std::vector<std::int64_t> share_of(std::int64_t count, const data::ReadOptions& options, std::int64_t epoch) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  // Unlike std::shuffle, this gives one order with every standard library.
  const RandomSequence random(options.seed, "order");
  for (std::int64_t last = count - 1; options.shuffle && last > 0; --last)
    std::swap(order[last], order[pick(random.uniform(last, epoch)[0], last + 1)]);
  const Interval share = balanced_piece(count, options.share.count, options.share.index);
  order.resize(share.first + share.size);
  order.erase(order.begin(), order.begin() + share.first);
  return order;
}

void noting_damage(data::Sample& sample, const std::function<void(data::Sample&)>& function) {
  try {
    function(sample);
  } catch (const FormatError& error) {
    const std::string_view cause = error.what();
    const bool names_origin = cause.starts_with(sample.origin + ": ");
    sample.damage =
        printable(names_origin ? std::string(cause) : fmt::format("{}: {}", sample.origin, cause));
  }
}

}  // namespace detail

Flow<data::Sample> data::transform(const std::string& name, const Flow<Sample>& samples,
                                   std::function<void(Sample&)> function, const StageOptions& stage,
                                   Where where) {
  if (!function) detail::fail_at(where, "\"{}\" needs a function", name);
  const auto apply = [change = std::move(function)](Sample&& sample) {
    if (sample.damage.empty()) detail::noting_damage(sample, change);
    return std::move(sample);
  };
  return map(name, samples, apply, stage, where);
}

}  // namespace weir
