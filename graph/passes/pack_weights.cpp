#include <map>
#include <tuple>

#include <weir/boxing/distribution.hpp>
#include <weir/graph/operators/fused.hpp>
#include <weir/graph/operators/matmul.hpp>
#include <weir/graph/passes/dependence.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/kernels/packing.hpp>

namespace weir::detail {

GraphPtr pack_weights(const Graph& graph) {
  const std::vector<Dependence> dependence = dependence_of(graph);
  std::map<std::tuple<Ref, bool, std::size_t>, Value> packed;

  return prune(*Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t) {
    if ((!node.is(op::matmul()) && !node.is(op::matmul_add())) || node.outputs[0].dtype != DType::f32 ||
        !is_on_cpu(graph.placement(node)))
      return to.copy(node);
    const std::optional<Ref> weight = reused_weight(graph, dependence, node);
    if (!weight) return to.copy(node);

    const bool transposed = flag(node.attributes, "transpose_b");
    const Shape shape = graph.type(*weight).largest();
    const std::int64_t columns = shape[transposed ? 0 : 1];
    const std::int64_t padded = packed_elements(shape[transposed ? 1 : 0], columns);
    if (padded >= 2 * shape.elements()) return to.copy(node);  // A narrow weight would be mostly padding.

    Value& known = packed[{*weight, transposed, node.site.stage}];
    if (!known) known = apply(op::pack_weights(), {to[*weight]}, {{"transpose", transposed}});
    Node product = node;
    product.attributes.erase("transpose_b");
    product.attributes.insert({{"packed", true}, {"columns", columns}});
    std::vector<Value> inputs = to.inputs(node);
    inputs[1] = repeat(known, node.rate);
    return to.copy(product, inputs);
  }));
}

}  // namespace weir::detail
