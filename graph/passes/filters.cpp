// Work on filters alone, which runs once for each version of them.

#include <algorithm>
#include <map>
#include <tuple>

#include <weir/boxing/distribution.hpp>
#include <weir/graph/operators/batch_norm.hpp>
#include <weir/graph/operators/convolution.hpp>
#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/windows.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/passes/dependence.hpp>
#include <weir/graph/passes/images.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/kernels/windows.hpp>

namespace weir::detail {
namespace {

using ReaderLists = ValueMap<std::vector<std::uint32_t>>;

bool is_convolution_for(const Graph& graph, const ReaderLists& readers, Ref ref, const Node& reader) {
  return graph[ref].is(op::conv2d()) && readers[ref].size() == 1 &&
         graph[ref].site.stage == reader.site.stage && graph.type(ref) == reader.outputs[0];
}

// Whether `bias` has an element for each channel of a convolution's result, and is broadcast over the rest.
bool is_bias_of(const Node& convolution, const Type& bias) {
  const std::size_t axis = channel_axis(convolution.attributes);
  std::vector<Extent> wanted(4, Extent::fixed(1));
  wanted[axis] = convolution.outputs[0].axes[axis];
  std::vector<Extent> given(4 - bias.rank(), Extent::fixed(1));
  given.insert(given.end(), bias.axes.begin(), bias.axes.end());
  return given == wanted && (bias.rank() == 1 || bias.is_fixed()) && bias.rank() > 0;
}

GraphPtr fold_biases(const Graph& graph) {
  const ReaderLists readers = readers_of(graph);
  return prune(*Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t) {
    for (std::size_t side = 0; node.is(op::add()) && side < 2; ++side) {
      const Node& convolution = graph[node.inputs[side]];
      const Ref bias = node.inputs[1 - side];
      if (!is_convolution_for(graph, readers, node.inputs[side], node) ||
          !is_bias_of(convolution, graph.type(bias)))
        continue;
      std::vector<Value> inputs = to.inputs(convolution);
      const Value once = to[unrepeated(graph, bias)];
      const Value vector = cast(reshape(once, {once.shape().elements()}), wide_type(once.dtype()));
      inputs.push_back(repeat(vector, node.rate / once.rate()));
      return to.copy(convolution, inputs);
    }
    return to.copy(node);
  }));
}

GraphPtr fold_scales(const Graph& graph) {
  const ReaderLists readers = readers_of(graph);
  const std::vector<Dependence> dependence = dependence_of(graph);
  const auto are_factors_constant = [&](const Node& node) {
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(), [&](Ref input) {
      return dependence[input.node] == Dependence::constant && graph[unrepeated(graph, input)].rate == 1;
    });
  };
  return prune(*Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t) {
    if (!node.is(op::scale_channels()) || !is_convolution_for(graph, readers, node.inputs[0], node))
      return to.copy(node);
    const Node& convolution = graph[node.inputs[0]];
    if (channel_axis(node.attributes) != channel_axis(convolution.attributes) ||
        !are_factors_constant(node) || !are_factors_constant(convolution)) {
      return to.copy(node);
    }
    const auto once = [&](Ref ref) { return to[unrepeated(graph, ref)]; };
    const Value scale = once(node.inputs[1]);
    const Value filter = once(convolution.inputs[1]);
    const Value scaled = cast(filter, scale.dtype()) * reshape(scale, {scale.shape()[0], 1, 1, 1});
    Value bias = once(node.inputs[2]);
    if (convolution.inputs.size() > 2) bias = once(convolution.inputs[2]) * scale + bias;
    return to.copy(convolution, {to[convolution.inputs[0]], repeat(cast(scaled, filter.dtype()), node.rate),
                                 repeat(bias, node.rate)});
  }));
}

GraphPtr pack_reused_filters(const Graph& graph) {
  const std::vector<Dependence> dependence = dependence_of(graph);
  std::map<std::tuple<Ref, std::string, std::size_t>, Value> packed;

  return prune(*Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t) {
    const bool backward = node.is(op::conv2d_input_gradient());
    if ((!backward && !node.is(op::conv2d())) || !is_on_cpu(graph.placement(node))) return to.copy(node);
    const std::optional<Ref> filter = reused_weight(graph, dependence, node);
    const WindowProblem problem = WindowProblem::of(kernel_spec(graph, node));
    if (!filter || !problem.is_dense()) return to.copy(node);

    Attributes packing{{"backward", backward}, {"winograd", problem.suits_winograd()}};
    for (const char* name : {"strides", "dilations", "padding"}) packing[name] = node.attributes.at(name);
    Value& known = packed[{*filter, describe(packing), node.site.stage}];
    if (!known) known = apply(op::pack_filter(), {to[*filter]}, packing);
    const Shape shape = graph.type(*filter).largest();
    Node convolution = node;
    convolution.attributes.insert({{"packed", true},
                                   {"winograd", problem.suits_winograd()},
                                   {"filter", Integers(shape.begin(), shape.end())}});
    std::vector<Value> inputs = to.inputs(node);
    inputs[1] = repeat(known, node.rate);
    return to.copy(convolution, inputs);
  }));
}

}  // namespace

GraphPtr fold_into_convolutions(const GraphPtr& graph) {
  return std::ranges::any_of(graph->nodes(), works_on_images) ? fold_scales(*fold_biases(*graph)) : graph;
}

GraphPtr pack_filters(const GraphPtr& graph) {
  return std::ranges::any_of(graph->nodes(), works_on_images) ? pack_reused_filters(*graph) : graph;
}

}  // namespace weir::detail
