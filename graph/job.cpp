#include <algorithm>
#include <ostream>
#include <utility>

#include <weir/graph/build.hpp>
#include <weir/graph/flows/flow_graph.hpp>
#include <weir/graph/job.hpp>
#include <weir/graph/operators/optimizers.hpp>
#include <weir/graph/operators/sources.hpp>

namespace weir {

using detail::Pin;

NamedRange::NamedRange(std::shared_ptr<detail::Graph> graph, std::shared_ptr<detail::FlowGraph> flows,
                       std::string path)
    : graph_(std::move(graph)),
      flows_(std::move(flows)),
      outer_(std::exchange(graph_->site.range, graph_->header.ranges.size())) {
  flows_->range = graph_->header.ranges.emplace_back(std::move(path));
}

NamedRange::~NamedRange() {
  graph_->site.range = outer_;
  flows_->range = graph_->header.ranges[outer_];
}

Recomputation::Recomputation(std::shared_ptr<detail::Graph> graph)
    : graph_(std::move(graph)), outer_(graph_->site.recomputed) {
  if (outer_ == 0) graph_->site.recomputed = ++graph_->header.regions;
}

Recomputation::~Recomputation() { graph_->site.recomputed = outer_; }

Job::Job(std::string name, const JobOptions& options)
    : graph_(std::make_shared<detail::Graph>(
          detail::GraphHeader{.name = std::move(name), .seed = options.seed})),
      flows_(std::make_shared<detail::FlowGraph>()) {}

detail::Graph& Job::graph() const {
  if (!graph_) detail::fail<CompileError>("a job was used after it was moved from");
  return *graph_;
}

const std::shared_ptr<detail::FlowGraph>& Job::flows() const {
  graph();
  return flows_;
}

detail::Graph& detail::graph_of(const Job& job) { return job.graph(); }

const std::shared_ptr<detail::FlowGraph>& detail::flows_of(const Job& job) { return job.flows(); }

const std::string& Job::name() const { return graph().header.name; }

// NOLINTBEGIN(readability-make-member-function-const): these change the job, through its pointer.

void Job::on(const Placement& placement, Where where) {
  detail::expect_placement(placement, where);
  std::vector<Placement>& stages = graph().header.stages;
  if (stages.back() != placement) stages.push_back(placement);
  graph().site.stage = stages.size() - 1;
}

NamedRange Job::range(const std::string& name, Where where) {
  if (name.empty()) detail::fail_at(where, "a range needs a name");
  const std::string& outer = graph().header.ranges[graph().site.range];
  std::string path = outer.empty() ? name : outer + "/" + name;
  if (std::ranges::count(path, '/') >= detail::max_range_nesting)
    detail::fail_at(where, "ranges are nested deeper than the limit of {} levels", detail::max_range_nesting);
  return {graph_, flows_, std::move(path)};
}

Recomputation Job::recompute() { return Recomputation(graph().shared_from_this()); }

Value Job::input(const std::string& name, const Shape& shape, DType dtype, const InputOptions& options,
                 Where where) {
  const Pin pin(graph(), where);
  return detail::declare_input(graph(), name, Type::fixed(dtype, shape), options.batch);
}

Value Job::input(const std::string& name, const Shape& shape, const InputOptions& options, Where where) {
  return input(name, shape, DType::f32, options, where);
}

Value Job::variable(const std::string& name, const Shape& shape, const Initializer& initializer,
                    const VariableOptions& options, Where where) {
  const Pin pin(graph(), where);
  return detail::declare_variable(graph(), name, Type::fixed(options.dtype, shape), initializer, options);
}

Value Job::constant(const Shape& shape, double value, DType dtype, Where where) {
  const Pin pin(graph(), where);
  return detail::filled(graph(), Type::fixed(dtype, shape), value);
}

Value Job::constant(const Tensor& tensor, Where where) {
  const Pin pin(graph(), where);
  return detail::literal(graph(), tensor);
}

void Job::output(const std::string& name, const Value& value, Where where) { output(name, value, {}, where); }

void Job::output(const std::string& name, const Value& value, const OutputOptions& options, Where where) {
  const Pin pin(graph(), where);
  detail::declare_output(graph(), name, value, options.on_device);
}

void Job::minimize(const Value& loss, const Optimizer& optimizer, Where where) {
  minimize(loss, optimizer, {}, where);
}

void Job::minimize(const Value& loss, const Optimizer& optimizer, const MinimizeOptions& options,
                   Where where) {
  const Pin pin(graph(), where);
  detail::declare_minimize(graph(), loss, optimizer, options);
}

Flow<Tensors> Job::steps(const Flow<Tensors>& feeds, Where where) {
  return Flow<Tensors>(flows()->add_steps(detail::handle_of(feeds), where));
}

// NOLINTEND(readability-make-member-function-const)

std::string to_string(const Job& job) {
  return to_string(detail::graph_of(job)) + to_string(*detail::flows_of(job));
}

std::ostream& operator<<(std::ostream& out, const Job& job) { return out << to_string(job); }

}  // namespace weir
