#include <algorithm>

#include <weir/boxing/distribution.hpp>
#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/passes/dependence.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>

namespace weir::detail {
namespace {

class CopyPlacer {
 public:
  explicit CopyPlacer(const Graph& graph)
      : graph_(graph), readers_(readers_of(graph)), copied_(graph.nodes().size()) {}

  std::vector<Value> rewrite(Rewriter& to, const Node& node, std::uint32_t index) {
    std::vector<Value> inputs = to.inputs(node);
    if (node.op->form == Form::gather && !can_write_into(node)) {
      copied_[index] = true;
      // The copy joins the producer's task, unless that is a conversion.
      to.graph().site = graph_[node.inputs[0]].site;
      if (!is_host(graph_.placement(node)) || !is_host(graph_.placement(graph_[node.inputs[0]])))
        to.graph().site.stage = node.site.stage;
      inputs[0] = copy_of(inputs[0]);
    }
    if (node.is(op::assign()) && !can_update_in_place(node.inputs[1].node)) {
      // A writer waits for its variable's readers. If writers read each other's variables, as in a swap,
      // they would wait for each other, so they read a copy.
      if (written_variable_behind(node.inputs[1])) inputs[1] = copy_of(inputs[1]);
      to.graph().site.stage = graph_[node.inputs[0]].site.stage;
      inputs[1] = copy_of(inputs[1]);
    }
    return to.copy(node, inputs);
  }

 private:
  static Value copy_of(const Value& value) { return apply(op::copy(), {value}); }
  static bool is_plain_kernel(const Node& node) {
    return node.op->form == Form::kernel && !node.is(op::ssp()) && !node.transfer;
  }

  // Whether the kernel behind a gather, through any views and other gathers, works for that gather alone.
  bool can_write_into(const Node& gather) const {
    Ref ref = gather.inputs[0];
    for (; readers_[ref].size() == 1; ref = graph_[ref].inputs[0]) {
      if (copied_[ref.node]) return true;
      if (graph_[ref].op->form == Form::view || graph_[ref].op->form == Form::gather) continue;
      if (!is_plain_kernel(graph_[ref])) return false;
      if (!gather.is(op::acc())) return true;
      return ref.output == 0 && needs_of(graph_[ref], kernel_spec(graph_, graph_[ref])).can_accumulate;
    }
    return false;
  }

  bool written_variable_behind(Ref ref) const {
    return is_written_variable(graph_, graph_[viewed_value(graph_, ref)]);
  }

  // Whether a kernel does nothing but write variables on its own device, and reads no written variable
  // other than those, each in a way that allows writing over it.
  bool can_update_in_place(std::uint32_t index) const {
    const Node& node = graph_.nodes()[index];
    if (!is_plain_kernel(node)) return false;
    std::vector<Ref> variables;
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
      const std::vector<std::uint32_t>& readers = readers_[{index, output}];
      if (readers.size() != 1 || !graph_.nodes()[readers[0]].is(op::assign())) return false;
      variables.push_back(graph_.nodes()[readers[0]].inputs[0]);
      if (graph_.placement(graph_[variables.back()]) != graph_.placement(node)) return false;
    }
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const auto overwrites = [&](const InPlace& pair) {
        return pair.input == input && variables[pair.output] == node.inputs[input];
      };
      if (written_variable_behind(node.inputs[input]) &&
          std::ranges::none_of(node.op->in_place, overwrites)) {
        return false;
      }
    }
    return true;
  }

  const Graph& graph_;

  ValueMap<std::vector<std::uint32_t>> readers_;
  std::vector<bool> copied_;  // The gathers that were given a copy, which can both write and add.
};

}  // namespace

GraphPtr place_copies(const Graph& graph) {
  CopyPlacer placer(graph);
  return Rewriter::run(graph, std::bind_front(&CopyPlacer::rewrite, &placer));
}

}  // namespace weir::detail
