#pragma once

#include <condition_variable>
#include <exception>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include <weir/actors/cluster/agenda.hpp>
#include <weir/actors/cluster/gpu_sentry.hpp>
#include <weir/actors/doorway.hpp>
#include <weir/actors/resources.hpp>
#include <weir/actors/runtime.hpp>
#include <weir/actors/session.hpp>
#include <weir/actors/turns.hpp>
#include <weir/actors/watchdog.hpp>

namespace weir::detail {

/// One life of a session, from its start to its first failure. It admits steps to the networks in order,
/// settles their futures, and knows when a job's flows have ended.
class Engine final : Runtime::Listener {
 public:
  /// What a checkpoint has to do with a job.
  struct JobAtRest {
    StepNetwork& steps;
    FlowNetwork& flows;
    Bookmark& bookmark;
    bool has_running_flows = false;
  };

  /// Finds the other processes, and checks that they have the same plans. Gives null in a lone process.
  static std::unique_ptr<Links> join(const std::vector<Plan>& plans, const SessionOptions& options);

  /// `resources` must outlive it. Nothing of `options.cluster` is left to the environment. Without `links`,
  /// it joins by itself.
  Engine(const std::vector<Plan>& plans, Resources& resources, const SessionOptions& options,
         std::unique_ptr<Links> links = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override;

  std::future<Tensors> submit(std::string_view name, const Tensors& feeds);
  Tensors run(std::string_view name, const Tensors& feeds);
  void start(std::string_view name);
  void run_to_end(std::string_view name);
  Doorway& doorway(const StageHandle& handle) const;
  Tensor get(std::string_view variable);
  void set(std::string_view variable, const Tensor& value);
  Bookmark bookmark(std::string_view name);
  /// Calls `use` after all the steps submitted so far, and before any other. A `RunError` stops the session.
  void between_steps(const std::function<void(const std::vector<JobAtRest>&)>& use);
  void cancel();

  /// Among several processes, this must be held around `between_steps`, and outside any other lock.
  Agenda::Turn take_turn(const Call& call);
  /// Begins to make the calls that rank 0 forwards. Those that are not the engine's own go to `perform`.
  void serve(std::function<void(const Call&)> perform);
  /// Only for one of several processes.
  void lead(const std::function<void()>& calls);
  /// Waits until the other processes have no more use for this one.
  void leave();

  const FirstCause& cause() const { return cause_; }
  Monitor& monitor() { return *monitor_; }

 private:
  class Job;

  void use_links(const ClusterOptions& options);
  void build(const SessionOptions& options);
  void shut_down();
  void enlist(Job& job, std::vector<Runtime::Task>& tasks);
  Job& job(std::string_view name) const;
  Job& job_with_steps(std::string_view name) const;
  /// Also gives the step's number.
  std::pair<std::future<Tensors>, std::int64_t> submit(Job& next, const Tensors& given,
                                                       bool is_from_flow = false);
  void watch(const SessionOptions& options);
  void finish_step(std::int64_t number, Tensors results);
  std::unique_lock<std::mutex> wait_until_finished(std::int64_t step);
  void drain();
  void meet();
  std::int64_t checked_rows(const Job& next, const Tensors& feeds);
  void in_step_with_others(const std::function<void()>& act);
  void stopping_on_failure(const std::function<void()>& use_devices);
  void stop(const char* reason);
  void on_stopping() override;
  void on_ended(std::size_t actor) override;
  void settle_if_still();

  std::function<void(std::string_view)> log_;
  std::vector<Plan> plans_;
  Resources& resources_;
  FirstCause cause_;
  std::unique_ptr<Links> links_;
  std::optional<Agenda> agenda_;
  std::vector<std::unique_ptr<Job>> jobs_;
  std::map<const Stage*, std::unique_ptr<Doorway>> doorways_;

  std::optional<Monitor> monitor_;
  std::optional<Watchdog> watchdog_;
  std::optional<GpuSentry> gpu_sentry_;

  Turns calls_;  // Held throughout a call, even while it waits, which is what keeps calls in order.
  Job* current_ = nullptr;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::int64_t, std::promise<Tensors>> unfinished_;  // Of the current job, by step.
  std::vector<std::size_t*> headcounts_;                      // For each actor, the count that it is in.
  std::size_t task_actors_ = 0;                               // Those that run steps, and have not ended.
  bool is_stopping_ = false;
  bool is_settled_ = false;

  std::optional<Runtime> runtime_;  // Last, so that its threads end before what they use does.
};

}  // namespace weir::detail
