#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/flow_network.hpp>
#include <weir/actors/snapshot.hpp>
#include <weir/actors/step_network.hpp>

namespace weir::detail {

namespace trace {
class Ledger;
struct Wait;
}  // namespace trace

/// Sees a session's networks through their meters: as they are now, or over time, in a trace. Any thread may
/// call it.
class Monitor {
 public:
  struct Job {
    StepNetwork* steps = nullptr;
    FlowNetwork* flows = nullptr;
  };

  struct Setting {
    int cores = 1;
    std::size_t planned_bytes = 0;
    trace::Recorder::Log log;
    bool is_watched = false;
    trace::Clock clock = trace::steady_time;
    Sites sites{};
    /// Among several processes: the same in all of them, and what to add to the clock to get rank 0's.
    std::string session{};
    Nanoseconds clock_offset = 0;
  };

  /// The networks must outlive it, and must not fire before it is made or after it is gone.
  Monitor(const std::vector<Job>& jobs, Setting setting);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  /// Those of other processes never move.
  std::vector<Meter::Reading> readings() const;
  /// Of this process. `stuck` are rising indices of readings.
  Snapshot snapshot(std::span<const std::size_t> stuck = {}) const;
  /// Ranks other than 0 add a suffix to the path.
  void start_trace(TraceOptions options);
  /// A trace that the program does not know of: it gives way to the next, and its failure goes to `warn`.
  void start_background_trace(TraceOptions options, const trace::Recorder::Log& warn);
  TraceOutcome stop_trace() { return recorder_.stop(); }

 private:
  struct Actor {
    const Meter* meter = nullptr;
    const Meter* end = nullptr;  // The one that says when it has ended.
    Job job;
    std::optional<std::size_t> task;  // Of the job's steps.
  };

  void attach(const Job& job);
  Actor& add(const Job& job, Meter& meter, Meter::Work work = Meter::Work::own);
  void attach_program(const Job& job, bool has_step_stages);
  trace::Wait wait_of(std::uint32_t number, trace::Ledger& ledger,
                      const std::vector<bool>& is_host_busy) const;
  const trace::Header& topology() const;
  trace::Header describe() const;
  std::vector<trace::Run> open_runs() const;

  Meter elsewhere_;  // Stands for the program in other processes.
  Setting setting_;
  std::vector<Plan> plans_;
  std::vector<Actor> actors_;
  mutable std::once_flag surveyed_;
  mutable std::unique_ptr<trace::Header> topology_;
  trace::Recorder recorder_;  // Last, since it looks at the actors until it has stopped.
};

/// What the environment asks for. Each call for the same process gives another path.
TraceOptions trace_from_environment();

}  // namespace weir::detail
