// A random operator ends its inputs with the step and, for each axis, the numbers of its positions on that
// axis. Splitting those along with the result tells each piece and each device which elements it has.

#include <weir/boxing/distribution.hpp>
#include <weir/graph/build.hpp>
#include <weir/graph/operators/boxing.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/initializers.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/graph/random.hpp>
#include <weir/register/visit.hpp>

namespace weir::detail {
namespace {

// The axes of the result, from the inputs that begin with the step.
std::vector<Extent> drawn_axes(const Call& call, std::size_t step_input) {
  const Shape whole(attribute<Integers>(call.attributes, "whole"));
  whole.elements();  // Refuses impossible sizes.
  if (call.inputs.size() != step_input + 1 + whole.rank() || call.inputs[step_input] != Type{DType::i64})
    fail("it needs the step as an i64 scalar, and positions for each of {} axes", whole.rank());
  std::vector<Extent> axes;
  for (const Type& positions : std::span(call.inputs).subspan(step_input + 1)) {
    if (positions.dtype != DType::i64 || positions.rank() != 1 || positions.largest()[0] > whole[axes.size()])
      fail("the positions must be vectors of i64 that fit into {}", to_string(whole));
    axes.push_back(positions.axes[0]);
  }
  return axes;
}

// The inputs before the step have the shape of the result.
std::vector<Signature> drawing_splits(const Call& call, std::size_t step_input) {
  std::vector<Signature> signatures(call.inputs.size() - step_input - 1);
  for (std::size_t axis = 0; axis < signatures.size(); ++axis) {
    signatures[axis] = {std::vector(step_input, Layout::split(axis)), {Layout::split(axis)}};
    signatures[axis].inputs.resize(call.inputs.size(), Layout::broadcast());
    signatures[axis].inputs[step_input + 1 + axis] = Layout::split(0);
  }
  return signatures;
}

// The positions on one axis of its input.
const Operator& positions_operator() {
  static const Operator op{
      .name = "iota",
      .infer =
          [](const Call& call) {
            const auto axis = attribute<std::int64_t>(call.attributes, "axis");
            if (axis < 0 || axis >= std::ssize(call.inputs[0].axes)) fail("its input has no axis {}", axis);
            return std::vector<Type>{{DType::i64, {call.inputs[0].axes[axis]}}};
          },
      .shape_only = 0,
  };
  return op;
}

std::vector<Type> dropout_type(const Call& call) {
  const auto probability = attribute<double>(call.attributes, "probability");
  if (!(probability >= 0) || probability > 1)
    fail("the probability must be from 0 to 1, not {}", probability);
  expect_floating(call.inputs[0]);
  if (drawn_axes(call, 1) != call.inputs[0].axes) fail("it needs one position for each element of each axis");
  return {call.inputs[0]};
}

const Operator& dropout_operator() {
  static const Operator op{
      .name = "dropout",
      .infer = dropout_type,
      .gradient =
          [](const Backward& back, std::size_t) {
            std::vector<Value> inputs = back.inputs;
            inputs[0] = back.gradients[0];
            return apply(dropout_operator(), inputs, back.attributes);
          },
      .splits =
          [](const Call& call) {
            std::vector<Signature> signatures = drawing_splits(call, 1);
            signatures.push_back({std::vector(call.inputs.size(), Layout::broadcast()), {Layout::partial()}});
            signatures.back().inputs[0] = Layout::partial();
            return signatures;
          },
      .in_place = {{.input = 0, .output = 0}},
      .halves = Halves::accepted,
  };
  return op;
}

// The kernels are the initializers'.
Operator distribution_operator(std::string name) {
  return {
      .name = std::move(name),
      .infer =
          [](const Call& call) {
            const auto dtype = static_cast<std::size_t>(attribute<std::int64_t>(call.attributes, "dtype"));
            if (dtype >= all_dtypes.size()) fail("{} is not a data type", dtype);
            return std::vector<Type>{{static_cast<DType>(dtype), drawn_axes(call, 0)}};
          },
      .splits = [](const Call& call) { return drawing_splits(call, 0); },
  };
}

const std::array<Operator, 3>& distribution_operators() {
  static const std::array all{distribution_operator("uniform"), distribution_operator("normal"),
                              distribution_operator("truncated_normal")};
  return all;
}

// The step, counted from 1 since initializers draw as step 0. Each name has a counter of its own, so that
// none ties two stages together. Only the addition reads the variable, so no backward pass holds it up.
Value next_draw(Graph& graph, const std::string& name) {
  if (name.empty()) fail_at(graph.site.where, "random numbers need a name");
  const std::string counter = name + "/draws";
  if (const std::optional<Ref> earlier = graph.find(op::assign(), counter)) {
    fail_at(graph.site.where, "{} already draws the random numbers \"{}\"; choose another name",
            to_string(graph[*earlier].site.where), name);
  }
  const Value before = declare_variable(graph, counter, {DType::i64}, init::zeros(), {.trainable = false});
  const Value step = before + 1.0;
  assign(before, step);
  return step;
}

// The step and the positions. Firings follow each other on the first axis, as the pieces of an `unpack` do.
std::vector<Value> coordinates_like(const Value& like, const std::string& name) {
  Graph& graph = graph_of(like);
  const std::int64_t rate = like.rate();
  std::vector<Value> inputs{repeat(next_draw(graph, name), rate)};
  for (const std::int64_t axis : all_axes(like.shape().rank()))
    inputs.push_back(apply(positions_operator(), {like}, {{"axis", axis}}));
  if (rate > 1)
    inputs[1] = inputs[1] + unpack(iota(graph, rate) * static_cast<double>(like.shape()[0]), rate);
  return inputs;
}

Value with_an_axis(const Value& x) { return x.shape().rank() == 0 ? reshape(x, {1}) : x; }

// An initializer as an operator that draws anew in each step.
class Drawing {
 public:
  Drawing(const Graph& graph, const std::string& name, const Type& type, const Initializer& initializer)
      : attributes_(initializer_attributes(graph, name, type, initializer)) {
    const auto kernel = std::get<std::string>(attributes_.extract("initializer").mapped());
    op_ = std::ranges::find(distribution_operators(), kernel, &Operator::name);
    if (op_ == distribution_operators().end())
      fail_at(graph.site.where, "the initializer of \"{}\" is not random; use a constant instead", name);
    const Shape whole = type.largest();
    attributes_["whole"] = Integers(whole.begin(), whole.end());
    attributes_["dtype"] = static_cast<std::int64_t>(type.dtype);
  }

  Value at(const std::vector<Value>& coordinates) const { return apply(*op_, coordinates, attributes_); }

 private:
  Attributes attributes_;
  const Operator* op_ = nullptr;
};

}  // namespace

std::vector<BuiltIn> random_kernels() {
  std::vector<BuiltIn> kernels{{.op = &positions_operator(), .inputs = 1},
                               {.op = &dropout_operator(), .inputs = BuiltIn::many}};
  for (const Operator& op : distribution_operators()) kernels.push_back({.op = &op, .inputs = BuiltIn::many});
  return kernels;
}

}  // namespace weir::detail

namespace weir {

Value dropout(const std::string& name, const Value& x, double probability, Where where) {
  const detail::Pin pin(x, where);
  if (!(probability >= 0) || probability > 1) {
    detail::fail_at(pin.where(), "dropout \"{}\" needs a probability from 0 to 1, not {}", name, probability);
  }
  if (!is_floating(x.dtype())) {
    detail::fail_at(pin.where(), "dropout \"{}\" needs floating-point values, not {}: cast them first", name,
                    to_string(x.dtype()));
  }
  if (probability == 0) return x;
  const Value array = detail::with_an_axis(x);
  const Shape whole = array.shape();
  std::vector<Value> inputs = detail::coordinates_like(array, name);
  inputs.insert(inputs.begin(), array);
  const Attributes attributes{{"probability", probability},
                              {"seed", static_cast<std::int64_t>(pin.graph().header.seed)},
                              {"name", name},
                              {"whole", Integers(whole.begin(), whole.end())}};
  return reshape(detail::apply(detail::dropout_operator(), inputs, attributes), x.shape());
}

Value random_source(Job& job, const std::string& name, const Shape& shape, const Initializer& initializer,
                    const RandomOptions& options, Where where) {
  const detail::Pin pin(detail::graph_of(job), where);
  const Type type = detail::type_of(job.constant(shape, 0, options.dtype));
  const detail::Drawing drawing(pin.graph(), name, type, initializer);
  if (!options.sbp.empty())
    detail::layouts_attribute(pin.graph(), options.sbp, type, fmt::format("\"{}\"", name));
  std::vector<Value> inputs{detail::next_draw(pin.graph(), name)};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const Value positions =
        detail::iota(pin.graph(), shape[axis], axis == 0 && options.batch && shape[0] > 0);
    std::vector<Sbp> layouts = options.sbp;
    for (Sbp& layout : layouts)
      layout = layout == Layout::split(axis) ? Layout::split(0) : Layout::broadcast();
    inputs.push_back(layouts.empty() ? positions : box(positions, layouts));
  }
  return options.sbp.empty() ? drawing.at(inputs) : box(drawing.at(inputs), options.sbp);
}

Value random_like(const std::string& name, const Value& like, const Initializer& initializer, Where where) {
  const detail::Pin pin(like, where);
  const Value array = detail::with_an_axis(like);
  const detail::Drawing drawing(pin.graph(), name, detail::type_of(array), initializer);
  return reshape(drawing.at(detail::coordinates_like(array, name)), like.shape());
}

}  // namespace weir
