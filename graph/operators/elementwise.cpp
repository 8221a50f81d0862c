#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <weir/graph/build.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/kernels/cpu/convert.hpp>
#include <weir/kernels/gelu.hpp>

namespace weir::detail {
namespace {

Type broadcast_type(const Call& call) {
  Type result{.dtype = call.inputs.front().dtype};
  const Extent one = Extent::fixed(1);
  for (const Type& type : call.inputs) {
    if (type.rank() > result.rank())
      result.axes.insert(result.axes.begin(), type.rank() - result.rank(), one);
    for (std::size_t axis = 0; axis < type.rank(); ++axis) {
      Extent& known = result.axes[result.rank() - type.rank() + axis];
      if (known == one) known = type.axes[axis];
      if (type.axes[axis] == one || type.axes[axis] == known) continue;
      fail("the sizes {} and {} cannot be broadcast together", to_string(known), to_string(type.axes[axis]));
    }
  }
  return result;
}

// Any axis of the result can be split, and with it every input that is not broadcast along it.
std::vector<Signature> elementwise_splits(const Call& call) {
  const Type result = broadcast_type(call);
  std::vector<Signature> signatures(result.rank());
  for (std::size_t axis = 0; axis < result.rank(); ++axis) {
    for (const Type& type : call.inputs) {
      const std::size_t missing = result.rank() - type.rank();
      const bool spans = axis >= missing && type.axes[axis - missing] == result.axes[axis];
      signatures[axis].inputs.push_back(spans ? Layout::split(axis - missing) : Layout::broadcast());
    }
    signatures[axis].outputs = {Layout::split(axis)};
  }
  return signatures;
}

const Operator& formula(std::string_view name);

// In a namespace of its own, since it has a `Signature` too.
namespace defined {
#define WEIR_FORMULA
#include <weir/kernels/formulas.inl>
#undef WEIR_FORMULA
}  // namespace defined

// What a derivative is written in.
struct Terms {
  static Value call(std::string_view name, const std::same_as<Value> auto&... inputs) {
    return apply(formula(name), {inputs...});
  }

  Value a;
  Value b;
  Value y;
  Value dy;
};

// Makes an operator of each definition.
class FormulaReader {
 public:
  template <std::size_t Inputs, bool TakesIntegers>
  void operator()(const char* name, defined::Signature<Inputs, 0, TakesIntegers> /*signature*/,
                  auto /*formula*/, auto... more) {
    begin(name, TakesIntegers ? expect_number : expect_floating);
    (add(more), ...);
    finish(Inputs);
  }

  std::vector<Operator> operators;

 private:
  using Derivative = Value (*)(const Terms&);

  void begin(const char* name, void (*expect)(const Type&)) {
    derivatives_.clear();
    operators.push_back({.name = name, .splits = elementwise_splits, .halves = Halves::accepted});
    operators.back().infer = [expect](const Call& call) {
      expect_one_dtype(call);
      expect(call.inputs.front());
      return std::vector{broadcast_type(call)};
    };
  }

  void add(Derivative derivative) { derivatives_.push_back(derivative); }
  void add(defined::Flat /*trait*/) { derivatives_.push_back(nullptr); }
  void add(defined::Delicate /*trait*/) { operators.back().halves = Halves::refused; }

  void add(defined::Additive /*trait*/) {
    operators.back().splits = [](const Call& call) {
      std::vector<Signature> signatures = elementwise_splits(call);
      signatures.push_back({std::vector(call.inputs.size(), Layout::partial()), {Layout::partial()}});
      return signatures;
    };
  }

  // Integer division would round each term.
  template <std::size_t Operands>
  void add(defined::Scaling<Operands> /*trait*/) {
    operators.back().splits = [](const Call& call) {
      std::vector<Signature> signatures = elementwise_splits(call);
      for (std::size_t input = 0; input < Operands && is_floating(call.inputs[0].dtype); ++input) {
        if (call.inputs[1 - input].rank() > 0) continue;
        signatures.push_back({std::vector(2, Layout::broadcast()), {Layout::partial()}});
        signatures.back().inputs[input] = Layout::partial();
      }
      return signatures;
    };
  }

  void finish(std::size_t inputs) {
    Operator& op = operators.back();
    if (derivatives_.size() != inputs) fail("the formula \"{}\" needs a derivative for each input", op.name);
    op.gradient = [derivatives = derivatives_](const Backward& back, std::size_t input) {
      if (derivatives[input] == nullptr) return Value();
      const Terms terms{back.inputs.front(), back.inputs.back(), back.outputs[0], back.gradients[0]};
      return sum_like(derivatives[input](terms), back.inputs[input]);
    };
    for (std::size_t input = 0; input < inputs; ++input) op.in_place.push_back({input, 0});
  }

  std::vector<Derivative> derivatives_;
};

// Of (condition, yes, no), which is the one formula whose inputs differ in type.
std::vector<Type> selection_type(const Call& call) {
  if (call.inputs[0].dtype != DType::boolean) fail("the condition must be boolean");
  expect_one_dtype({.inputs = {call.inputs[1], call.inputs[2]}});
  expect_number(call.inputs[1]);
  return {{call.inputs[1].dtype, broadcast_type(call).axes}};
}

const std::vector<Operator>& formulas() {
  static const std::vector<Operator> all = [] {
    FormulaReader reader;
    defined::for_each_formula(reader);
    std::ranges::find(reader.operators, "where", &Operator::name)->infer = selection_type;
    return reader.operators;
  }();
  return all;
}

const Operator& formula(std::string_view name) {
  const Operator* found = formula_named(name);
  if (found == nullptr) fail("there is no element-wise operator \"{}\"", name);
  return *found;
}

DType target_of_cast(const Call& call) {
  return static_cast<DType>(attribute<std::int64_t>(call.attributes, "to"));
}

// Terms that are widened first are added up in the wider type.
std::vector<Signature> cast_splits(const Call& call) {
  std::vector<Signature> signatures = elementwise_splits(call);
  if (is_widening(call.inputs[0].dtype, target_of_cast(call)))
    signatures.push_back({{Layout::partial()}, {Layout::partial()}});
  return signatures;
}

std::pair<Value, Value> values_of(const ValueOrNumber& left, const ValueOrNumber& right) {
  return {left.number ? scalar_like(right.value, *left.number) : left.value,
          right.number ? scalar_like(left.value, *right.number) : right.value};
}

Pin pin_at(const ValueOrNumber& left, const ValueOrNumber& right) {
  if (left.number && right.number) fail_at(left.where, "both sides are numbers; make one a job.constant");
  return {left.number ? right.value : left.value, left.where};
}

Value arithmetic(const Operator& op, const ValueOrNumber& left, const ValueOrNumber& right) {
  const Pin pin = pin_at(left, right);
  const auto [a, b] = values_of(left, right);
  return apply(op, {a, b});
}

}  // namespace

const Operator& op::add() { return formula("add"); }

const Operator& op::relu() { return formula("relu"); }

const Operator& op::cast() {
  static const Operator op{
      .name = "cast",
      .infer =
          [](const Call& call) { return std::vector<Type>{{target_of_cast(call), call.inputs[0].axes}}; },
      .gradient = [](const Backward& back,
                     std::size_t) { return weir::cast(back.gradients[0], back.inputs[0].dtype()); },
      .splits = cast_splits,
  };
  return op;
}

const Operator& op::copy() {
  static const Operator op{
      .name = "copy", .infer = [](const Call& call) { return call.inputs; }, .is_transfer = true};
  return op;
}

Value equal(const Value& a, const Value& b) { return apply(formula("equal"), {a, b}); }

Value sign(const Value& x) { return apply(formula("sign"), {x}); }

Value cosine(const Value& x) { return apply(formula("cos"), {x}); }

Value masked(const Value& x, const Value& mask) { return apply(formula("relu_grad"), {x, mask}); }

bool is_widening(DType from, DType to) { return from != to && wide_type(from) == to; }

double rounded_to_half(double number, DType dtype) {
  if (wide_type(dtype) == dtype) return number;
  std::uint16_t bits = 0;
  cpu_kernels::convert(&number, DType::f64, &bits, dtype, 1);
  cpu_kernels::convert(&bits, dtype, &number, DType::f64, 1);
  return number;
}

std::optional<double> scalar_constant(const Graph& graph, Ref ref) {
  ref = unrepeated(graph, ref);
  if (!graph[ref].is(op::fill()) || graph.type(ref).rank() > 0) return std::nullopt;
  return attribute<double>(graph[ref].attributes, "value");
}

const Operator* formula_named(std::string_view name) {
  const auto found = std::ranges::find(formulas(), name, &Operator::name);
  return found == formulas().end() ? nullptr : &*found;
}

std::vector<BuiltIn> elementwise_kernels() {
  std::vector<BuiltIn> kernels{{.op = &op::copy(), .inputs = 1}, {.op = &op::cast(), .inputs = 1}};
  // A formula may work in place on each of its inputs.
  for (const Operator& op : formulas()) kernels.push_back({.op = &op, .inputs = op.in_place.size()});
  return kernels;
}

}  // namespace weir::detail

namespace weir {

using detail::apply;
using detail::arithmetic;
using detail::formula;

Value operator+(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("add"), left, right);
}

Value operator-(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("sub"), left, right);
}

Value operator*(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("mul"), left, right);
}

Value operator/(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("div"), left, right);
}

Value operator-(const ValueOrNumber& x) { return apply(formula("neg"), {x.value}, {}, x.where); }

Value elementwise(std::string_view name, const std::vector<Value>& inputs, Where where) {
  const Operator* op = detail::formula_named(name);
  if (op == nullptr)
    detail::fail_at(
        where, "there is no element-wise operator \"{}\"; the operator table in the docs lists them", name);
  if (op->in_place.size() != inputs.size())
    detail::fail_at(where, "{} takes {} inputs, and was given {}", name, op->in_place.size(), inputs.size());
  return apply(*op, inputs, {}, where);
}

Value relu(const Value& x, Where where) { return apply(formula("relu"), {x}, {}, where); }

Value exp(const Value& x, Where where) { return apply(formula("exp"), {x}, {}, where); }

Value log(const Value& x, Where where) { return apply(formula("log"), {x}, {}, where); }

Value sqrt(const Value& x, Where where) { return apply(formula("sqrt"), {x}, {}, where); }

Value tanh(const Value& x, Where where) { return apply(formula("tanh"), {x}, {}, where); }

Value sigmoid(const Value& x, Where where) { return apply(formula("sigmoid"), {x}, {}, where); }

Value abs(const Value& x, Where where) { return apply(formula("abs"), {x}, {}, where); }

Value mish(const Value& x, Where where) {
  const detail::Pin pin(x, where);
  return x * apply(formula("mish_gate"), {x});
}

Value gelu(const Value& x, const GeluOptions& options, Where where) {
  return apply(formula(options.tanh ? "gelu_tanh" : "gelu"), {x}, {}, where);
}

Value polyval(const std::vector<double>& coefficients, const Value& x, Where where) {
  const detail::Pin pin(x, where);
  Value sum = detail::scalar_like(x, coefficients.empty() ? 0 : coefficients.front());
  for (std::size_t power = 1; power < coefficients.size(); ++power) sum = sum * x + coefficients[power];
  return detail::broadcast_like(sum, x, detail::all_axes(x.shape().rank()));
}

Value maximum(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("maximum"), left, right);
}

Value minimum(const ValueOrNumber& left, const ValueOrNumber& right) {
  return arithmetic(formula("minimum"), left, right);
}

Value greater(const ValueOrNumber& left, const ValueOrNumber& right) {
  return cast(arithmetic(formula("greater"), left, right), DType::boolean, left.where);
}

Value where(const Value& condition, const ValueOrNumber& yes, const ValueOrNumber& no) {
  const detail::Pin pin = detail::pin_at(yes, no);
  const auto [a, b] = detail::values_of(yes, no);
  return apply(formula("where"), {cast(condition, DType::boolean), a, b});
}

Value masked_fill(const Value& x, const Value& mask, double value, Where where) {
  const detail::Pin pin(x, where);
  return weir::where(mask, value, x);
}

// The mask is a constant that is split along with x, so a shard need not know where it lies.
Value tril(const Value& x, const TrilOptions& options, Where where) {
  const detail::Pin pin(x, where);
  const Shape shape = x.shape();
  if (shape.rank() < 2)
    detail::fail_at(pin.where(), "tril needs 2 axes or more, and was given {}",
                    to_string(detail::type_of(x)));
  const std::int64_t rows = shape[shape.rank() - 2];
  const std::int64_t columns = shape[shape.rank() - 1];
  const auto diagonal = static_cast<double>(std::clamp(options.diagonal, -rows, columns));
  const Value is_above = greater(detail::iota(pin.graph(), columns),
                                 reshape(detail::iota(pin.graph(), rows), {rows, 1}) + diagonal);
  return masked_fill(options.scale == 1 ? x : x * options.scale, repeat(is_above, x.rate()), options.fill);
}

Value cast(const Value& x, DType dtype, Where where) {
  if (detail::type_of(x, where).dtype == dtype) return x;
  return apply(detail::op::cast(), {x}, {{"to", static_cast<std::int64_t>(dtype)}}, where);
}

}  // namespace weir
