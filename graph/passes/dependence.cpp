#include <algorithm>

#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/dependence.hpp>

namespace weir::detail {

std::vector<Dependence> dependence_of(const Graph& graph) {
  std::vector<Dependence> result;
  result.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    Dependence own = Dependence::constant;
    if (node.is(op::ssp()) || is_written_variable(graph, node)) own = Dependence::weights;
    if (node.is(op::input()) || node.has_effects() || !std::ranges::all_of(node.outputs, &Type::is_fixed))
      own = Dependence::feeds;
    for (const Ref input : node.inputs) own = std::max(own, result[input.node]);
    result.push_back(own);
  }
  return result;
}

std::vector<bool> activations_in(const Graph& graph) {
  const std::vector<Dependence> dependence = dependence_of(graph);
  std::vector<bool> result;
  for (const Node& node : graph.nodes()) {
    const bool draws = node.op->form == Form::kernel && node.attributes.contains("seed");
    result.push_back(draws || dependence[result.size()] == Dependence::feeds ||
                     std::ranges::any_of(node.inputs, [&](Ref input) -> bool { return result[input.node]; }));
  }
  return result;
}

std::optional<Ref> reused_weight(const Graph& graph, const std::vector<Dependence>& dependence,
                                 const Node& node) {
  const Ref weight = unrepeated(graph, node.inputs[1]);
  const Dependence changes = dependence[weight.node];
  const bool is_reused = changes == Dependence::constant || (changes == Dependence::weights && node.rate > 1);
  return is_reused && graph[weight].rate == 1 ? std::optional(weight) : std::nullopt;
}

bool is_written_variable(const Graph& graph, const Node& node) {
  return node.is(op::variable()) && graph.find(op::assign(), node.name);
}

}  // namespace weir::detail
