#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include <weir/actors/cluster/gang_turns.hpp>
#include <weir/graph/plan/gang_order.hpp>
#include <weir/graph/plan/lowering.hpp>

namespace weir::detail {
namespace {

// An actor that must have fired once for every `phases` firings that a task has begun.
struct Helper {
  std::size_t actor = 0;
  std::int64_t phases = 1;
};

// A CPU's thread that follows one order is never busy with a later firing while an earlier one is left. To
// wait for it would only keep the GPUs from running ahead of their results.
std::vector<bool> may_be_held_up(const proto::Plan& plan, const Deployment& deployment, int process) {
  std::map<std::string, std::set<std::size_t>> lanes;  // By thread.
  for (const Deployment::Actor& actor : deployment.actors) {
    if (actor.process == process)
      lanes[thread_name(plan, deployment.lanes[actor.lanes[0]])].insert(actor.lanes[0]);
  }
  std::vector<bool> may;
  may.reserve(deployment.actors.size());
  for (const Deployment::Actor& actor : deployment.actors) {
    const Deployment::Lane& lane = deployment.lanes[actor.lanes[0]];
    const bool follows_order = !lane.link_to && lane.device.is_cpu() && plan.streams(lane.stream).has_order();
    const bool is_bound = follows_order && lanes[thread_name(plan, lane)].size() == 1;
    may.push_back(actor.process == process && !is_bound);
  }
  return may;
}

// By task. A send works for all the tasks that read its mirror.
std::vector<std::vector<Helper>> helpers_of_tasks(const proto::Plan& plan, const Deployment& deployment,
                                                  const std::vector<bool>& counts) {
  std::vector<std::vector<Helper>> helpers(plan.tasks_size());
  std::map<std::size_t, std::size_t> sends;  // By mirror.
  for (std::size_t number = 0; number < deployment.actors.size(); ++number) {
    const Deployment::Actor& actor = deployment.actors[number];
    if (!counts[number]) continue;
    if (actor.part == Deployment::Actor::Part::send) {
      sends[actor.outputs[0].ring] = number;
    } else {
      helpers[actor.task].push_back({number});
    }
  }
  for (const Deployment::Actor& reader : deployment.actors) {
    for (const Deployment::Port& port : reader.inputs) {
      if (const auto send = sends.find(port.ring); send != sends.end())
        helpers[reader.task].push_back({send->second, port.phases});
    }
  }
  return helpers;
}

// By task, and then by process. Only for those with several.
std::map<int, std::map<int, std::size_t>> parts_of_gangs(const Deployment& deployment) {
  std::map<int, std::map<int, std::size_t>> parts;
  for (std::size_t number = 0; const Deployment::Actor& actor : deployment.actors) {
    if (actor.part == Deployment::Actor::Part::gang) parts[actor.task][actor.process] = number;
    ++number;
  }
  std::erase_if(parts, [](const auto& entry) { return entry.second.size() == 1; });
  return parts;
}

}  // namespace

GangTurns::GangTurns(const proto::Plan& plan, const Deployment& deployment, int process,
                     Network::Listener& listener)
    : listener_(listener), tallies_(deployment.actors.size()) {
  const std::map<int, std::map<int, std::size_t>> parts = parts_of_gangs(deployment);
  if (parts.empty()) return;
  std::vector<bool> gangs;
  std::vector<double> durations;
  for (int task = 0; task < plan.tasks_size(); ++task) {
    gangs.push_back(parts.contains(task));
    durations.push_back(1 + plan.tasks(task).cost());
  }
  const std::vector<bool> counts = may_be_held_up(plan, deployment, process);
  const std::vector<std::vector<Helper>> helpers = helpers_of_tasks(plan, deployment, counts);

  std::map<std::size_t, std::int64_t> needs;  // Since this process's last turn.
  for (std::size_t actor = 0; actor < counts.size(); ++actor) {
    tallies_[actor].is_needed = counts[actor];
    tallies_[actor].firings_in_step = deployment.actors[actor].firings;
    if (counts[actor]) needs[actor] = 0;  // That is, all those of the step before.
  }
  for (const GangFiring& firing : order_gangs(net_of_tasks(plan), gangs, durations)) {
    for (const auto& [task, fired] : firing.needs) {
      for (const auto& [actor, phases] : helpers[task])
        needs[actor] = std::max(needs[actor], (fired + phases - 1) / phases);
    }
    const auto own = parts.at(firing.task).find(process);
    if (own == parts.at(firing.task).end()) continue;
    tallies_[own->second].takes_turns = true;
    Turn& turn = turns_.emplace_back(Turn{own->second, {}});
    for (const auto& [actor, firings] : std::exchange(needs, {})) turn.needs.push_back({actor, firings});
  }
}

std::optional<std::size_t> GangTurns::blocker_of(std::size_t actor) const {
  if (!tallies_[actor].takes_turns) return std::nullopt;
  const std::int64_t taken = turns_taken_;
  const std::int64_t step = taken / std::ssize(turns_);
  const Turn& turn = turns_[taken % std::ssize(turns_)];
  if (turn.actor != actor) return turn.actor;
  for (const Need& need : turn.needs) {
    const Tally& tally = tallies_[need.actor];
    if (tally.fired < step * tally.firings_in_step + need.firings) return need.actor;
  }
  return std::nullopt;
}

void GangTurns::note_firing(std::size_t actor) {
  Tally& tally = tallies_[actor];
  if (turns_.empty() || !tally.is_needed) return;
  ++tally.fired;
  if (tally.takes_turns) ++turns_taken_;
  listener_.wake(turns_[turns_taken_ % std::ssize(turns_)].actor);
}

}  // namespace weir::detail
