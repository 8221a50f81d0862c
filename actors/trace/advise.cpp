#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/ranking.hpp>
#include <weir/actors/trace/remedies.hpp>
#include <weir/actors/trace/wording.hpp>

// Each piece of advice is a change that the critical path suggests and that a replay bears out.

namespace weir::detail::trace {
namespace {

using Limit = TraceSummary::Limit;

constexpr double worth_a_verdict = 1.1;

bool has_worked(const TraceSummary::Actor& actor) { return actor.firings > 0 || actor.busy_seconds > 0; }

class Adviser {
 public:
  Adviser(const Recording& recording, Analysis& analysis)
      : header_(recording.header),
        analysis_(analysis),
        summary_(analysis.summary),
        remedies_(recording, analysis) {}

  void advise() {
    const std::vector<int> suspects = largest(critical_work());
    const int top = suspects.empty() ? first_that_fired() : suspects.front();
    const std::optional<Advice> alone = remedies_.speed_up({top});
    std::vector<int> team = as_busy_as(top);
    const std::optional<Advice> together = team.size() > 1 ? remedies_.speed_up(team) : alone;
    // Two stages that simply take turns each give half of the gain.
    if (saving(alone) >= 0.45 * saving(together)) team = {top};
    const std::optional<Advice> faster = team.size() > 1 ? together : alone;
    const std::optional<Advice> replicas = remedies_.replicate(team);
    const std::optional<Advice> deeper = remedies_.deepen(handovers_dominate(top));
    const std::optional<Advice> balanced = remedies_.rebalance();
    const std::optional<Advice> cores = remedies_.add_cores();
    const std::optional<Advice> links = remedies_.speed_up_links();
    summary_.replayed_share = remedies_.replayed_share();
    // What a small part of the run shows cannot clear an actor that is busy for nearly all of it.
    const bool is_plain =
        summary_.replayed_share < 0.5 && summary_.actors[top].busy_seconds > 0.8 * summary_.wall_seconds;

    const std::optional<Advice>* answer = gains(replicas, worth_saying) ? &replicas : &faster;
    if (links_dominate(links, alone)) {
      // Deeper registers hide a latency, at less cost than a better network.
      answer = saving(deeper) >= saving(links) ? &deeper : &links;
      blame_links(top);
    } else if (handovers_dominate(top)) {
      answer = &deeper;
      blame_handovers(top, deeper);
    } else if (!is_plain && gains(deeper, worth_a_verdict) && 2 * saving(deeper) >= saving(alone) &&
               blame_depth(*deeper)) {
      answer = &deeper;
    } else if (!is_plain && gains(balanced, worth_a_verdict)) {
      answer = &balanced;
      blame_cut();
    } else if (!is_plain && gains(cores, worth_a_verdict) && saving(cores) > 1.5 * saving(alone)) {
      answer = &cores;
      blame_cores(top);
    } else {
      blame_work(top, team);
    }
    std::vector<std::optional<Advice>> all;
    for (const std::optional<Advice>* advice : {&replicas, &faster, &deeper, &balanced, &cores, &links}) {
      if (advice != answer) all.push_back(*advice);
    }
    if (suspects.size() > 1) all.push_back(remedies_.speed_up({suspects[1]}));
    rank(all, saving);
    all.insert(all.begin(), *answer);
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
  const Host& host_at(int node) const { return host_of(header_, header_.nodes(node)); }

  std::string share(double time) const { return describe_share(time, summary_.wall_seconds); }
  double path_seconds() const {
    return std::accumulate(summary_.critical_path.actors.begin(), summary_.critical_path.actors.end(),
                           summary_.critical_path.handover_seconds,
                           [](double sum, const TraceSummary::Share& actor) { return sum + actor.seconds; });
  }
  std::string share_of_path(int node) const {
    return describe_share(seconds(analysis_.critical_time[node]), path_seconds());
  }

  // A stage, with the others that pass a test. Tasks are weighed by their devices instead.
  std::vector<int> stages_with(int top, const std::function<bool(int)>& belongs) const {
    const auto is_stage = [&](int node) {
      return header_.nodes(node).firings_per_step() == 0 && host_at(node).kind() != Host::PROGRAM;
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
      return host_at(top).kind() == Host::DEVICE && &host_at(node) == &host_at(top) &&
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
    if (host_at(top).kind() == Host::PROGRAM) {
      blame(top, Limit::program,
            fmt::format(
                "The program limits the run: its own time before its calls of {} is {} of the critical path.",
                names_of(header_, {top}), share_of_path(top)));
    } else if (const std::vector<int> sharers = on_thread_of(top); sharers.size() > 1) {
      blame(top, limit,
            fmt::format("The stages {} limit the run: they share the one thread of {}, and keep it busy {} "
                        "of the time.",
                        names_of(header_, sharers), host_at(top).name(), share(busy(sharers))));
    } else if (team.size() > 1) {
      blame(top, limit,
            fmt::format("The stages {} limit the run together: each is busy about {} of the time, so "
                        "speeding up one gains little.",
                        names_of(header_, team), share(busy(team) / static_cast<double>(team.size()))));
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
    const DeviceLoads loads = remedies_.device_loads();
    const auto [least, most] = std::ranges::minmax_element(loads, {}, &DeviceLoads::value_type::second);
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
  Remedies remedies_;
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
