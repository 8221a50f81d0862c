#include <algorithm>
#include <limits>
#include <map>

#include <weir/graph/plan/intervals.hpp>
#include <weir/graph/plan/lowering.hpp>

// A stream's order gives it a clock. Each kernel of a task that fires once a step has a tick of its own, and
// a run of looping tasks shares one tick. Whatever only that stream touches is leased from its first tick to
// its last; anything that another stream or step can see is leased for good. The devices of a mesh read each
// other's registers only in an exchange, and none goes on from that until all have finished it.

namespace weir::detail {
namespace {

constexpr std::int64_t never = std::numeric_limits<std::int64_t>::max();

void extend(Lease& lease, std::int64_t tick) {
  lease.first = std::min(lease.first, tick);
  lease.last = std::max(lease.last, tick);
}

Lease unused(std::int64_t bytes) { return {.bytes = bytes, .first = never, .last = 0}; }

// Calls `use(operand, tick within the task)` for all that a task's kernels touch. A bucket runs all at once.
template <class Use>
void for_each_operand(const proto::Plan& plan, const proto::Task& task, const Use& use) {
  const int stride = is_exchange(plan, task) ? 0 : 1;
  for (int tick = 0; const proto::Kernel& kernel : task.kernels()) {
    for (const proto::Operand& operand : kernel.inputs()) use(operand, tick);
    for (const proto::Operand& operand : kernel.outputs()) use(operand, tick);
    if (kernel.has_workspace()) {
      proto::Operand workspace;
      workspace.set_temporary(kernel.workspace());
      use(workspace, tick);
    }
    tick += stride;
  }
}

// With the task's kernels as ticks, from `start` on.
std::vector<Lease> temporaries_of(const proto::Plan& plan, const proto::Task& task, std::int64_t start) {
  std::vector<Lease> leases;
  for (const proto::Temporary& temporary : task.temporaries()) leases.push_back(unused(temporary.bytes()));
  for_each_operand(plan, task, [&](const proto::Operand& operand, int kernel) {
    if (operand.has_temporary()) extend(leases[operand.temporary()], start + kernel);
  });
  return leases;
}

void collect_tasks(const proto::Loop& loop, std::vector<int>& tasks) {
  if (loop.body().empty()) tasks.push_back(loop.task());
  for (const proto::Loop& inner : loop.body()) collect_tasks(inner, tasks);
}

class Arena {
 public:
  Arena(proto::Plan& plan, bool is_ordered) : plan_(plan), is_ordered_(is_ordered) {}

  void add_register(int reg, bool is_local) {
    const std::int64_t bytes = arena_bytes(plan_.registers(reg));
    registers_[reg] = leases_.size();
    leases_.push_back(is_local ? unused(bytes) : Lease{.bytes = bytes, .first = -1, .last = never});
  }

  // In the stream's order, in which a looping task may come up several times.
  void add_task(int index) {
    if (temporaries_.contains(index)) return;
    const proto::Task& task = plan_.tasks(index);
    const bool loops = !is_ordered_ || task.firings() > 1;
    if (loops) {
      add_looping(index);
    } else {
      add_single(index);
    }
    for_each_operand(plan_, task, [&](const proto::Operand& operand, int kernel) {
      if (!operand.has_input() && !operand.has_output()) return;
      const auto reg = registers_.find(port_of(task, operand).reg());
      if (reg != registers_.end())
        extend(leases_[reg->second], loops ? leases_[*scratch_].first : tick_ + kernel);
    });
    if (!loops) tick_ += task.kernels_size();
  }

  std::int64_t assign() {
    const std::int64_t bytes = assign_offsets(leases_);
    for (const auto& [reg, lease] : registers_)
      plan_.mutable_registers(reg)->set_offset(leases_[lease].offset);
    for (const auto& [task, places] : temporaries_) {
      for (int number = 0; const Place& place : places) {
        plan_.mutable_tasks(task)->mutable_temporaries(number++)->set_offset(leases_[place.lease].offset +
                                                                             place.offset);
      }
    }
    return bytes;
  }

 private:
  struct Place {
    std::size_t lease = 0;
    std::int64_t offset = 0;
  };

  void add_single(int index) {
    scratch_.reset();
    std::vector<Place>& places = temporaries_[index];
    for (const Lease& lease : temporaries_of(plan_, plan_.tasks(index), tick_)) {
      places.push_back({.lease = leases_.size()});
      leases_.push_back(lease);
    }
  }

  // Looping tasks take turns, so all of their temporaries share one block.
  void add_looping(int index) {
    if (!scratch_) {
      scratch_ = leases_.size();
      leases_.push_back({.first = tick_, .last = tick_});
      ++tick_;
    }
    std::vector<Lease> own = temporaries_of(plan_, plan_.tasks(index), 0);
    leases_[*scratch_].bytes = std::max(leases_[*scratch_].bytes, assign_offsets(own));
    std::vector<Place>& places = temporaries_[index];
    for (const Lease& lease : own) places.push_back({*scratch_, lease.offset});
  }

  proto::Plan& plan_;
  bool is_ordered_;
  std::int64_t tick_ = 0;
  std::vector<Lease> leases_;
  std::optional<std::size_t> scratch_;  // Of the current run of looping tasks.
  std::map<int, std::size_t> registers_;
  std::map<int, std::vector<Place>> temporaries_;
};

}  // namespace

void lay_out_memory(proto::Plan& plan) {
  std::vector<Arena> arenas;
  std::vector<std::vector<int>> tasks(plan.streams_size());
  for (const proto::Stream& stream : plan.streams()) {
    if (stream.has_order()) collect_tasks(stream.order(), tasks[arenas.size()]);
    arenas.emplace_back(plan, stream.has_order());
  }
  for (int task = 0; task < plan.tasks_size(); ++task) {
    const int stream = plan.tasks(task).stream();
    if (!plan.streams(stream).has_order()) tasks[stream].push_back(task);
  }

  const std::vector<Wiring> wiring = wiring_of(plan);
  for (int index = 0; index < plan.registers_size(); ++index) {
    const proto::Register& reg = plan.registers(index);
    const auto is_here = [&](const Endpoint& end) { return plan.tasks(end.task).stream() == reg.stream(); };
    const bool is_local =
        reg.kind() == proto::Register::DATA && std::ranges::all_of(wiring[index].consumers, is_here);
    arenas[reg.stream()].add_register(index, is_local);
  }

  for (int stream = 0; stream < plan.streams_size(); ++stream) {
    for (const int task : tasks[stream]) arenas[stream].add_task(task);
    plan.mutable_streams(stream)->set_arena_bytes(arenas[stream].assign());
  }
}

}  // namespace weir::detail
