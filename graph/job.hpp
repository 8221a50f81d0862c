#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weir/boxing/layout.hpp>
#include <weir/graph/flows/stage.hpp>
#include <weir/graph/init.hpp>
#include <weir/graph/optimizers.hpp>
#include <weir/graph/value.hpp>
#include <weir/register/device.hpp>

namespace weir {

class Job;

namespace detail {
Graph& graph_of(const Job& job);
const std::shared_ptr<FlowGraph>& flows_of(const Job& job);
}  // namespace detail

struct JobOptions {
  /// Keys every random number of the job.
  std::uint64_t seed = 0;
};

struct InputOptions {
  /// False keeps the input out of the batch even if its first size is the batch's.
  bool batch = true;
};

struct VariableOptions {
  DType dtype = DType::f32;
  /// Whether `minimize` updates it.
  bool trainable = true;
  /// Its layout on each axis of the current placement's mesh: split or broadcast. By default, all broadcast.
  std::vector<Sbp> sbp{};
  std::optional<Regularizer> regularizer{};
};

struct OutputOptions {
  /// Leaves the result in the memory of the current placement's first device, even if that is a GPU.
  bool on_device = false;
};

/// While it lives, what is added to its job is in a named range.
class [[nodiscard]] NamedRange {
 public:
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;
  ~NamedRange();

 private:
  friend class Job;
  NamedRange(std::shared_ptr<detail::Graph> graph, std::shared_ptr<detail::FlowGraph> flows,
             std::string path);

  std::shared_ptr<detail::Graph> graph_;
  std::shared_ptr<detail::FlowGraph> flows_;
  std::size_t outer_;
};

/// While it lives, what is added to its job is computed again in the backward pass, and not kept for it.
class [[nodiscard]] Recomputation {
 public:
  Recomputation(const Recomputation&) = delete;
  Recomputation& operator=(const Recomputation&) = delete;
  ~Recomputation();

 private:
  friend class Job;
  explicit Recomputation(std::shared_ptr<detail::Graph> graph);

  std::shared_ptr<detail::Graph> graph_;
  std::size_t outer_;
};

/// What to compute, in steps on tensors or in flows of items, and on which devices. One thread at a time
/// builds a job, and its values and flows may outlive it. Whatever does not fit throws `CompileError`, and
/// leaves the job usable.
class Job {
 public:
  explicit Job(std::string name, const JobOptions& options = {});
  Job(Job&&) = default;
  Job& operator=(Job&&) = default;

  const std::string& name() const;

  /// Places all the values that follow; at first that is `cpu(0)`. Each change begins a pipeline stage.
  void on(const Placement& placement, Where where = Where::current());

  /// Names the operators and stages that are added while the result lives, and their gradients, for traces.
  /// Ranges nest, and change nothing in how the job runs.
  NamedRange range(const std::string& name, Where where = Where::current());
  /// Begins a region of which only the inputs, and the values that are used after it, are kept for the
  /// backward pass. One inside another is part of it. The results stay the same.
  Recomputation recompute();

  /// A tensor that each step is fed. The first axis of the first input is the batch, and other inputs of the
  /// same first size share it. That size is an upper bound: a step may be fed fewer rows.
  Value input(const std::string& name, const Shape& shape, DType dtype = DType::f32,
              const InputOptions& options = {}, Where where = Where::current());
  Value input(const std::string& name, const Shape& shape, const InputOptions& options,
              Where where = Where::current());

  /// A tensor that lasts from step to step, and that a session's jobs share by name. The value is what the
  /// variable holds when the step begins. Naming one again gives the same variable.
  Value variable(const std::string& name, const Shape& shape, const Initializer& initializer,
                 const VariableOptions& options = {}, Where where = Where::current());

  /// A tensor filled with one number.
  Value constant(const Shape& shape, double value, DType dtype = DType::f32, Where where = Where::current());
  /// A copy of `tensor`.
  Value constant(const Tensor& tensor, Where where = Where::current());

  /// Makes `value` a result of each step.
  void output(const std::string& name, const Value& value, Where where = Where::current());
  void output(const std::string& name, const Value& value, const OutputOptions& options,
              Where where = Where::current());

  /// Updates, once in each step, every trainable variable that `loss` depends on. What is minimized is the
  /// mean of all the elements that `loss` has in the step.
  void minimize(const Value& loss, const Optimizer& optimizer, Where where = Where::current());
  void minimize(const Value& loss, const Optimizer& optimizer, const MinimizeOptions& options,
                Where where = Where::current());

  /// A flow of what `function()` returns, until that is an empty `std::optional` or nothing reads the flow.
  /// A function that takes a `const Bookmark&` is told on each call where the job stood in the checkpoint
  /// that was loaded before its flows started, if any.
  template <class F>
  auto source(const std::string& name, F function, const StageOptions& options = {},
              Where where = Where::current()) {
    return detail::add_source(flows(), name, std::move(function), options, where);
  }

  /// The start of a loop. It needs enough initial items for all the stages in it to fire.
  template <class T>
  Feedback<T> feedback(const std::string& name, std::vector<T> initial, const StageOptions& options = {},
                       Where where = Where::current()) {
    detail::Stage stage(name, detail::StageKind::feedback, options, where);
    stage.initial_tokens = std::ssize(initial);
    stage.owns_items = true;
    stage.code = detail::code_of<T, detail::is_copyable<T>>(detail::FeedbackBody<T>(std::move(initial)));
    return Feedback<T>(detail::add_first_stage(std::move(stage), flows()));
  }

  /// A flow that the program feeds with `Session::push`. Of the options, only `depth` applies.
  template <class T>
  Inlet<T> inlet(const std::string& name, const StageOptions& options = {}, Where where = Where::current()) {
    detail::Stage stage(name, detail::StageKind::inlet, {.depth = options.depth}, where);
    stage.code = detail::code_of<T, true>(detail::InletBody<T>());
    return Inlet<T>(detail::add_first_stage(std::move(stage), flows()));
  }

  /// Runs a step of the job's tensor part for each item, which has the step's feeds, and gives the steps'
  /// results. The flow's stages overlap with the steps, as the steps do with each other.
  Flow<Tensors> steps(const Flow<Tensors>& feeds, Where where = Where::current());

 private:
  friend detail::Graph& detail::graph_of(const Job& job);
  friend const std::shared_ptr<detail::FlowGraph>& detail::flows_of(const Job& job);

  detail::Graph& graph() const;
  const std::shared_ptr<detail::FlowGraph>& flows() const;

  std::shared_ptr<detail::Graph> graph_;
  std::shared_ptr<detail::FlowGraph> flows_;
};

/// The job's operators, one to a line.
std::string to_string(const Job& job);
std::ostream& operator<<(std::ostream& out, const Job& job);

}  // namespace weir
