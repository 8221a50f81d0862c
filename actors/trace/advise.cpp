#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/predictor.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/ranking.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/graph/plan/limits.hpp>

// Each piece of advice is a change that the critical path suggests and that a replay bears out.

namespace weir::detail::trace {
namespace {

using Advice = TraceSummary::Advice;
using Limit = TraceSummary::Limit;

constexpr double worth_saying = 1.02;
constexpr double worth_a_verdict = 1.1;
constexpr std::size_t most_candidates = 3;

// The share of the time that it saves.
double saving(const std::optional<Advice>& advice) { return advice ? 1 - 1 / advice->prediction.speedup : 0; }
bool gains(const std::optional<Advice>& advice, double least) {
  return advice && advice->prediction.speedup >= least;
}

bool has_worked(const TraceSummary::Actor& actor) { return actor.firings > 0 || actor.busy_seconds > 0; }

// The indices of the largest few that are not 0.
template <class T>
std::vector<int> largest(const std::vector<T>& values) {
  std::vector<int> indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  rank(indices, [&](int index) { return values[index]; });
  std::erase_if(indices, [&](int index) { return values[index] == 0; });
  indices.resize(std::min(indices.size(), most_candidates));
  return indices;
}

class Adviser {
 public:
  Adviser(const Recording& recording, Analysis& analysis)
      : header_(recording.header), analysis_(analysis), summary_(analysis.summary), predictor_(recording) {}

  void advise() {
    const std::vector<int> suspects = largest(critical_work());
    const int top = suspects.empty() ? first_that_fired() : suspects.front();
    const std::optional<Advice> alone = speed_up({top});
    std::vector<int> team = as_busy_as(top);
    const std::optional<Advice> together = team.size() > 1 ? speed_up(team) : alone;
    // Two stages that simply take turns each give half of the gain.
    if (saving(alone) >= 0.45 * saving(together)) team = {top};
    const std::optional<Advice> faster = team.size() > 1 ? together : alone;
    const std::optional<Advice> replicas = replicate(team);
    const std::optional<Advice> deeper = deepen(handovers_dominate(top));
    const std::optional<Advice> balanced = rebalance();
    const std::optional<Advice> cores = add_cores();
    const std::optional<Advice> links = speed_up_links();
    summary_.replayed_share = predictor_.replayed_share();
    // What a small part of the run shows cannot clear an actor that is busy for nearly all of it.
    const bool is_plain =
        summary_.replayed_share < 0.5 && summary_.actors[top].busy_seconds > 0.8 * summary_.wall_seconds;

    std::vector<std::optional<Advice>> all{replicas, faster, deeper, balanced, cores, links};
    std::ptrdiff_t answer = gains(replicas, worth_saying) ? 0 : 1;
    if (links_dominate(links, alone)) {
      // Deeper registers hide a latency, at less cost than a better network.
      answer = saving(deeper) >= saving(links) ? 2 : 5;
      blame_links(top);
    } else if (handovers_dominate(top)) {
      answer = 2;
      blame_handovers(top, deeper);
    } else if (!is_plain && gains(deeper, worth_a_verdict) && 2 * saving(deeper) >= saving(alone) &&
               blame_depth(*deeper)) {
      answer = 2;
    } else if (!is_plain && gains(balanced, worth_a_verdict)) {
      answer = 3;
      blame_cut();
    } else if (!is_plain && gains(cores, worth_a_verdict) && saving(cores) > 1.5 * saving(alone)) {
      answer = 4;
      blame_cores(top);
    } else {
      blame_work(top, team);
    }
    if (suspects.size() > 1) all.push_back(speed_up({suspects[1]}));
    const std::optional<Advice> first = all[answer];
    all.erase(all.begin() + answer);
    rank(all, saving);
    all.insert(all.begin(), first);
    for (const std::optional<Advice>& advice : all) {
      if (gains(advice, worth_saying)) summary_.advice.push_back(*advice);
    }
  }

 private:
  // The links are weighed together instead.
  std::vector<Nanoseconds> critical_work() const {
    std::vector<Nanoseconds> times = analysis_.critical_time;
    for (int node = 0; node < header_.nodes_size(); ++node)
      times[node] *= is_on_link(header_.nodes(node)) ? 0 : 1;
    return times;
  }
  int first_that_fired() const {
    return static_cast<int>(std::ranges::find_if(summary_.actors, has_worked) - summary_.actors.begin());
  }
  const Host& host_of(int node) const { return header_.hosts(static_cast<int>(header_.nodes(node).host())); }
  std::string share(double time) const { return describe_share(time, summary_.wall_seconds); }
  double path_seconds() const {
    return std::accumulate(summary_.critical_path.actors.begin(), summary_.critical_path.actors.end(),
                           summary_.critical_path.handover_seconds,
                           [](double sum, const TraceSummary::Share& actor) { return sum + actor.seconds; });
  }
  std::string share_of_path(int node) const {
    return describe_share(seconds(analysis_.critical_time[node]), path_seconds());
  }

  std::string names_of(const std::vector<int>& nodes) const {
    std::vector<std::string> names;
    names.reserve(nodes.size());
    for (const int node : nodes) names.push_back(fmt::format("\"{}\"", header_.nodes(node).name()));
    return describe_list(std::move(names));
  }

  // A stage, with the others that pass a test. Tasks are weighed by their devices instead.
  std::vector<int> stages_with(int top, const std::function<bool(int)>& belongs) const {
    const auto is_stage = [&](int node) {
      return header_.nodes(node).firings_per_step() == 0 && host_of(node).kind() != Host::PROGRAM;
    };
    if (!is_stage(top)) return {top};
    std::vector<int> stages;
    for (int node = 0; node < header_.nodes_size(); ++node) {
      if (node == top || (is_stage(node) && belongs(node))) stages.push_back(node);
    }
    return stages;
  }

  std::vector<int> as_busy_as(int top) const {
    return stages_with(top, [&](int node) {
      return summary_.actors[node].busy_seconds > 0.8 * summary_.actors[top].busy_seconds;
    });
  }

  std::vector<int> on_thread_of(int top) const {
    return stages_with(top, [&](int node) {
      return host_of(top).kind() == Host::DEVICE && &host_of(node) == &host_of(top) &&
             summary_.actors[node].busy_seconds > 0.1 * summary_.wall_seconds;
    });
  }

  bool handovers_dominate(int top) const {
    const double handovers = summary_.critical_path.handover_seconds - analysis_.critical_word_seconds;
    const double own = seconds(analysis_.critical_time[top]);
    return 2 * handovers > path_seconds() || (handovers > own && own < 0.05 * path_seconds());
  }

  double link_seconds() const {
    return std::accumulate(summary_.critical_path.links.begin(), summary_.critical_path.links.end(), 0.0,
                           [](double sum, const TraceSummary::Share& link) { return sum + link.seconds; });
  }

  bool links_dominate(const std::optional<Advice>& links, const std::optional<Advice>& alone) const {
    return 2 * link_seconds() > path_seconds() ||
           (gains(links, worth_a_verdict) && saving(links) >= saving(alone));
  }

  std::optional<Advice> tried(WhatIf change, std::string text) const {
    const std::optional<Prediction> prediction = predictor_.predict(change);
    if (!prediction) return std::nullopt;
    return Advice{std::move(text), std::move(change), *prediction};
  }

  // Doubles from `first` up to `last`, and takes the least that gives nearly all that `last` does.
  static std::optional<Advice> least_enough(std::uint64_t first, std::uint64_t last,
                                            const std::function<std::optional<Advice>(int)>& attempt) {
    std::optional<Advice> best = attempt(static_cast<int>(last));
    for (std::uint64_t count = first; count < last && gains(best, worth_saying); count *= 2) {
      if (std::optional<Advice> advice = attempt(static_cast<int>(count));
          gains(advice, 1 + 0.9 * (best->prediction.speedup - 1)))
        return advice;
    }
    return best;
  }

  std::optional<Advice> speed_up(const std::vector<int>& nodes) const {
    WhatIf change;
    for (const int node : nodes) change.speedups[header_.nodes(node).name()] = 2;
    return tried(
        change,
        host_of(nodes.front()).kind() == Host::PROGRAM
            ? fmt::format(
                  "Halve the program's own time before its calls of {}, or move that work into a stage",
                  names_of(nodes))
            : fmt::format("Make {} twice as fast", names_of(nodes)));
  }

  // In the pool, replicas beyond the cores gain nothing. A blocking stage is taken to wait, and need no core.
  std::optional<Advice> replicate(const std::vector<int>& nodes) const {
    std::uint64_t now = 1;
    std::uint64_t most = max_replicas;
    for (const int number : nodes) {
      const Node& node = header_.nodes(number);
      if (node.kind() != Node::FUNCTION || !is_first_named(number)) return std::nullopt;
      now = std::max<std::uint64_t>(now, node.replicas());
      most = std::min<std::uint64_t>(
          most, host_of(number).kind() == Host::POOL ? header_.cores() : 8 * node.replicas());
    }
    if (most <= now) return std::nullopt;
    return least_enough(2 * now, most, [&](int replicas) {
      WhatIf change;
      for (const int node : nodes) change.replicas[header_.nodes(node).name()] = replicas;
      return tried(change,
                   fmt::format("Give {} {} replicas{} calls do not depend on each other", names_of(nodes),
                               replicas, nodes.size() > 1 ? " each, if their" : ", if its"));
    });
  }

  bool is_first_named(int node) const {
    return std::ranges::find(header_.nodes(), header_.nodes(node).name(), &Node::name) -
               header_.nodes().begin() ==
           node;
  }

  // A burst may need room on both of its sides, so the candidates are also tried together. Hand-overs
  // get rarer only if every register that fills up has room, on the critical path or not.
  std::optional<Advice> deepen(bool for_handovers) const {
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

  std::vector<int> shallow_and_filled() const {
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

  std::uint64_t deepest_for(const std::vector<int>& registers) const {
    return std::clamp<std::uint64_t>(8 * header_.registers(registers.front()).depth(), most_slots_for_speed,
                                     max_rate);
  }

  std::optional<Advice> with_depth(const std::vector<int>& registers, std::uint64_t depth) const {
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

  // The time of the tasks on each device that has any.
  std::map<std::string, double> device_loads() const {
    std::map<std::string, double> loads;
    for (int node = 0; const TraceSummary::Actor& actor : summary_.actors) {
      if (!header_.nodes(node++).kernels().empty() && actor.busy_seconds > 0)
        loads[actor.stream] += actor.busy_seconds;
    }
    return loads;
  }

  static auto extremes_of(const std::map<std::string, double>& loads) {
    return std::ranges::minmax_element(loads, {}, [](const auto& entry) { return entry.second; });
  }

  std::optional<Advice> rebalance() const {
    const std::map<std::string, double> loads = device_loads();
    if (loads.size() < 2) return std::nullopt;
    double mean = 0;
    for (const auto& entry : loads) mean += entry.second / static_cast<double>(loads.size());
    WhatIf change;
    for (const auto& [device, load] : loads) change.speedups[device] = std::clamp(load / mean, 1e-6, 1e6);
    const auto [least, most] = extremes_of(loads);
    return tried(change,
                 fmt::format("Even out the cut: move about {} of the work of {} towards {}",
                             describe_share(most->second - mean, most->second), most->first, least->first));
  }

  std::optional<Advice> add_cores() const {
    if (header_.cores() > max_threads / 2) return std::nullopt;
    const int cores = 2 * static_cast<int>(header_.cores());
    return tried({.cores = cores}, fmt::format("Run on {} cores instead of {}", cores, header_.cores()));
  }

  std::optional<Advice> speed_up_links() const {
    if (summary_.critical_path.links.empty()) return std::nullopt;
    WhatIf change{.latency = std::min(predictor_.latency(), 1e6) / 2};
    for (const Node& node : header_.nodes()) {
      if (is_on_link(node)) change.speedups[header_.hosts(static_cast<int>(node.host())).name()] = 2;
    }
    return tried(change, "Give the links twice the bandwidth and half the latency");
  }

  void blame(int node, Limit limit, const std::string& verdict) {
    summary_.bottleneck = header_.nodes(node).name();
    summary_.limit = limit;
    summary_.verdict = verdict;
  }

  void blame_work(int top, const std::vector<int>& team) {
    const Limit limit = header_.nodes(top).kind() == Node::SOURCE ? Limit::source : Limit::stage;
    const auto busy = [&](const std::vector<int>& nodes) {
      return std::accumulate(nodes.begin(), nodes.end(), 0.0,
                             [&](double sum, int node) { return sum + summary_.actors[node].busy_seconds; });
    };
    if (host_of(top).kind() == Host::PROGRAM) {
      blame(top, Limit::program,
            fmt::format(
                "The program limits the run: its own time before its calls of {} is {} of the critical path.",
                names_of({top}), share_of_path(top)));
    } else if (const std::vector<int> sharers = on_thread_of(top); sharers.size() > 1) {
      blame(top, limit,
            fmt::format("The stages {} limit the run: they share the one thread of {}, and keep it busy {} "
                        "of the time.",
                        names_of(sharers), host_of(top).name(), share(busy(sharers))));
    } else if (team.size() > 1) {
      blame(top, limit,
            fmt::format("The stages {} limit the run together: each is busy about {} of the time, so "
                        "speeding up one gains little.",
                        names_of(team), share(busy(team) / static_cast<double>(team.size()))));
    } else {
      blame(top, limit, describe_work(top));
    }
  }

  std::string describe_work(int node) const {
    const TraceSummary::Actor& actor = summary_.actors[node];
    const std::string_view noun = header_.nodes(node).kernels().empty() ? "stage" : "task";
    const double part = seconds(analysis_.longest_part[node]);
    const std::string pace =
        part > 2 * actor.firing.max && part > 0.1 * summary_.wall_seconds
            ? fmt::format("with {} in a firing that threw or ran past an end of the trace",
                          describe_seconds(part))
            : fmt::format("at {} a firing", describe_seconds(actor.firing.mean));
    return fmt::format(
        R"(The {} "{}"{} limits the run: it is busy {} of the time, {}, and is {} of the critical path.)",
        header_.nodes(node).kind() == Node::SOURCE ? "source" : noun, actor.name,
        actor.where.empty() ? "" : " (" + actor.where + ")", share(actor.busy_seconds), pace,
        share_of_path(node));
  }

  void blame_handovers(int top, const std::optional<Advice>& deeper) {
    const bool is_shallow = gains(deeper, worth_a_verdict) && blame_depth(*deeper);
    if (!is_shallow) blame(top, Limit::handover, "");
    summary_.verdict = fmt::format(
        "Hand-overs limit the run: {} of the critical path passes between one firing and the next. {}",
        describe_share(summary_.critical_path.handover_seconds, path_seconds()),
        is_shallow
            ? "The registers are too shallow for the stages to pass on many items at a time."
            : "The firings are too cheap for that, or the machine is too busy to wake threads promptly.");
  }

  // Of the registers to deepen, the one whose writer was held up longest. Returns whether any was.
  bool blame_depth(const Advice& advice) {
    int writer = 0;
    const TraceSummary::Wait* longest = nullptr;
    for (int node = 0; node < header_.nodes_size(); ++node) {
      for (const TraceSummary::Wait& wait : summary_.actors[node].waits) {
        if (wait.cause != WaitCause::room || !advice.change.depths.contains(wait.on)) continue;
        if (longest != nullptr && wait.seconds <= longest->seconds) continue;
        longest = &wait;
        writer = node;
      }
    }
    if (longest == nullptr) return false;
    blame(
        writer, Limit::depth,
        fmt::format(
            R"(The register "{}" is too shallow: it is full, and holds its writer up, {} of the time, although its readers go idle too.)",
            longest->on, share(longest->seconds)));
    return true;
  }

  void blame_links(int top) {
    int slowest = top;
    Nanoseconds longest = 0;
    for (int node = 0; node < header_.nodes_size(); ++node) {
      if (!is_on_link(header_.nodes(node)) || analysis_.critical_time[node] <= longest) continue;
      longest = analysis_.critical_time[node];
      slowest = node;
    }
    const TraceSummary::Share& link = summary_.critical_path.links.front();
    blame(
        slowest, Limit::link,
        fmt::format(
            R"(The links between the processes limit the run: they are {} of the critical path, and "{}" alone is {}.)",
            describe_share(link_seconds(), path_seconds()), link.name,
            describe_share(link.seconds, path_seconds())));
  }

  void blame_cut() {
    const std::map<std::string, double> loads = device_loads();
    const auto [least, most] = extremes_of(loads);
    const auto load_there = [&, device = most->first](const TraceSummary::Actor& actor) {
      return actor.stream == device ? actor.busy_seconds : 0;
    };
    blame(
        static_cast<int>(std::ranges::max_element(summary_.actors, {}, load_there) - summary_.actors.begin()),
        Limit::cut,
        fmt::format("The cut is uneven: {} is busy {} of the time, and {} only {}.", most->first,
                    share(most->second), least->first, share(least->second)));
  }

  void blame_cores(int top) {
    blame(
        top, Limit::cores,
        fmt::format(
            R"(The cores limit the run: stages that could fire wait for a thread of the pool. The largest, "{}", is {} of the critical path.)",
            header_.nodes(top).name(), share_of_path(top)));
  }

  const Header& header_;
  const Analysis& analysis_;
  TraceSummary& summary_;
  Predictor predictor_;
};

}  // namespace

void advise(const Recording& recording, Analysis& analysis) {
  if (std::ranges::none_of(analysis.summary.actors, has_worked)) {
    analysis.summary.verdict = "Nothing fired while the trace was on.";
  } else {
    Adviser(recording, analysis).advise();
  }
}

}  // namespace weir::detail::trace
