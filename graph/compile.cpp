#include <numeric>

#include <weir/graph/compile.hpp>
#include <weir/graph/passes/images.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/place.hpp>
#include <weir/graph/passes/recompute.hpp>
#include <weir/graph/plan/costs.hpp>
#include <weir/graph/plan/feeds.hpp>
#include <weir/graph/plan/footprint.hpp>
#include <weir/graph/plan/lowering.hpp>
#include <weir/graph/plan/print.hpp>

namespace weir {
namespace detail {
namespace {

// Recomputing a whole stage adds a forward pass to a step that costs about three.
constexpr double slowdown_by_recomputing = 4.0 / 3;

class Compiler {
 public:
  Compiler(const Job& job, const CompileOptions& options, const Where& where)
      : job_(job), options_(options), where_(where) {}

  Plan run() {
    const GraphPtr graph = checked("infer", infer(detail::graph_of(job_)));
    const Placer placer(*graph, options_, silent_lowering(), where_);
    std::vector cuts{placer.cut().value()};
    if (const std::optional<Plan> plan = attempt(*checked("place", cuts[0].graph))) return *plan;

    constexpr double next_share = 0.95;
    const double slowest_before_recomputing = slowdown_by_recomputing * cuts[0].time;
    while (cuts.back().bytes > 0) {
      const std::optional<Placer::Cutting> leaner = placer.cut(next_share * cuts.back().bytes);
      if (!leaner) break;
      leaner->graph->note("to stay within the memory budget, the stages are less even than they could be");
      cuts.push_back(*leaner);
      if (leaner->time > slowest_before_recomputing) continue;
      if (const std::optional<Plan> plan = attempt(*checked("place", leaner->graph))) return *plan;
    }
    for (const Placer::Cutting& cut : cuts) {
      std::optional<Plan> plan;
      if (cut.time > slowest_before_recomputing) plan = attempt(*cut.graph);
      if (!plan) plan = attempt_recomputing(*cut.graph);
      if (plan) return *plan;
    }
    refuse(nearest_.value());
  }

 private:
  Lowering silent_lowering() {
    return [this](const Graph& graph) {
      is_silent_ = true;
      GraphPtr lowered = to_kernels(*to_pieces(graph), /*shares_conversions=*/true);
      is_silent_ = false;
      return lowered;
    };
  }

  GraphPtr checked(std::string_view name, GraphPtr graph) const {
    finish_pass(name, *graph);
    return graph;
  }

  GraphPtr to_pieces(const Graph& placed) const {
    GraphPtr graph;
    if (detail::rules_of(options_.schedule).is_stale) graph = checked("stale-weights", stale_weights(placed));
    const bool is_mixed = options_.precision != Precision::f32;
    const DType half = options_.precision == Precision::f16 ? DType::f16 : DType::bf16;
    if (is_mixed) graph = checked("precision", mix_precision(graph ? *graph : placed, half));
    graph = checked("differentiate", differentiate(graph ? *graph : placed));
    if (graph->header.regions > 0) graph = checked("recompute", recompute(*graph));
    graph = checked("micro-batch", micro_batch(*graph, options_.micro_batches));
    return is_mixed ? checked("widen-sums", widen_sums(*graph)) : graph;
  }

  GraphPtr to_kernels(const Graph& whole, bool shares_conversions) const {
    GraphPtr graph = checked("shard", shard(whole, {options_.zero, shares_conversions}));
    graph = checked("detach-shapes", detach_shapes(*graph));
    graph = checked("channels-last", keep_channels_last(graph));
    graph = checked("fuse-images", fuse_images(fold_into_convolutions(graph)));
    graph = checked("fuse", fuse(*graph));
    // A packed weight is a second copy, which would double the memory of a job that does not train.
    const auto is_update = [](const Node& node) { return node.site.role == Role::update; };
    if (options_.buffers == Buffers::fastest || std::ranges::any_of(graph->nodes(), is_update)) {
      graph = checked("pack-filters", pack_filters(graph));
      graph = checked("pack-weights", pack_weights(*graph));
    }
    graph = checked("place-copies", place_copies(*graph));
    return graph;
  }

  Plan to_plan(const Graph& whole, bool shares_conversions) const {
    const GraphPtr graph = to_kernels(whole, shares_conversions);
    auto callables = std::make_shared<Callables>();
    proto::Plan plan;
    *plan.mutable_feeds() = describe_feeds(whole);
    const TaskChunks pipeline = cut_into_tasks(*graph, options_, plan, *callables);
    callables->stages = add_stages(plan, *detail::flows_of(job_));
    apply_costs(plan, options_.costs);
    finish_pass("cut", plan);
    try {
      schedule(plan, detail::rules_of(options_.schedule), pipeline);
    } catch (const Error& error) {
      fail_at(where_, "the schedule does not fit: {}", error.what());
    }
    finish_pass("schedule", plan);
    return make_plan(std::make_shared<const proto::Plan>(fit_budget(std::move(plan))), std::move(callables));
  }

  // A plan within the budgets, if this graph has one.
  std::optional<Plan> attempt(const Graph& placed) {
    const GraphPtr graph = to_pieces(placed);
    const auto is_mesh = [](const Placement& placement) { return placement.size() > 1; };
    for (const bool shares_conversions : {true, false}) {
      Plan plan = to_plan(*graph, shares_conversions);
      if (fits(detail::proto_of(plan))) return plan;
      if (!nearest_ || excess(detail::proto_of(plan)) < excess(detail::proto_of(*nearest_)))
        nearest_ = std::move(plan);
      if (std::ranges::none_of(graph->header.stages, is_mesh)) break;
      graph->note("to stay within the memory budget, each reader of a value converts it for itself");
    }
    return std::nullopt;
  }

  // Bisects for the fewest regions that will do.
  std::optional<Plan> attempt_recomputing(const Graph& placed) {
    const RegionChoice regions(placed, outline_of(placed, options_.costs, silent_lowering()),
                               options_.micro_batches);
    std::size_t enough = regions.size();
    std::optional<Plan> best = enough == 0 ? attempt(placed) : attempt(*regions.mark(enough));
    for (std::size_t least = 1; best && least < enough;) {
      const std::size_t count = std::midpoint(least, enough);
      if (std::optional<Plan> plan = attempt(*regions.mark(count))) {
        best = std::move(plan);
        enough = count;
      } else {
        least = count + 1;
      }
    }
    return best;
  }

  static std::pair<Device, std::int64_t> fullest_device(const proto::Plan& plan) {
    const std::map<Device, std::int64_t> all = memory_by_device(plan);
    if (all.empty()) return {};
    return *std::ranges::max_element(all, {}, [](const auto& entry) { return entry.second; });
  }

  static double share_of(std::int64_t bytes, std::size_t budget) {
    return budget == 0 ? 0 : static_cast<double>(bytes) / static_cast<double>(budget);
  }

  // The larger of the plan's shares of the two budgets.
  double excess(const proto::Plan& plan) const {
    return std::max(share_of(memory_bytes(plan), options_.memory_budget),
                    share_of(fullest_device(plan).second, options_.device_memory_budget));
  }

  bool has_budget() const { return options_.memory_budget > 0 || options_.device_memory_budget > 0; }
  bool fits(const proto::Plan& plan) const { return !has_budget() || excess(plan) <= 1; }

  [[noreturn]] void refuse(const Plan& plan) const {
    const bool in_all = share_of(memory_bytes(detail::proto_of(plan)), options_.memory_budget) > 1;
    const auto [device, device_bytes] = fullest_device(detail::proto_of(plan));
    const std::int64_t bytes = in_all ? memory_bytes(detail::proto_of(plan)) : device_bytes;
    const std::size_t budget = in_all ? options_.memory_budget : options_.device_memory_budget;
    fail_at(where_,
            "even with the smallest registers the plan needs {} ({} bytes){}, but the memory budget is {}. "
            "The largest buffers are:{}",
            describe_bytes(bytes), bytes, in_all ? "" : " on " + to_string(device),
            describe_bytes(static_cast<std::int64_t>(budget)), largest_buffers({&detail::proto_of(plan)}));
  }

  // Halves the slots that are only there for speed, until the plan fits or there are none.
  proto::Plan fit_budget(proto::Plan scheduled) const {
    Slack slack{.share = options_.buffers == Buffers::fastest ? 1.0 : 0.0};
    if (!has_budget()) return finish(std::move(scheduled), slack);
    for (;; slack.share = slack.share * most_slots_for_speed > 1 ? slack.share / 2 : 0) {
      proto::Plan plan = finish(scheduled, slack);
      if (!fits(plan) && !slack.is_none()) continue;
      if (options_.buffers == Buffers::fastest && slack.share < 1)
        plan.add_notes("to stay within the memory budget, registers are shallower than is fastest");
      return plan;
    }
  }

  proto::Plan finish(proto::Plan plan, Slack slack) const {
    const bool registers_are_least = size_registers(plan, slack);
    const bool stages_are_least = size_stages(plan, slack);
    if (slack.is_none() && !(registers_are_least && stages_are_least)) {
      plan.add_notes(
          "there were too many ways to size the registers to try them all, so a smaller plan may exist");
    }
    finish_pass("size", plan);
    prove(plan);
    finish_pass("prove", plan);
    lay_out_memory(plan);
    finish_pass("lay-out-memory", plan);
    return plan;
  }

  template <class Result>
  void finish_pass(std::string_view name, const Result& result) const {
    try {
      verify(result);
    } catch (const Error& error) {
      fail<CompileError>("the pass \"{}\" went wrong, which is a fault in weir: {}", name, error.what());
    }
    if (options_.after_pass && !is_silent_) options_.after_pass(name, to_string(result));
  }

  const Job& job_;
  const CompileOptions& options_;
  Where where_;
  bool is_silent_ = false;       // While passes run only to weigh the program.
  std::optional<Plan> nearest_;  // Of the plans that broke a budget.
};

}  // namespace
}  // namespace detail

Plan compile(const Job& job, const CompileOptions& options, Where where) {
  if (options.micro_batches < 1)
    detail::fail_at(where, "micro_batches must be at least 1, not {}", options.micro_batches);
  if (options.threads < 0 || options.threads > detail::max_threads) {
    detail::fail_at(where, "threads must be from 0 to {}, not {}", detail::max_threads, options.threads);
  }
  if (options.zero < 0 || options.zero > 3)
    detail::fail_at(where, "zero must be from 0 to 3, not {}", options.zero);
  const CollectiveOptions& collectives = options.collectives;
  if (collectives.bucket_count < 1)
    detail::fail_at(where, "bucket_count must be at least 1, not {}", collectives.bucket_count);
  if (collectives.streams < 0 || collectives.streams > detail::max_collective_streams) {
    detail::fail_at(where, "the streams for collectives must be from 0 to {}, not {}",
                    detail::max_collective_streams, collectives.streams);
  }
  detail::check_costs(options.costs);
  return detail::Compiler(job, options, where).run();
}

}  // namespace weir
