#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <weir/actors/flow_register.hpp>
#include <weir/actors/network.hpp>
#include <weir/graph/flows/stage.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/item_routes.hpp>
#include <weir/graph/plan/sites.hpp>

namespace weir::detail {

/// A plan's stages, with a task for each replica, and the ends of their streams. It has the tasks of all
/// processes, and fires those of this one. A `FlowBorder` joins it to the others.
class FlowNetwork final : public Network {
 public:
  /// Copies the stages' functions, and throws `Error` where there is none to copy. Once `stopping` is set, a
  /// task ends its run of firings.
  FlowNetwork(Plan plan, Listener& listener, const std::atomic<bool>& stopping, const SubmitStep& submit,
              const Sites& sites = {});
  ~FlowNetwork() override;

  /// Until this is called, nothing fires. Any thread may call it, any number of times.
  void start();
  bool has_started() const { return started_; }
  /// Gives the sources their bookmark, unless they have started.
  void start_from(const Bookmark& bookmark);

  std::size_t size() const override;
  Home home(std::size_t task) const override;
  Meter& meter(std::size_t task) override;
  std::optional<Wait> wait_of(std::size_t task) const override;
  Outcome advance(std::size_t task) override { return advance(task, nullptr); }

  /// For the task of an inlet or an outlet, moves one item from or to the `std::optional` at `parcel`.
  Outcome advance(std::size_t task, void* parcel);
  /// Ends the stream of an inlet.
  void close(std::size_t task);
  /// Whether all the readers of its results have finished.
  bool is_unwanted(std::size_t task) const;
  const Stage& stage(std::size_t task) const;
  /// Whether this process fires it. Only rank 0 fires an inlet, although each has a program that pushes.
  bool is_here(std::size_t task) const;

  const Plan& plan() const { return plan_; }
  /// The listener is told to wake this process's end of route n as the task `size()` + n.
  const std::vector<ItemRoute>& routes() const { return routes_; }
  FlowRegister& output_of(int stage);
  /// Before the start. `report` gets the stage of each task that finishes here, and that others must know of.
  void report_finished(std::function<void(int stage)> report) { report_finished_ = std::move(report); }
  /// Says that one of the stage's tasks, in any process, wants no more items.
  void note_finished(int stage);

 private:
  struct Register;
  struct Port;
  struct Task;
  struct Loop;
  struct Chance;

  void add_registers();
  void add_replicas(int stage, const SubmitStep& submit);
  void add_route_ends();
  void find_loops();
  Chance look(const Task& task) const;
  Progress fire(Task& task, const Chance& chance, void* parcel);
  static Progress fire_with_laps(Task& task, Batch batch);
  void pass_on(Task& task, std::size_t taken, std::size_t tokens_given);
  void close_output(Task& task);
  void finish(Task& task);
  void wake(const std::vector<std::size_t>& tasks);

  Plan plan_;
  Listener& listener_;
  const std::atomic<bool>& stopping_;
  std::atomic<bool> started_ = false;
  std::mutex starting_;
  Bookmark start_;
  std::vector<std::unique_ptr<Register>> registers_;
  std::vector<Loop> loops_;
  std::vector<Task> tasks_;
  Sites sites_;
  std::vector<ItemRoute> routes_;
  std::function<void(int stage)> report_finished_;
};

}  // namespace weir::detail
