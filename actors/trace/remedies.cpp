#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <string_view>
#include <utility>

#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/remedies.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/graph/plan/limits.hpp>

namespace weir::detail::trace {
namespace {

// Doubles from `first` up to `last`, and takes the least that gives nearly all that `last` does.
std::optional<Advice> least_enough(std::uint64_t first, std::uint64_t last,
                                   const std::function<std::optional<Advice>(int)>& attempt) {
  std::optional<Advice> best = attempt(static_cast<int>(last));
  for (std::uint64_t count = first; count < last && gains(best, worth_saying); count *= 2) {
    if (std::optional<Advice> advice = attempt(static_cast<int>(count));
        gains(advice, 1 + 0.9 * (best->prediction.speedup - 1)))
      return advice;
  }
  return best;
}

}  // namespace

std::string names_of(const Header& header, const std::vector<int>& nodes) {
  std::vector<std::string> names;
  names.reserve(nodes.size());
  for (const int node : nodes) names.push_back(fmt::format("\"{}\"", header.nodes(node).name()));
  return describe_list(std::move(names));
}

std::optional<Advice> Remedies::tried(WhatIf change, std::string text) const {
  const std::optional<Prediction> prediction = predictor_.predict(change);
  if (!prediction) return std::nullopt;
  return Advice{std::move(text), std::move(change), *prediction};
}

std::optional<Advice> Remedies::speed_up(const std::vector<int>& nodes) const {
  WhatIf change;
  for (const int node : nodes) change.speedups[header_.nodes(node).name()] = 2;
  return tried(
      change,
      host_of(header_, header_.nodes(nodes.front())).kind() == Host::PROGRAM
          ? fmt::format("Halve the program's own time before its calls of {}, or move that work into a stage",
                        names_of(header_, nodes))
          : fmt::format("Make {} twice as fast", names_of(header_, nodes)));
}

// In the pool, replicas beyond the cores gain nothing. A blocking stage is taken to wait, and need no core.
std::optional<Advice> Remedies::replicate(const std::vector<int>& nodes) const {
  std::uint64_t now = 1;
  std::uint64_t most = max_replicas;
  for (const int number : nodes) {
    const Node& node = header_.nodes(number);
    if (node.kind() != Node::FUNCTION || !is_first_named(number)) return std::nullopt;
    now = std::max<std::uint64_t>(now, node.replicas());
    most = std::min<std::uint64_t>(most, host_of(header_, header_.nodes(number)).kind() == Host::POOL
                                             ? header_.cores()
                                             : 8 * node.replicas());
  }
  if (most <= now) return std::nullopt;
  return least_enough(2 * now, most, [&](int replicas) {
    WhatIf change;
    for (const int node : nodes) change.replicas[header_.nodes(node).name()] = replicas;
    return tried(change, fmt::format("Give {} {} replicas{} calls do not depend on each other",
                                     names_of(header_, nodes), replicas,
                                     nodes.size() > 1 ? " each, if their" : ", if its"));
  });
}

bool Remedies::is_first_named(int node) const {
  return std::ranges::find(header_.nodes(), header_.nodes(node).name(), &Node::name) -
             header_.nodes().begin() ==
         node;
}

// A burst may need room on both of its sides, so the candidates are also tried together. Hand-overs
// get rarer only if every register that fills up has room, on the critical path or not.
std::optional<Advice> Remedies::deepen(bool for_handovers) const {
  std::vector<std::uint64_t> waits = analysis_.critical_room_waits;
  for (std::size_t number = 0; const Register& reg : header_.registers())
    waits[number++] *= reg.kind() == Register::ITEMS || reg.kind() == Register::TENSORS ? 1 : 0;
  const std::vector<int> candidates = largest(waits);
  std::vector<int> best;
  double best_saving = 0;
  const auto consider = [&](const std::vector<int>& registers) {
    const double saved = saving(with_depth(registers, deepest_for(registers)));
    if (saved <= best_saving * (registers.size() > 1 ? 1.25 : 1)) return;
    best = registers;
    best_saving = saved;
  };
  for (const int reg : candidates) consider({reg});
  if (candidates.size() > 1) consider(candidates);
  if (const std::vector<int> full = shallow_and_filled(); for_handovers && !full.empty()) consider(full);
  if (best.empty()) return std::nullopt;
  return least_enough(2 * header_.registers(best.front()).depth(), deepest_for(best),
                      [&](int depth) { return with_depth(best, depth); });
}

std::vector<int> Remedies::shallow_and_filled() const {
  std::set<std::string_view> names;
  for (const TraceSummary::Register& reg : summary_.registers) {
    if (reg.peak_occupancy == reg.depth && reg.depth < most_slots_for_speed) names.insert(reg.name);
  }
  std::vector<int> registers;
  for (int number = 0; number < header_.registers_size(); ++number) {
    const Register& reg = header_.registers(number);
    if (reg.kind() == Register::ITEMS && names.contains(reg.name())) registers.push_back(number);
  }
  return registers;
}

std::uint64_t Remedies::deepest_for(const std::vector<int>& registers) const {
  return std::clamp<std::uint64_t>(8 * header_.registers(registers.front()).depth(), most_slots_for_speed,
                                   max_rate);
}

std::optional<Advice> Remedies::with_depth(const std::vector<int>& registers, std::uint64_t depth) const {
  WhatIf change;
  std::vector<std::string> parts;
  std::uint64_t from = 0;
  bool has_tensors = false;
  for (const int number : registers) {
    const Register& reg = header_.registers(number);
    if (reg.depth() >= depth) continue;
    change.depths[reg.name()] = static_cast<int>(depth);
    parts.push_back(fmt::format("\"{}\"", reg.name()));
    from = reg.depth();
    has_tensors |= reg.kind() == Register::TENSORS;
  }
  if (parts.empty()) return std::nullopt;
  return tried(change, fmt::format("Deepen {}{} to {} slots{}{}", describe_list(parts),
                                   parts.size() == 1 ? fmt::format(" from {}", from) : "", depth,
                                   parts.size() == 1 ? "" : " each",
                                   has_tensors ? ", with Buffers::fastest or a larger memory budget" : ""));
}

DeviceLoads Remedies::device_loads() const {
  DeviceLoads loads;
  for (int node = 0; const TraceSummary::Actor& actor : summary_.actors) {
    if (!header_.nodes(node++).kernels().empty() && actor.busy_seconds > 0)
      loads[actor.stream] += actor.busy_seconds;
  }
  return loads;
}

std::optional<Advice> Remedies::rebalance() const {
  const DeviceLoads loads = device_loads();
  if (loads.size() < 2) return std::nullopt;
  double mean = 0;
  for (const auto& entry : loads) mean += entry.second / static_cast<double>(loads.size());
  WhatIf change;
  for (const auto& [device, load] : loads) change.speedups[device] = std::clamp(load / mean, 1e-6, 1e6);
  const auto [least, most] = std::ranges::minmax_element(loads, {}, &DeviceLoads::value_type::second);
  return tried(change,
               fmt::format("Even out the cut: move about {} of the work of {} towards {}",
                           describe_share(most->second - mean, most->second), most->first, least->first));
}

std::optional<Advice> Remedies::add_cores() const {
  if (header_.cores() > max_threads / 2) return std::nullopt;
  const int cores = 2 * static_cast<int>(header_.cores());
  return tried({.cores = cores}, fmt::format("Run on {} cores instead of {}", cores, header_.cores()));
}

std::optional<Advice> Remedies::speed_up_links() const {
  if (summary_.critical_path.links.empty()) return std::nullopt;
  WhatIf change{.latency = std::min(predictor_.latency(), 1e6) / 2};
  for (const Node& node : header_.nodes()) {
    if (is_on_link(node)) change.speedups[host_of(header_, node).name()] = 2;
  }
  return tried(change, "Give the links twice the bandwidth and half the latency");
}

}  // namespace weir::detail::trace
