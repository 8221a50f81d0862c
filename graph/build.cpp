#include <algorithm>

#include <weir/graph/build.hpp>

namespace weir {

Shape Value::shape() const { return detail::type_of(*this).largest(); }
DType Value::dtype() const { return detail::type_of(*this).dtype; }
std::int64_t Value::rate() const { return detail::node_of(*this).rate; }

namespace detail {

Graph& graph_of(const Value& value, const Where& where) {
  if (!value) fail_at(where, "an empty weir::Value was used; assign it a value of a job first");
  return *detail::handle_of(value).graph;
}

const Node& node_of(const Value& value, const Where& where) {
  return graph_of(value, where)[detail::handle_of(value).ref];
}

Type type_of(const Value& value, const Where& where) {
  return graph_of(value, where).type(detail::handle_of(value).ref);
}

std::vector<Value> add_node(Graph& graph, Node node, const std::vector<Value>& inputs, const Where& where) {
  const Pin pin(graph, where);
  node.site = graph.site;
  node.inputs.clear();
  for (const Value& input : inputs) {
    const Graph& owner = graph_of(input, pin.where());
    if (&owner != &graph) {
      fail_at(pin.where(),
              R"({}: {} belongs to the job "{}", not to "{}"; jobs share only variables, by name)",
              node.op->name, describe(node_of(input)), owner.header.name, graph.header.name);
    }
    node.inputs.push_back(detail::handle_of(input).ref);
  }
  const std::uint32_t index = graph.add(std::move(node));
  std::vector<Value> outputs(graph.nodes()[index].outputs.size());
  for (std::uint32_t output = 0; output < outputs.size(); ++output)
    outputs[output] = graph.value({index, output});
  return outputs;
}

std::vector<Value> apply_all(const Operator& op, const std::vector<Value>& inputs, Attributes attributes,
                             const Where& where) {
  return add_node(graph_of(inputs.front(), where), {.op = &op, .attributes = std::move(attributes)}, inputs,
                  where);
}

Value apply(const Operator& op, const std::vector<Value>& inputs, Attributes attributes, const Where& where) {
  return apply_all(op, inputs, std::move(attributes), where).front();
}

std::vector<Value> apply_shared(const Operator& op, const std::vector<Value>& inputs, Attributes attributes) {
  Graph& graph = graph_of(inputs.front());
  const Node& last = graph.nodes().back();
  const auto ref_of = [](const Value& value) { return detail::handle_of(value).ref; };
  if (!last.is(op) || !std::ranges::equal(last.inputs, inputs, {}, {}, ref_of))
    return apply_all(op, inputs, std::move(attributes));
  std::vector<Value> outputs(last.outputs.size());
  for (std::uint32_t output = 0; output < outputs.size(); ++output)
    outputs[output] = graph.value({static_cast<std::uint32_t>(graph.nodes().size() - 1), output});
  return outputs;
}

}  // namespace detail
}  // namespace weir
