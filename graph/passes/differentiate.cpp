#include <algorithm>
#include <map>
#include <set>

#include <weir/graph/custom.hpp>
#include <weir/graph/extents.hpp>
#include <weir/graph/operators/optimizers.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/slices.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

using Gradients = std::map<Ref, Value>;

// Reverse-mode differentiation. A gradient node sits on the stage of the node that it differentiates, and the
// parts of a gradient are added where the value was made, so stages and skips need no handling of their own.
class Backpropagation {
 public:
  Backpropagation(Graph& graph, const std::set<Ref>& targets) : graph_(graph), varies_(graph) {
    for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
      const Node& node = graph.nodes()[index];
      bool has_varying_input = false;
      for (std::size_t input = 0; input < node.inputs.size(); ++input)
        has_varying_input |= is_wanted(node, input);
      for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
        varies_[{index, output}] = targets.contains({index, output}) ||
                                   (has_varying_input && is_floating(node.outputs[output].dtype));
      }
    }
  }

  // The gradients of all the values between the targets and `y`, given that each element of `y` has `seed`.
  Gradients from(const Value& y, const Value& seed) {
    const Site outer = graph_.site;
    parts_[handle_of(y).ref] = {broadcast_like(seed, y, all_axes(y.shape().rank()))};
    while (!parts_.empty()) step_back(parts_.rbegin()->first.node);
    graph_.site = outer;
    return std::move(totals_);
  }

 private:
  bool is_wanted(const Node& node, std::size_t input) const {
    return node.reads(input) && varies_[node.inputs[input]];
  }

  Value total(Ref ref) {
    const auto parts = parts_.extract(ref);
    if (parts.empty()) return {};
    Value sum;
    for (const Value& part : join_slice_gradients(parts.mapped())) sum = sum ? sum + part : part;
    return totals_[ref] = sum;
  }

  void step_back(std::uint32_t index) {
    const Node node = graph_.nodes()[index];  // A copy, since the graph grows.
    graph_.site = node.site;
    graph_.site.role = Role::backward;
    Backward back{.attributes = node.attributes};
    for (const Ref input : node.inputs) back.inputs.push_back(graph_.value(input));
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
      back.outputs.push_back(graph_.value({index, output}));
      back.gradients.push_back(total({index, output}));
    }
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (!is_wanted(node, input)) continue;
      if (const Value part = gradient(node, back, input)) parts_[node.inputs[input]].push_back(part);
    }
  }

  static Value gradient(const Node& node, const Backward& back, std::size_t input) {
    Value part;
    try {
      if (!node.op->gradient && is_custom(*node.op))
        fail(
            "it has no gradient; to differentiate through your own code, make it an Operator and set its "
            "`gradient`");
      if (!node.op->gradient) fail("it has no gradient");
      part = node.op->gradient(back, input);
    } catch (const CompileError&) {
      throw;
    } catch (const Error& error) {
      fail_at(node.site.where, "{}: {}", node.op->name, error.what());
    }
    const Value& x = back.inputs[input];
    if (part && (type_of(part) != type_of(x) || part.rate() != x.rate())) {
      fail_at(node.site.where,
              "{}: the gradient for input {} is {} at rate {}, but the input is {} at rate {}", node.op->name,
              input, to_string(type_of(part)), part.rate(), to_string(type_of(x)), x.rate());
    }
    return part;
  }

  Graph& graph_;
  ValueMap<bool> varies_;
  std::map<Ref, std::vector<Value>> parts_;
  Gradients totals_;
};

// One, or the loss scale, over the number of elements that `loss` has in a step. That comes from the shape
// before any cut, so the backward pass of the first piece need not wait for the last.
Value reciprocal_count(const Value& loss, const Value& loss_scale) {
  Graph& graph = graph_of(loss);
  Type whole = type_of(loss);
  if (std::ranges::count_if(whole.axes, [](const Extent& extent) { return !extent.cuts.empty(); }) > 1) {
    fail_at(graph.site.where, "minimize: the loss {} varies on two axes; reduce it first", to_string(whole));
  }
  std::int64_t wholes = loss.rate();
  for (Extent& extent : whole.axes) {
    for (const Cut& cut : extent.cuts) wholes /= cut.count;
    extent = uncut(extent);
  }
  const Value elements = count(shape_only(graph, whole, 1), all_axes(whole.rank()), wide_type(whole.dtype));
  Value share = 1.0 / static_cast<double>(wholes) / elements;
  if (loss_scale) share = share * cast(loss_scale, share.dtype());
  return repeat(cast(share, whole.dtype), loss.rate());
}

// The `watch_grad` nodes. Each becomes a kernel on the gradient, once for each loss that depends on its
// value.
class Watchers {
 public:
  explicit Watchers(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.op->form == Form::macro && node.op->kernel) unserved_.insert(nodes_.emplace_back(&node));
    }
  }

  void add_targets(const Rewriter& to, std::set<Ref>& targets) const {
    for (const Node* node : nodes_) {
      if (const Value& x = to[node->inputs[0]]) targets.insert(handle_of(x).ref);
    }
  }

  void serve(Rewriter& to, const Gradients& gradients, const Value& loss_scale) {
    for (const Node* node : nodes_) {
      const Value& x = to[node->inputs[0]];
      if (!x || !gradients.contains(handle_of(x).ref)) continue;
      Operator kernel = *node->op;
      kernel.form = Form::kernel;
      to.graph().site = {.where = node->site.where, .stage = node->site.stage, .role = Role::backward};
      Value gradient = gradients.at(handle_of(x).ref);
      if (flag(node->attributes, "widens")) gradient = cast(gradient, DType::f32);
      if (loss_scale) {
        const DType wide = wide_type(gradient.dtype());
        gradient =
            cast(cast(gradient, wide) / repeat(cast(loss_scale, wide), gradient.rate()), gradient.dtype());
      }
      call(kernel, {gradient});
      unserved_.erase(node);
    }
  }

  void expect_all_served() const {
    if (!unserved_.empty())
      fail_at((*unserved_.begin())->site.where, "watch_grad: no minimized loss depends on this value");
  }

 private:
  std::vector<const Node*> nodes_;
  std::set<const Node*> unserved_;
};

void minimize(Rewriter& to, const Value& loss, const Attributes& optimizer, Watchers& watchers) {
  Graph& graph = to.graph();
  std::set<Ref> trainable;
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.is(op::variable()) && flag(node.attributes, "trainable") && is_floating(node.outputs[0].dtype)) {
      trainable.insert({index});
    }
  }
  const Where where = graph.site.where;
  graph.site = {.where = where, .stage = node_of(loss).site.stage, .role = Role::backward};
  const Value loss_scale = flag(optimizer, "scales_loss") ? declare_loss_scale(graph) : Value();
  const Value seed = reciprocal_count(loss, loss_scale);
  std::set<Ref> targets = trainable;
  watchers.add_targets(to, targets);
  const Gradients gradients = Backpropagation(graph, targets).from(loss, seed);
  watchers.serve(to, gradients, loss_scale);

  std::erase_if(trainable, [&](Ref variable) { return !gradients.contains(variable); });
  if (trainable.empty())
    graph.note(fmt::format("the loss of {} reaches no trainable variable", to_string(where)));
  std::vector<Trained> all;
  all.reserve(trainable.size());
  for (const Ref variable : trainable) all.push_back({graph.value(variable), gradients.at(variable)});
  graph.site = {.where = where, .role = Role::update};
  add_updates(optimizer, std::move(all), loss_scale);
}

// All the `grad` nodes of one `y` share one backward pass.
class GradRequests {
 public:
  explicit GradRequests(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (node.is(op::grad())) wanted_[node.inputs[0]].push_back(node.inputs[1]);
    }
  }

  Value answer(Rewriter& to, const Node& node) {
    const Value& y = to[node.inputs[0]];
    const Value& x = to[node.inputs[1]];
    to.graph().site.role = Role::backward;
    const auto [known, is_first] = gradients_.try_emplace(node.inputs[0]);
    if (is_first) {
      std::set<Ref> targets;
      for (const Ref target : wanted_.at(node.inputs[0])) {
        if (to[target]) targets.insert(handle_of(to[target]).ref);  // A later one cannot affect y.
      }
      to.graph().site.stage = node_of(y).site.stage;
      const Value seed = scalar_like(y, 1);
      known->second = Backpropagation(to.graph(), targets).from(y, seed);
    }
    const auto found = known->second.find(handle_of(x).ref);
    if (found != known->second.end()) return found->second;
    return broadcast_like(scalar_like(x, 0), x, all_axes(x.shape().rank()));
  }

 private:
  std::map<Ref, std::vector<Ref>> wanted_;
  std::map<Ref, Gradients> gradients_;
};

}  // namespace

GraphPtr differentiate(const Graph& graph) {
  GradRequests requests(graph);
  Watchers watchers(graph);
  const GraphPtr result =
      Rewriter::run(graph, [&](Rewriter& to, const Node& node, std::uint32_t) -> std::vector<Value> {
        if (node.is(op::grad())) return {requests.answer(to, node)};
        if (node.is(op::minimize())) minimize(to, to[node.inputs[0]], node.attributes, watchers);
        return node.op->form == Form::macro ? std::vector<Value>{} : to.copy(node);
      });
  watchers.expect_all_served();
  return prune(*result);
}

}  // namespace weir::detail
