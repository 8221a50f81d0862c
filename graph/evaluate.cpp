#include <algorithm>
#include <exception>

#include <weir/boxing/balance.hpp>
#include <weir/graph/evaluate.hpp>
#include <weir/graph/extents.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/plan/feeds.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/kernels/cpu/backend.hpp>

namespace weir {
namespace detail {
namespace {

// A value's tensors in one step: one for each firing.
using Firings = std::vector<Tensor>;

class Interpreter {
 public:
  Interpreter(const Graph& graph, const Tensors& feeds, const Tensors& variables)
      : graph_(graph),
        feeds_(feeds),
        variables_(variables),
        rows_(check_feeds(describe_feeds(graph), feeds)),
        values_(graph) {}

  void run() {
    const auto readers = readers_of(graph_);
    for (std::uint32_t index = 0; index < graph_.nodes().size(); ++index) {
      const Node& node = graph_.nodes()[index];
      try {
        compute(node, index);
      } catch (const std::exception& error) {
        std::throw_with_nested(RunError(fmt::format("{} failed: {}", describe(node), error.what())));
      }
      for (const Ref input : node.inputs) {
        if (!readers[input].empty() && readers[input].back() == index) values_[input] = {};
      }
    }
  }

  Tensors results;
  Tensors next_variables;

 private:
  void compute(const Node& node, std::uint32_t index) {
    if (node.is(op::output())) {
      results[node.name] = values_[node.inputs[0]][0].clone();
    } else if (node.is(op::assign())) {
      next_variables[node.name] = values_[node.inputs[1]][0].clone();
    } else if (node.is(op::input())) {
      values_[{index}] = {feeds_.at(node.name)};
    } else if (node.is(op::variable())) {
      values_[{index}] = {read_variable(node)};
    } else if (node.is(op::ssp())) {
      values_[{index}] = {shift_history(node)};
    } else if (node.op->form == Form::kernel) {
      run_kernel(node, index);
    } else if (!node.is(op::shape())) {
      for (std::int64_t firing = 0; firing < node.rate; ++firing)
        values_[{index}].push_back(rearranged(node, firing));
    }
  }

  Tensor allocate(const Node& node, std::size_t output, std::int64_t firing) const {
    return Tensor(shape_at(node.outputs[output], {rows_, firing, node.rate}), node.outputs[output].dtype);
  }

  void launch(const std::unique_ptr<Kernel>& kernel, const std::vector<Region>& inputs,
              const std::vector<Region>& outputs, bool accumulate = false) const {
    const std::shared_ptr<std::byte> workspace = backend_->allocate({}, kernel->workspace_bytes());
    kernel->run(
        {.inputs = inputs, .outputs = outputs, .workspace = workspace.get(), .accumulate = accumulate});
  }

  Tensor stored_or(const std::string& name, const Type& type,
                   const std::function<Tensor()>& otherwise) const {
    const auto found = variables_.find(name);
    if (found == variables_.end()) return otherwise();
    const Type given = Type::fixed(found->second.dtype(), found->second.shape());
    if (given != type) fail("\"{}\" is {}, but was given as {}", name, to_string(type), to_string(given));
    return found->second;
  }

  Tensor read_variable(const Node& node) {
    return next_variables[node.name] = stored_or(node.name, node.outputs[0], [&] {
             Tensor first = allocate(node, 0, 0);
             launch(backend_->make_kernel(initializer_spec(node.attributes, node.outputs[0])), {},
                    {region_of(first)});
             return first;
           });
  }

  // Each stored version moves one place further back, and the oldest is the result.
  Tensor shift_history(const Node& node) {
    const Tensor current = values_[node.inputs[0]][0];
    Tensor newer = current;
    for (std::int64_t age = 1; age < attribute<std::int64_t>(node.attributes, "versions"); ++age) {
      const std::string name = fmt::format("{}/{} back", graph_[node.inputs[0]].name, age);
      next_variables[name] = newer;
      newer = stored_or(name, node.outputs[0], [&] { return Tensor(current); });
    }
    return newer;
  }

  void run_kernel(const Node& node, std::uint32_t index) {
    KernelSpec spec = kernel_spec(graph_, node);
    spec.device = {};
    const std::unique_ptr<Kernel> kernel =
        is_custom(*node.op) ? make_custom_kernel(node, spec) : backend_->make_kernel(spec);
    for (std::int64_t firing = 0; firing < node.rate; ++firing) {
      std::vector<Region> inputs;
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const Type& type = graph_.type(node.inputs[input]);
        inputs.push_back(node.reads(input) ? region_of(values_[node.inputs[input]][firing])
                                           : Region{.shape = shape_at(type, {rows_, firing, node.rate}),
                                                    .dtype = type.dtype});
      }
      std::vector<Region> outputs;
      outputs.reserve(node.outputs.size());
      for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
        outputs.push_back(region_of(values_[{index, output}].emplace_back(allocate(node, output, firing))));
      }
      launch(kernel, inputs, outputs);
    }
  }

  // Reshape and the rate primitives, each by plain copying.
  Tensor rearranged(const Node& node, std::int64_t firing) const {
    const Firings& inputs = values_[node.inputs[0]];
    const std::int64_t count = node.op->form == Form::view ? 1 : cut_of(node).count;
    if (node.is(op::repeat())) return inputs[firing / count];
    Tensor result = allocate(node, 0, firing);
    if (node.op->form == Form::gather) {
      auto end = result.bytes().begin();
      for (const Tensor& piece : std::span(inputs).subspan(firing * count, count)) {
        const std::vector<Region> from{region_of(piece)};
        if (node.is(op::pack())) end = std::ranges::copy(piece.bytes(), end).out;
        if (node.is(op::acc()))
          launch(backend_->make_kernel({"copy", {}, from, from}), from, {region_of(result)},
                 /*accumulate=*/true);
      }
      return result;
    }
    Tensor source = inputs[firing / count];
    if (node.is(op::unpack())) {
      const auto group = attribute<std::int64_t>(node.attributes, "group");
      const Interval piece = balanced_piece(source.shape()[0] / group, count, firing % count);
      source = source.rows(piece.first * group, piece.size * group);
    }
    std::ranges::copy(source.bytes(), result.bytes().begin());
    return result;
  }

  const Graph& graph_;
  const Tensors& feeds_;
  const Tensors& variables_;
  std::int64_t rows_;
  ValueMap<Firings> values_;
  std::unique_ptr<Backend> backend_ = make_cpu_backend();
};

// The nodes that `value` depends on, with `value` as their only output.
GraphPtr slice_for(const Value& value, const Where& where) {
  const Graph& graph = graph_of(value, where);
  const Ref ref = detail::handle_of(value).ref;
  std::vector<bool> needed(graph.nodes().size());
  needed[ref.node] = true;
  for (std::size_t index = needed.size(); index-- > 0;) {
    if (!needed[index]) continue;
    for (const Ref input : graph.nodes()[index].inputs) needed[input.node] = true;
  }
  return Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t index) {
    std::vector<Value> outputs = needed[index] ? to.copy(node) : std::vector<Value>{};
    to.graph().site.where = where;
    if (index == ref.node) declare_output(to.graph(), "value", outputs[ref.output]);
    return outputs;
  });
}

}  // namespace
}  // namespace detail

Tensors evaluate(const Job& job, const Tensors& feeds, Tensors& variables) {
  const detail::GraphPtr graph = detail::differentiate(*detail::infer(detail::graph_of(job)));
  detail::Interpreter interpreter(*graph, feeds, variables);
  interpreter.run();
  for (const auto& [name, tensor] : interpreter.next_variables) variables[name] = tensor;
  return interpreter.results;
}

Tensors evaluate(const Job& job, const Tensors& feeds) {
  Tensors variables;
  return evaluate(job, feeds, variables);
}

Tensor evaluate(const Value& value, const Tensors& feeds, const Tensors& variables, Where where) {
  const detail::GraphPtr graph = detail::differentiate(*detail::infer(*detail::slice_for(value, where)));
  Tensors used = feeds;
  std::erase_if(used, [&](const auto& feed) { return !graph->find(detail::op::input(), feed.first); });
  detail::Interpreter interpreter(*graph, used, variables);
  interpreter.run();
  return interpreter.results.at("value");
}

}  // namespace weir
