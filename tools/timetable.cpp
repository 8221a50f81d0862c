#include "timetable.hpp"

#include <algorithm>
#include <map>

#include <weir/graph/ops.hpp>
#include <weir/graph/plan/cursor.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/schedule_rules.hpp>

namespace weir::tool {
namespace {

namespace proto = detail::proto;

// One product for each chunk. The offset gives the first an input gradient, like the others.
Plan plan_of_equal_chunks(const Schedule& schedule, int stages, int micro_batches) {
  constexpr std::int64_t width = 4096;
  const detail::ScheduleRules& rules = detail::rules_of(schedule);
  const bool is_whole = stages == 1 && rules.micro_batches == 0;
  const std::size_t chunks = rules.owners && !is_whole ? rules.owners(stages, rules.chunks).size() : stages;
  Job job("schedule");
  const auto variable = [&](const std::string& name, const Shape& shape) {
    return job.variable(name, shape, init::constant(0), {.dtype = DType::f64});
  };
  Value x =
      job.input("x", {64 * std::int64_t{micro_batches}, width}, DType::f64) + variable("offset", {width});
  for (std::size_t chunk = 0; chunk < chunks; ++chunk)
    x = matmul(x, variable(std::to_string(chunk), {width, width}));
  job.minimize(x * x, Sgd{});

  CompileOptions options{.micro_batches = micro_batches, .schedule = schedule};
  for (int stage = 0; stage < stages; ++stage) options.stages.push_back(cpu(stage));
  return compile(job, options);
}

char work_of(const proto::Task& task, const proto::Kernel& product) {
  if (task.kind() == proto::Task::FORWARD) return 'F';
  return flag(detail::decode(product.attributes()), "transpose_a") ? 'W' : 'B';
}

class Player {
 public:
  Player(const proto::Plan& plan, int steps)
      : plan_(plan),
        wiring_(detail::wiring_of(plan)),
        fired_(plan.tasks_size()),
        lanes_(plan.streams_size()) {
    for (int task = plan.tasks_size(); task-- > 0;) {
      lanes_[plan.tasks(task).stream()].tasks.push_back(task);
      table_.chunks = std::max(table_.chunks, plan.tasks(task).stage() + 1);
    }
    for (int stream = 0; stream < plan.streams_size(); ++stream) {
      if (plan.streams(stream).has_order()) lanes_[stream].order.emplace(plan.streams(stream).order());
    }
    table_.devices.resize(lanes_.size());
    table_.ends.resize(steps);
  }

  Timetable run() {
    for (bool is_busy = true; is_busy; ++now_) {
      for (bool moved = true; moved;) {
        moved = false;
        for (Lane& lane : lanes_) moved |= move(lane);
      }
      is_busy = std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.running.has_value(); });
    }
    return std::move(table_);
  }

 private:
  struct Lane {
    std::vector<int> tasks;  // The latest in the step first, which is how a stream without an order chooses.
    std::optional<detail::Cursor> order;
    std::optional<int> running;
    std::int64_t until = 0;
  };

  std::int64_t tokens(const detail::Endpoint& end) const { return fired_[end.task] / end.phases; }
  std::int64_t step_of(int task) const { return fired_[task] / plan_.tasks(task).firings(); }

  bool is_ready(int task) const {
    const auto has_data = [&](const proto::Port& port) {
      const std::optional<detail::Endpoint>& producer = wiring_[port.reg()].producer;
      return !producer ||
             plan_.registers(port.reg()).initial_tokens() + tokens(*producer) > tokens({task, port.phases()});
    };
    const auto has_room = [&](const proto::Port& port) {
      const proto::Register& reg = plan_.registers(port.reg());
      return std::ranges::all_of(wiring_[port.reg()].consumers, [&](const detail::Endpoint& consumer) {
        return reg.initial_tokens() + tokens({task, port.phases()}) - tokens(consumer) < reg.depth();
      });
    };
    return step_of(task) < std::ssize(table_.ends) &&
           std::ranges::all_of(plan_.tasks(task).inputs(), has_data) &&
           std::ranges::all_of(plan_.tasks(task).outputs(), has_room);
  }

  bool move(Lane& lane) {
    if (lane.running) {
      if (lane.until > now_) return false;
      table_.ends[step_of(*lane.running)] = now_;
      ++fired_[*std::exchange(lane.running, std::nullopt)];
      if (lane.order) lane.order->advance();
      return true;
    }
    const auto next = std::ranges::find_if(
        lane.tasks, [&](int task) { return (!lane.order || lane.order->task() == task) && is_ready(task); });
    if (next == lane.tasks.end()) return false;
    const proto::Task& task = plan_.tasks(*next);
    lane.running = *next;
    lane.until = now_;
    for (const proto::Kernel& kernel : task.kernels()) {
      if (kernel.name() != "matmul") continue;
      table_.devices[task.stream()].push_back(
          {lane.until++, work_of(task, kernel), task.stage(), fired_[*next]});
    }
    return true;
  }

  const proto::Plan& plan_;
  std::vector<detail::Wiring> wiring_;
  std::vector<std::int64_t> fired_;
  std::vector<Lane> lanes_;
  std::int64_t now_ = 0;
  Timetable table_;
};

}  // namespace

Timetable play_schedule(const Schedule& schedule, int stages, int micro_batches, int steps) {
  const Plan plan = plan_of_equal_chunks(schedule, stages, micro_batches);
  return Player(detail::proto_of(plan), steps).run();
}

}  // namespace weir::tool
