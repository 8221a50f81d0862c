#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <weir/actors/network.hpp>
#include <weir/actors/resources.hpp>
#include <weir/actors/step.hpp>
#include <weir/actors/step_meters.hpp>
#include <weir/actors/work.hpp>
#include <weir/boxing/communicator.hpp>
#include <weir/graph/plan.hpp>

namespace weir::detail {

class GpuCommunicator;
class StepSources;

/// A plan's tasks on tensors, as its `Deployment` numbers them, which run a step for each set of feeds and
/// never finish. Those of other processes only keep their numbers. One thread at a time may begin steps,
/// while others drive the tasks.
class StepNetwork final : public Network {
 public:
  /// Is called when no task, in any process, will touch a step or its feeds again.
  using OnFinished = std::function<void(std::int64_t number, Tensors results)>;

  /// Allocates the plan's arenas. Throws `Error` if the plan lacks the code of a user's operator.
  StepNetwork(Plan plan, Resources& resources, Listener& listener, OnFinished on_finished);
  ~StepNetwork() override;

  const Plan& plan() const { return plan_; }
  /// The steps that may be unfinished at once.
  std::int64_t window() const;

  /// Gives the rows of the batch. Throws `Error` for feeds that the job cannot take.
  std::int64_t check(const Tensors& feeds) const;
  /// Takes feeds that `check` has passed. The step that is `window()` before must be finished, and so
  /// must all of the job's steps if a variable has been changed from outside since.
  void begin_step(const Tensors& feeds, std::int64_t batch_rows);

  /// One of its communicators if it exchanges with the GPUs of other processes, and else null.
  GpuCommunicator* far_communicator();

  StepSources& sources();
  StepMeters& program() { return program_; }
  /// For a send, the meter of its other end. Null for any other task.
  Meter* arrivals(std::size_t task);
  /// The task whose turn it is on this one's stream, or this one if there is no order. For any thread.
  std::size_t turn_on_stream_of(std::size_t task) const;

  std::size_t size() const override;
  Meter& meter(std::size_t task) override;
  Home home(std::size_t task) const override;
  std::optional<Wait> wait_of(std::size_t task) const override;
  Outcome advance(std::size_t task) override;

 private:
  struct Lane;
  struct Port;
  struct Task;
  struct State;

  void add_lanes();
  void add_rings();
  void add_task(std::size_t index);
  std::byte* memory_of(const Deployment::Ring& ring);
  void connect_ports(Task& task);
  std::unique_ptr<Work> work_for(const Task& task, const Work::Setting& setting);
  bool is_here(const Deployment::Actor& actor) const { return actor.process == resources_.sites().rank(); }
  Communicator& communicator_of(int stream);
  static void fire(Task& task, Step& step, bool is_traced);
  void release(Task& task);
  void pass_turn(const Task& task);
  void finish_step(std::size_t slot);
  void end_step(std::int64_t number, Tensors results);

  StepMeters program_;
  Plan plan_;
  Resources& resources_;
  Listener& listener_;
  OnFinished on_finished_;
  std::unique_ptr<State> state_;
};

}  // namespace weir::detail
