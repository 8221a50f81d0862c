#include <weir/graph/build.hpp>
#include <weir/graph/extents.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

constexpr std::int64_t max_versions = 4096;

std::int64_t count_of(const Attributes& attributes) { return attribute<std::int64_t>(attributes, "count"); }

// Pieces that are added up, or joined on another axis, must agree from `first_axis` on.
void expect_equal_pieces(const Call& call, std::size_t first_axis) {
  const Type& x = call.inputs[0];
  for (std::size_t axis = first_axis; axis < x.rank(); ++axis) {
    if (is_steady_at(x.axes[axis], call.rate / count_of(call.attributes))) continue;
    fail("the pieces differ in size on axis {}", axis);
  }
}

std::vector<Type> unpacked_type(const Call& call) {
  Type type = call.inputs[0];
  if (type.rank() == 0) fail("a scalar has no rows");
  const auto group = attribute<std::int64_t>(call.attributes, "group");
  const std::optional<Extent> rows = piece_of(type.axes[0], {call.rate, count_of(call.attributes)}, group);
  if (!rows) fail("it cannot divide a number of rows that varies in steps of {}", type.axes[0].unit);
  type.axes[0] = *rows;
  return {type};
}

std::vector<Type> packed_type(const Call& call) {
  expect_equal_pieces(call, 1);
  Type type = call.inputs[0];
  const std::int64_t count = count_of(call.attributes);
  const std::optional<Extent> rows = joined_pieces(type.axes[0], {call.rate / count, count});
  if (!rows) fail("uneven pieces must be packed by the counts that they were unpacked by");
  type.axes[0] = *rows;
  return {type};
}

Value pack_gradient(const Backward& back, std::size_t /*input*/) {
  const Extent piece = type_of(back.inputs[0]).axes[0];
  const bool was_cut = piece.cuts.size() > type_of(back.outputs[0]).axes[0].cuts.size();
  return unpack_groups(back.gradients[0], count_of(back.attributes), was_cut ? piece.unit : 1);
}

Value with_count(const Operator& op, const Value& x, std::int64_t count, const Where& where) {
  graph_of(x, where);
  return count == 1 ? x : apply(op, {x}, {{"count", count}}, where);
}

void expect_variable(const Value& value, std::string_view user, const Where& where) {
  const Node& node = node_of(value, where);
  if (!node.is(op::variable())) fail_at(where, "{} needs a variable, and was given {}", user, describe(node));
}

}  // namespace

const Operator& op::repeat() {
  static const Operator op{
      .name = "repeat",
      .infer = [](const Call& call) { return call.inputs; },
      .gradient = [](const Backward& back,
                     std::size_t) { return weir::acc(back.gradients[0], count_of(back.attributes)); },
      .form = Form::spread,
  };
  return op;
}

const Operator& op::acc() {
  static const Operator op{
      .name = "acc",
      .infer =
          [](const Call& call) {
            expect_number(call.inputs[0]);
            expect_equal_pieces(call, 0);
            return call.inputs;
          },
      .gradient = [](const Backward& back,
                     std::size_t) { return weir::repeat(back.gradients[0], count_of(back.attributes)); },
      .form = Form::gather,
  };
  return op;
}

const Operator& op::unpack() {
  static const Operator op{
      .name = "unpack",
      .infer = unpacked_type,
      .gradient = [](const Backward& back,
                     std::size_t) { return weir::pack(back.gradients[0], count_of(back.attributes)); },
      .form = Form::spread,
  };
  return op;
}

const Operator& op::pack() {
  static const Operator op{
      .name = "pack",
      .infer = packed_type,
      .gradient = pack_gradient,
      .form = Form::gather,
  };
  return op;
}

const Operator& op::ssp() {
  static const Operator op{
      .name = "ssp",
      .infer = [](const Call& call) { return call.inputs; },
      .gradient = [](const Backward& back, std::size_t) { return back.gradients[0]; },
  };
  return op;
}

const Operator& op::assign() {
  static const Operator op{
      .name = "assign",
      .infer =
          [](const Call& call) {
            if (call.inputs[0] != call.inputs[1]) fail("the value must have the variable's type and shape");
            return std::vector<Type>{};
          },
      .form = Form::effect,
  };
  return op;
}

Value unpack_groups(const Value& x, std::int64_t count, std::int64_t group) {
  return count == 1 ? x : apply(op::unpack(), {x}, {{"count", count}, {"group", group}});
}

Ref unrepeated(const Graph& graph, Ref ref) {
  while (graph[ref].is(op::repeat())) ref = graph[ref].inputs[0];
  return ref;
}

Cut cut_of(const Node& node) {
  const std::int64_t count = count_of(node.attributes);
  return {.outer = node.op->form == Form::spread ? node.rate / count : node.rate, .count = count};
}

}  // namespace weir::detail

namespace weir {

Value repeat(const Value& x, std::int64_t count, Where where) {
  return detail::with_count(detail::op::repeat(), x, count, where);
}

Value acc(const Value& x, std::int64_t count, Where where) {
  return detail::with_count(detail::op::acc(), x, count, where);
}

Value unpack(const Value& x, std::int64_t count, Where where) {
  const detail::Pin pin(x, where);
  return detail::unpack_groups(x, count, /*group=*/1);
}

Value pack(const Value& x, std::int64_t count, Where where) {
  const detail::Pin pin(x, where);
  return detail::with_count(detail::op::pack(), x.shape().rank() == 0 ? reshape(x, {1}) : x, count, where);
}

Ssp ssp(const Value& variable, std::int64_t versions, Where where) {
  detail::expect_variable(variable, "ssp", where);
  if (versions < 1 || versions > detail::max_versions) {
    detail::fail_at(where, "ssp keeps from 1 to {} versions, not {}", detail::max_versions, versions);
  }
  if (versions == 1) return {variable, variable};
  return {variable, detail::apply(detail::op::ssp(), {variable}, {{"versions", versions}}, where)};
}

void assign(const Value& variable, const Value& value, Where where) {
  const detail::Pin pin(variable, where);
  detail::expect_variable(variable, "assign", pin.where());
  const std::string name = detail::node_of(variable).name;
  if (const std::optional<detail::Ref> earlier = pin.graph().find(detail::op::assign(), name)) {
    detail::fail_at(pin.where(),
                    "a step can write \"{}\" only once, and {} writes it too; assign once, or minimize one "
                    "sum of the losses",
                    name, detail::to_string(pin.graph()[*earlier].site.where));
  }
  detail::add_node(pin.graph(), {.op = &detail::op::assign(), .name = name}, {variable, value}, where);
}

}  // namespace weir
