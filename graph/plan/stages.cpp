#include <algorithm>
#include <numeric>

#include <weir/graph/plan/lowering.hpp>
#include <weir/graph/plan/proof.hpp>

namespace weir::detail {
namespace {

using Nodes = std::vector<FlowGraph::Node>;

// A user's function runs whether or not its result is used. The library's own stages run only for those.
std::vector<bool> used_stages(const Nodes& nodes) {
  std::vector<bool> used(nodes.size());
  std::vector<std::uint32_t> open;
  for (std::uint32_t index = 0; index < nodes.size(); ++index) {
    const Stage& stage = *nodes[index].stage;
    if (stage.kind == StageKind::feedback && nodes[index].inputs.empty()) {
      fail_at(stage.where, "the loop \"{}\" was never closed; call close with the flow that goes round",
              stage.name);
    }
    const bool is_own = stage.kind == StageKind::primitive || stage.kind == StageKind::flatten ||
                        stage.kind == StageKind::feedback;
    if (!is_own) open.push_back(index);
  }
  while (!open.empty()) {
    const std::uint32_t index = open.back();
    open.pop_back();
    if (used[index]) continue;
    used[index] = true;
    open.insert(open.end(), nodes[index].inputs.begin(), nodes[index].inputs.end());
  }
  return used;
}

void check_ownership(const Nodes& nodes, const std::vector<bool>& used) {
  std::vector<int> readers(nodes.size());
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::uint32_t input : nodes[index].inputs) readers[input] += used[index] ? 1 : 0;
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const Stage& stage = *nodes[index].stage;
    for (const std::uint32_t input : nodes[index].inputs) {
      const Stage& from = *nodes[input].stage;
      if (!used[index] || !stage.owns_items || readers[input] == 1 || from.code.gives->is_copyable) continue;
      fail_at(
          stage.where,
          R"("{}" takes the items of "{}" for itself, but they cannot be copied, and {} stages read them; )"
          "take them by const reference, or put them in a std::shared_ptr",
          stage.name, from.name, readers[input]);
    }
  }
}

proto::Stage::Rate encode_rate(const PortRate& rate) {
  proto::Stage::Rate message;
  message.set_tokens(rate.tokens);
  message.set_phases(rate.phases);
  return message;
}

proto::Stage encode_stage(const Stage& stage) {
  proto::Stage message;
  message.set_name(stage.name);
  message.set_kind(static_cast<proto::Stage::Kind>(stage.kind));
  message.set_where(to_string(stage.where));
  *message.mutable_take() = encode_rate(stage.take);
  *message.mutable_give() = encode_rate(stage.give);
  message.set_replicas(stage.options.replicas);
  message.set_blocking(stage.options.blocking);
  if (stage.options.placement) *message.mutable_device() = encode(stage.options.placement->devices().front());
  if (stage.code.gives == nullptr) return message;
  message.set_slot_bytes(static_cast<std::int64_t>(stage.code.gives->slot_bytes));
  message.set_items_hold_resources(stage.code.gives->holds_resources);
  message.set_depth(stage.options.depth);
  message.set_depth_is_pinned(stage.options.depth > 0);
  message.set_initial_tokens(stage.initial_tokens);
  return message;
}

// What a register needs before any other is considered: room for its initial tokens, and for one end to
// fire whenever the other cannot.
std::vector<std::int64_t> floors_of(const proto::Plan& plan) {
  std::vector<std::int64_t> floors;
  for (const proto::Stage& stage : plan.stages())
    floors.push_back(std::max(stage.give().tokens(), stage.initial_tokens()));
  for (const proto::Stage& stage : plan.stages()) {
    for (const int input : stage.inputs()) {
      const std::int64_t gives = plan.stages(input).give().tokens();
      const std::int64_t takes = stage.take().tokens();
      floors[input] = std::max(floors[input], gives + takes - std::gcd(gives, takes));
    }
  }
  return floors;
}

// Slots that are only there for speed. Many let a cheap stage fire many times for one wake-up. But what an
// item holds beyond its slot is unknown, and may be large, so such items get few, unless a stage was
// measured to have bursts.
std::vector<std::int64_t> spare_slots(const proto::Plan& plan) {
  constexpr std::int64_t spare_bytes = std::int64_t{32} * 1024;
  constexpr std::int64_t slots_for_resources = 16;
  const auto in_flight = [](const proto::Stage& stage, const proto::Stage::Rate& rate) {
    return rate.tokens() * std::max<std::int64_t>(std::int64_t{2} * stage.replicas(), stage.burst());
  };
  std::vector<std::int64_t> spare;
  for (const proto::Stage& stage : plan.stages()) {
    const std::int64_t by_size = spare_bytes / std::max<std::int64_t>(stage.slot_bytes(), 1);
    spare.push_back(std::max(std::min(by_size, stage.items_hold_resources() ? slots_for_resources : by_size),
                             in_flight(stage, stage.give())));
    if (stage.kind() == proto::Stage::BEGIN_STEP) spare.back() = plan.window() - 1;
  }
  for (const proto::Stage& stage : plan.stages()) {
    if (stage.kind() == proto::Stage::END_STEP) continue;
    for (const int input : stage.inputs())
      spare[input] = std::max(spare[input], in_flight(stage, stage.take()));
  }
  return spare;
}

}  // namespace

std::vector<std::shared_ptr<const Stage>> add_stages(proto::Plan& plan, const FlowGraph& graph) {
  const Nodes& nodes = graph.nodes();
  const std::vector<bool> used = used_stages(nodes);
  check_ownership(nodes, used);
  std::vector<std::shared_ptr<const Stage>> stages;
  std::vector<int> numbers;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    numbers.push_back(static_cast<int>(stages.size()));
    if (used[index]) stages.push_back(nodes[index].stage);
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (!used[index]) continue;
    proto::Stage& message = *plan.add_stages() = encode_stage(*nodes[index].stage);
    message.set_range(nodes[index].range);
    for (const std::uint32_t input : nodes[index].inputs) message.add_inputs(numbers[input]);
  }
  return stages;
}

bool size_stages(proto::Plan& plan, Slack slack) {
  const std::vector<std::int64_t> floors = floors_of(plan);
  for (int index = 0; index < plan.stages_size(); ++index) {
    proto::Stage& stage = *plan.mutable_stages(index);
    if (!stage.depth_is_pinned()) stage.set_depth(floors[index]);
    const std::int64_t own = std::max(stage.give().tokens(), stage.initial_tokens());
    if (stage.depth() >= own) continue;
    fail<CompileError>(
        "{}: the plan would deadlock: \"{}\" needs room for {} items at once, but its depth is pinned at {}: "
        "pin {} or more, or leave it to the compiler",
        stage.where(), stage.name(), own, stage.depth(), floors[index]);
  }

  const auto [game, is_least] = least_depths(net_of_stages(plan), slack.is_none());
  const std::vector<std::int64_t> spare = spare_slots(plan);
  for (int index = 0; index < plan.stages_size(); ++index) {
    proto::Stage& stage = *plan.mutable_stages(index);
    const std::int64_t least = game.register_depths()[index];
    if (least > max_rate) {
      fail<CompileError>("{}: \"{}\" would need {} slots, more than the limit of 2^30", stage.where(),
                         stage.name(), least);
    }
    if (!stage.depth_is_pinned())
      stage.set_depth(slack.between(least, std::min(least + spare[index], most_slots_for_speed)));
    if (stage.slot_bytes() == 0) stage.set_depth(1);
  }
  return is_least;
}

}  // namespace weir::detail
