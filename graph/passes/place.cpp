#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/partition.hpp>
#include <weir/graph/passes/place.hpp>
#include <weir/graph/passes/rewrite.hpp>

namespace weir::detail {
namespace {

// Feeds, constants and results do not make a stage part of the pipeline.
bool is_part_of_model(const Node& node) {
  if (node.is(op::variable())) return flag(node.attributes, "trainable");
  return node.op->form == Form::kernel && !node.inputs.empty();
}

ChunkOwners without_repeats(ChunkOwners owners) {
  owners.erase(std::ranges::unique(owners).begin(), owners.end());
  return owners;
}

std::string describe_runs(const ChunkOwners& owners, const std::vector<Placement>& devices) {
  std::vector<std::string> names;
  for (const int owner : without_repeats(owners)) names.push_back(to_string(devices[owner]));
  return fmt::format("{}", fmt::join(names, "; "));
}

ChunkOwners needed_owners(const ScheduleRules& rules, int devices, int chunks, const Where& where) {
  if (std::int64_t{devices} * chunks > max_chunks)
    fail_at(where, "{} chunks for each of {} devices are more than the limit of {}", chunks, devices,
            max_chunks);
  try {
    if (rules.owners) return rules.owners(devices, chunks);
  } catch (const Error& error) {
    fail_at(where, "the schedule does not fit: {}", error.what());
  }
  ChunkOwners owners(devices);
  std::iota(owners.begin(), owners.end(), 0);
  return owners;
}

}  // namespace

Placer::Placer(const Graph& graph, const CompileOptions& options, const Lowering& lower, const Where& where)
    : graph_(graph), options_(options), where_(where) {
  find_runs();
  const ScheduleRules& rules = rules_of(options.schedule);
  const bool is_users = rules.micro_batches > 0;
  if (!options.stages.empty()) {
    spread_over(options.stages);
  } else if (rules.owners && (devices_.size() > 1 || is_users)) {
    const auto devices = static_cast<int>(devices_.size());
    const int chunks = std::max(rules.chunks, (static_cast<int>(runs_.size()) + devices - 1) / devices);
    fit_to(needed_owners(rules, devices, chunks, where));
  }
  if (owners_.size() == runs_.size()) return;
  const GraphPtr whole = options.stages.empty() ? nullptr : placed({});
  outline_ = outline_of(whole ? *whole : graph, options.costs, lower);
}

void Placer::find_runs() {
  std::set<std::size_t> stages;
  for (const Node& node : graph_.nodes()) {
    if (is_part_of_model(node)) stages.insert(node.site.stage);
  }
  if (stages.empty()) stages.insert(graph_.header.stages.size() - 1);
  std::map<Placement, int> numbers;
  for (const std::size_t stage : stages) {
    const auto [known, is_new] =
        numbers.try_emplace(graph_.header.stages[stage], static_cast<int>(numbers.size()));
    if (is_new) devices_.push_back(known->first);
    if (owners_.empty() || owners_.back() != known->second) {
      runs_.push_back({.first_chunk = static_cast<int>(owners_.size())});
      owners_.push_back(known->second);
    }
    runs_.back().stages.push_back(stage);
  }
}

void Placer::spread_over(const std::vector<Placement>& stages) {
  if (runs_.size() > 1) {
    fail_at(where_, "the job is already placed on {}, so it cannot be cut over `stages`; drop one of the two",
            describe_runs(owners_, devices_));
  }
  const bool states_layouts =
      std::ranges::any_of(graph_.nodes(), [](const Node& node) { return node.attributes.contains("sbp"); });
  std::set<Placement> seen;
  for (const Placement& stage : stages) {
    expect_placement(stage, where_);
    if (!seen.insert(stage).second) fail_at(where_, "`stages` names {} twice", to_string(stage));
    if (!states_layouts || stage.shape().size() == devices_[0].shape().size()) continue;
    fail_at(where_, "the job's layouts are for {}, and the mesh of the stage {} has another number of axes",
            to_string(devices_[0]), to_string(stage));
  }
  const ScheduleRules& rules = rules_of(options_.schedule);
  const bool needs_no_cut = stages.size() == 1 && rules.micro_batches == 0;
  devices_ = stages;
  if (!needs_no_cut) owners_ = needed_owners(rules, static_cast<int>(stages.size()), rules.chunks, where_);
  runs_[0].chunks = static_cast<int>(owners_.size());
}

void Placer::fit_to(const ChunkOwners& needed) {
  if (without_repeats(needed) != owners_) {
    fail_at(
        where_,
        "the schedule \"{}\" needs the model's chunks on {}, but they are on {}; place them so, or leave the "
        "job unplaced and give the devices as `stages`",
        options_.schedule.name(), describe_runs(needed, devices_), describe_runs(owners_, devices_));
  }
  int chunk = 0;
  for (Run& run : runs_) {
    run.first_chunk = chunk;
    while (chunk < std::ssize(needed) && needed[chunk] == needed[run.first_chunk]) ++chunk;
    run.chunks = chunk - run.first_chunk;
  }
  owners_ = needed;
}

std::optional<Placer::Cutting> Placer::cut(double most_bytes) const {
  Cutting cutting;
  std::vector<int> chunk_of_entry(outline_.entries.size());
  for (const Run& run : runs_) {
    if (!outline_.entries.empty() && !cut_run(run, most_bytes, chunk_of_entry, cutting)) return std::nullopt;
  }
  std::vector<double> times(devices_.size());
  for (std::size_t entry = 0; entry < chunk_of_entry.size(); ++entry)
    times[owners_[chunk_of_entry[entry]]] += outline_.entries[entry].time;
  cutting.time = std::ranges::max(times);
  cutting.graph = placed(chunk_of_entry);
  return cutting;
}

bool Placer::cut_run(const Run& run, double most_bytes, std::vector<int>& chunk_of_entry,
                     Cutting& cutting) const {
  auto own = std::span(outline_.entries);
  if (options_.stages.empty()) {
    own = {std::ranges::lower_bound(own, run.stages.front(), {}, &Outline::Entry::stage),
           std::ranges::upper_bound(own, run.stages.back(), {}, &Outline::Entry::stage)};
  }
  std::vector<Load> row;
  std::vector<double> kept{0};
  std::vector<double> resident{0};
  for (const Outline::Entry& entry : own) {
    row.push_back({entry.time, entry.crossing_time});
    kept.push_back(kept.back() + entry.kept_bytes);
    resident.push_back(resident.back() + entry.resident_bytes);
  }
  // A chunk holds a micro-batch until it has come back from all the later ones.
  const auto bytes_of = [&](std::size_t part, std::size_t begin, std::size_t end) {
    int held = options_.micro_batches;
    if (!rules_of(options_.schedule).finishes_forward_first)
      held = std::min(held, static_cast<int>(owners_.size() - part) - run.first_chunk);
    return resident[end] - resident[begin] + held * (kept[end] - kept[begin]);
  };
  const std::optional<Bounds> bounds =
      partition(row, run.chunks, [&](std::size_t part, std::size_t begin, std::size_t end) {
        return run.chunks == 1 || bytes_of(part, begin, end) <= most_bytes;
      });
  for (int part = 0; bounds && part < run.chunks; ++part) {
    const std::size_t begin = (*bounds)[part];
    const std::size_t end = (*bounds)[part + 1];
    std::ranges::fill(
        std::span(chunk_of_entry).subspan(own.data() - outline_.entries.data() + begin, end - begin),
        run.first_chunk + part);
    if (run.chunks > 1) cutting.bytes = std::max(cutting.bytes, bytes_of(part, begin, end));
  }
  return bounds.has_value();
}

GraphPtr Placer::placed(const std::vector<int>& chunk_of_entry) const {
  // Each old stage becomes one new stage for each chunk of its run.
  const bool is_spread = !options_.stages.empty();
  std::vector<const Run*> run_of(graph_.header.stages.size());
  for (const Run& run : runs_) {
    for (const std::size_t stage : run.stages) run_of[stage] = &run;
  }
  GraphHeader header = graph_.header;
  header.stages.clear();
  header.owners = owners_;
  std::vector<std::size_t> first_stage;
  for (const Run* run : run_of) {
    first_stage.push_back(header.stages.size());
    if (run == nullptr) header.stages.push_back(graph_.header.stages[first_stage.size() - 1]);
    for (int part = 0; run != nullptr && part < run->chunks; ++part) {
      header.chunks[header.stages.size()] = run->first_chunk + part;
      header.stages.push_back(devices_[owners_[run->first_chunk + part]]);
    }
  }
  const std::set<int> filled(chunk_of_entry.begin(), chunk_of_entry.end());
  if (is_spread && !filled.empty() && filled.size() < owners_.size())
    header.notes.push_back(
        fmt::format("the job has kernels for only {} of {} chunks", filled.size(), owners_.size()));

  return Rewriter::run(graph_, std::move(header), [&](Rewriter& to, const Node& node, std::uint32_t index) {
    const std::size_t old = is_spread ? runs_[0].stages[0] : node.site.stage;
    to.graph().site.stage = first_stage[old];
    if (const Run* run = run_of[old]; run != nullptr && !chunk_of_entry.empty()) {
      const int part = chunk_of_entry[outline_.entry_of[index]] - run->first_chunk;
      to.graph().site.stage += std::clamp(part, 0, run->chunks - 1);
    }
    return to.copy(node);
  });
}

}  // namespace weir::detail
