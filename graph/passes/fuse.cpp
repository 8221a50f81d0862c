#include <algorithm>
#include <map>

#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/fused.hpp>
#include <weir/graph/operators/matmul.hpp>
#include <weir/graph/operators/optimizers.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/passes/chains.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/phase.hpp>
#include <weir/graph/passes/rewrite.hpp>

namespace weir::detail {
namespace {

// Leaves to a kernel what it can do on the way: a matmul its bias and ReLU, a formula its broadcasts, and an
// update the widening of its gradient.
class Folder {
 public:
  explicit Folder(const Graph& graph) : graph_(graph), readers_(readers_of(graph)) {}

  std::vector<Value> rewrite(Rewriter& to, const Node& node, std::uint32_t index) const {
    if (node.is(op::relu())) {
      if (std::optional<Node> product = open_product(to, node, node.inputs[0])) {
        product->attributes["relu"] = true;
        return extended(to, *product, {});
      }
    }
    for (std::size_t side = 0; node.is(op::add()) && side < 2; ++side) {
      const std::optional<Node> product = open_product(to, node, node.inputs[side]);
      const Ref bias = node.inputs[1 - side];
      if (product && product->inputs.size() == 2 &&
          graph_.type(bias).axes == std::vector{product->outputs[0].axes[1]})
        return extended(to, *product, {to[bias]});
    }
    std::vector<Value> inputs = to.inputs(node);
    if (formula_named(node.op->name) == node.op) skip_broadcasts(to, node, inputs);
    if (is_update(*node.op) && widens_for_updates(node.inputs[1].node))
      inputs[1] = to[graph_[node.inputs[1]].inputs[0]];
    if (widens_for_updates(index))
      to.graph().site.role = Role::update;  // There it joins the gradient's norm.
    return to.copy(node, inputs);
  }

 private:
  // The matmul that now computes `ref`, if `reader` alone needs its result and it has no activation yet.
  std::optional<Node> open_product(const Rewriter& to, const Node& reader, Ref ref) const {
    const Node& product = node_of(to[ref]);
    const bool is_open = product.is(op::matmul()) && !flag(product.attributes, "relu");
    const bool is_beside = product.site.stage == reader.site.stage && product.site.role == reader.site.role;
    if (!is_open || !is_beside || readers_[ref].size() != 1) return std::nullopt;
    return product;
  }

  static std::vector<Value> extended(Rewriter& to, const Node& product, const std::vector<Value>& more) {
    std::vector<Value> inputs;
    inputs.reserve(product.inputs.size() + more.size());
    for (const Ref input : product.inputs) inputs.push_back(to.graph().value(input));
    inputs.insert(inputs.end(), more.begin(), more.end());
    return to.copy(product, inputs);
  }

  // NumPy's rule adds only leading axes, and some other input must still give the result its shape.
  void skip_broadcasts(const Rewriter& to, const Node& node, std::vector<Value>& inputs) const {
    for (std::size_t input = 0; input < inputs.size(); ++input) {
      const Node& source = graph_[node.inputs[input]];
      if (!source.is(op::broadcast()) || source.site.stage != node.site.stage) continue;
      const auto& missing = attribute<Integers>(source.attributes, "axes");
      const auto has_the_shape = [&](const Value& other) {
        return &other != &inputs[input] && type_of(other).axes == node.outputs[0].axes;
      };
      if (missing == all_axes(missing.size()) && std::ranges::any_of(inputs, has_the_shape))
        inputs[input] = to[source.inputs[0]];
    }
  }

  bool widens_for_updates(std::uint32_t index) const {
    const Node& node = graph_.nodes()[index];
    const auto updates_here = [&](std::uint32_t at) {
      const Node& reader = graph_.nodes()[at];
      return reader.site.role == Role::update && reader.site.stage == node.site.stage &&
             reader.op->form == Form::kernel && !reader.transfer;
    };
    return node.is(op::cast()) && is_widening(graph_.type(node.inputs[0]).dtype, node.outputs[0].dtype) &&
           std::ranges::all_of(readers_[{index}], updates_here);
  }

  const Graph& graph_;
  ValueMap<std::vector<std::uint32_t>> readers_;
};

// Lets a matmul add to a tensor that is there before it runs. The sum moves up to the matmul, so nothing
// lives longer; and the sum is all that the matmul leads to, so no schedule would have kept them apart.
class AddendFolder {
 public:
  explicit AddendFolder(const Graph& graph)
      : graph_(graph), readers_(readers_of(graph)), phases_(phases_of(graph)) {}

  std::vector<Value> rewrite(Rewriter& to, const Node& node, std::uint32_t index) {
    if (const auto sum = sums_.find(index); sum != sums_.end()) return {to[sum->second]};
    if (!node.is(op::matmul()) || flag(node.attributes, "relu")) return to.copy(node);

    std::vector<const Node*> views;
    Ref product{index};
    while (readers_[product].size() == 1 && graph_.nodes()[readers_[product][0]].op->form == Form::view) {
      product = {readers_[product][0]};
      views.insert(views.begin(), &graph_[product]);
    }
    const std::optional<Ref> other = addend_of(product, index);
    const Value addend = other ? unviewed(early(to, *other, index), views) : Value();
    if (!addend || type_of(addend) != node.outputs[0]) return to.copy(node);

    sums_[readers_[product][0]] = product;
    std::vector<Value> inputs = to.inputs(node);
    inputs.insert(inputs.begin() + 2, addend);
    return apply_all(op::matmul_add(), inputs, node.attributes);
  }

 private:
  std::optional<Ref> addend_of(Ref product, std::uint32_t matmul) const {
    if (readers_[product].size() != 1) return std::nullopt;
    const std::uint32_t index = readers_[product][0];
    const Node& sum = graph_.nodes()[index];
    if (!sum.is(op::add()) || phases_[index] != phases_[matmul]) return std::nullopt;
    const Ref other = sum.inputs[sum.inputs[0] == product ? 1 : 0];
    Ref stored = other;
    while (stored.node > matmul && graph_[stored].op->form == Form::view) stored = graph_[stored].inputs[0];
    if (stored.node > matmul || graph_.type(other) != graph_.type(product)) return std::nullopt;
    return other;
  }

  // The value may be a view that the old graph makes only later.
  Value early(Rewriter& to, Ref ref, std::uint32_t now) const {
    if (ref.node < now) return to[ref];
    return to.copy(graph_[ref], {early(to, graph_[ref].inputs[0], now)}).front();
  }

  // Undoes the reshapes, or gives nothing where the pieces of a shard do not allow that.
  static Value unviewed(Value value, const std::vector<const Node*>& views) {
    for (const Node* view : views) {
      Attributes back = view->attributes;
      std::swap(back.at("from"), back.at("to"));
      try {
        value = apply(*view->op, {value}, back);
      } catch (const CompileError&) {
        return {};
      }
    }
    return value;
  }

  const Graph& graph_;
  ValueMap<std::vector<std::uint32_t>> readers_;
  std::vector<Phase> phases_;
  // The additions that are done, each with the operand that now holds it.
  std::map<std::uint32_t, Ref> sums_;
};

}  // namespace

GraphPtr fuse(const Graph& graph) {
  const Folder folder(graph);
  const GraphPtr folded = prune(*Rewriter::run(graph, std::bind_front(&Folder::rewrite, &folder)));
  AddendFolder addends(*folded);
  const GraphPtr added = Rewriter::run(*folded, std::bind_front(&AddendFolder::rewrite, &addends));
  return prune(*fuse_chains(*added));
}

}  // namespace weir::detail
