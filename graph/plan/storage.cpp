#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/plan/storage.hpp>

namespace weir::detail {

ValueMap<Storage> storage_of(const Graph& graph) {
  ValueMap<Storage> storage(graph);
  const auto size = static_cast<std::uint32_t>(graph.nodes().size());

  // Readers look back, through views and spreads, at what was written.
  for (std::uint32_t index = 0; index < size; ++index) {
    const Node& node = graph.nodes()[index];
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output)
      storage[{index, output}].root = {index, output};
    if (node.op->form != Form::view && node.op->form != Form::spread) continue;
    storage[{index}] = storage[node.inputs[0]];
    if (node.is(op::unpack())) storage[{index}].slices.push_back(index);
  }

  // Writers look ahead, through views and gathers, at what will be read.
  for (std::uint32_t index = size; index-- > 0;) {
    const Node& node = graph.nodes()[index];
    if (node.is(op::assign())) storage[node.inputs[1]] = {.root = node.inputs[0]};
    if (node.op->form != Form::gather) continue;
    Storage target = storage[{index}];
    (node.is(op::acc()) ? target.sums : target.slices).push_back(index);
    storage[behind_views(graph, node.inputs[0])] = target;
  }
  return storage;
}

}  // namespace weir::detail
