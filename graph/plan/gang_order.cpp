#include <set>
#include <utility>

#include <weir/graph/plan/gang_order.hpp>
#include <weir/graph/plan/token_game.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

std::vector<GangFiring> gangs_by_start(const Net& net, const std::vector<bool>& gangs,
                                       const std::vector<double>& durations) {
  TokenGame game(net);
  std::vector<GangFiring> order;
  std::set<std::pair<double, int>> running;                 // By the time at which they end.
  std::vector<std::vector<int>> waiting(net.tasks.size());  // By the task that they wait for.
  const auto try_to_start = [&](int task, double now) {
    if (game.fired(task) == net.tasks[task].firings) return;
    if (const std::optional<int> blocker = game.blocker_of(task)) {
      waiting[*blocker].push_back(task);
      return;
    }
    if (gangs[task]) order.push_back({.task = task, .needs = {}});
    running.emplace(now + durations[task], task);
  };
  for (int task = 0; task < std::ssize(net.tasks); ++task) try_to_start(task, 0);
  while (!running.empty()) {
    const auto [now, task] = running.extract(running.begin()).value();
    game.fire(task);
    for (const int other : std::exchange(waiting[task], {})) try_to_start(other, now);
    try_to_start(task, now);
  }
  return order;
}

}  // namespace

std::vector<GangFiring> order_gangs(const Net& net, const std::vector<bool>& gangs,
                                    const std::vector<double>& durations) {
  std::int64_t firings = 0;
  for (const Net::Task& task : net.tasks) firings += task.firings;
  if (firings > max_ordered_firings) {
    fail<RunError>(
        "a step has {} firings, but with GPUs in several processes the limit is {}; use fewer micro-batches",
        firings, max_ordered_firings);
  }

  std::vector<GangFiring> order = gangs_by_start(net, gangs, durations);
  TokenGame game(net);
  for (GangFiring& firing : order) {
    // Each waits for the next, so nothing fires that is not needed.
    for (std::vector<int> chain{firing.task}; !chain.empty();) {
      const int task = chain.back();
      if (const std::optional<int> blocker = game.blocker_of(task)) {
        chain.push_back(*blocker);
        continue;
      }
      game.fire(task);
      chain.pop_back();
      if (!chain.empty()) firing.needs[task] = game.fired(task);
    }
  }
  return order;
}

}  // namespace weir::detail
