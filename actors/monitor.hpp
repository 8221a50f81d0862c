#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <weir/actors/flow_network.hpp>
#include <weir/actors/snapshot.hpp>
#include <weir/actors/step_network.hpp>

namespace weir::detail {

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
  };

  /// The networks must outlive it, and must not fire before it is made or after it is gone.
  Monitor(const std::vector<Job>& jobs, Setting setting);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  std::vector<Meter::Reading> readings() const;
  Snapshot snapshot() const;
  void start_trace(const TraceOptions& options);
  /// A trace that the program does not know of: it gives way to the next, and its failure goes to `warn`.
  void start_background_trace(const TraceOptions& options, const trace::Recorder::Log& warn);
  TraceOutcome stop_trace() { return recorder_.stop(); }

 private:
  struct Actor {
    const Meter* meter = nullptr;
    const Meter* end = nullptr;  // The one that says when it has ended.
    Job job;
    std::optional<std::size_t> task;  // Of the job's steps.
  };

  void attach(const Job& job);
  const trace::Header& topology() const;
  trace::Header describe() const;
  std::vector<trace::Run> open_runs() const;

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
