#include <algorithm>
#include <cmath>

#include <weir/graph/build.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/matmul.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/kernels/packing.hpp>

namespace weir::detail {
namespace {

// Which axis of its operand each dimension of the product is. The `leading` axes number the matrices.
struct Axes {
  explicit Axes(const Call& call)
      : leading(std::max<std::size_t>(call.inputs[0].rank(), 2) - 2),
        rows(leading + (flag(call.attributes, "transpose_a") ? 1 : 0)),
        a_inner(2 * leading + 1 - rows),
        b_inner(leading + (flag(call.attributes, "transpose_b") ? 1 : 0)),
        columns(2 * leading + 1 - b_inner) {}

  std::size_t leading;
  std::size_t rows;
  std::size_t a_inner;
  std::size_t b_inner;
  std::size_t columns;
};

std::vector<Type> product_type(const Call& call) {
  const Type& a = call.inputs[0];
  const Type& b = call.inputs[1];
  const Axes axes(call);
  expect_one_dtype(call);
  expect_number(a);
  if (flag(call.attributes, "packed")) {
    return {
        {a.dtype, {a.axes[axes.rows], Extent::fixed(attribute<std::int64_t>(call.attributes, "columns"))}}};
  }
  if (a.rank() < 2 || b.rank() < 2) fail("it needs two matrices");
  Type product{a.dtype, {a.axes.begin(), a.axes.end() - 2}};
  if (!std::equal(product.axes.begin(), product.axes.end(), b.axes.begin(), b.axes.end() - 2))
    fail(
        "the operands must agree on all axes before their last two, which do not broadcast; to use one "
        "matrix for all, give it two axes");
  if (a.axes[axes.a_inner] != b.axes[axes.b_inner]) {
    fail("the left operand has {} {}, but the right one has {} {}", to_string(a.axes[axes.a_inner]),
         axes.a_inner == axes.leading ? "rows" : "columns", to_string(b.axes[axes.b_inner]),
         axes.b_inner == axes.leading ? "rows" : "columns");
  }
  product.axes.insert(product.axes.end(), {a.axes[axes.rows], b.axes[axes.columns]});
  return {product};
}

Value product_gradient(const Backward& back, std::size_t input) {
  const Value& a = back.inputs[0];
  const Value& b = back.inputs[1];
  const Value& dy = back.gradients[0];
  const bool flip_a = flag(back.attributes, "transpose_a");
  const bool flip_b = flag(back.attributes, "transpose_b");
  if (input == 0) return flip_a ? weir::matmul(b, dy, {flip_b, true}) : weir::matmul(dy, b, {false, !flip_b});
  return flip_b ? weir::matmul(dy, a, {true, flip_a}) : weir::matmul(a, dy, {!flip_a, false});
}

std::vector<Signature> product_splits(const Call& call) {
  const Axes axes(call);
  std::vector<Signature> signatures;
  signatures.reserve(axes.leading + 3);
  for (std::size_t axis = 0; axis < axes.leading; ++axis)
    signatures.push_back({{Layout::split(axis), Layout::split(axis)}, {Layout::split(axis)}});
  signatures.insert(signatures.end(),
                    {{{Layout::split(axes.rows), Layout::broadcast()}, {Layout::split(axes.leading)}},
                     {{Layout::broadcast(), Layout::split(axes.columns)}, {Layout::split(axes.leading + 1)}},
                     {{Layout::split(axes.a_inner), Layout::split(axes.b_inner)}, {Layout::partial()}}});
  return signatures;
}

double product_cost(const Call& call) {
  return 2 * static_cast<double>(call.inputs[0].largest().elements()) *
         static_cast<double>(product_type(call)[0].axes.back().largest());
}

// What fusion and packing make sure of.
void check_product(const Call& call, const Type& product) {
  const Type& a = call.inputs[0];
  if (a.rank() != 2 || product.rank() != 2) fail("it needs matrices");
  if (call.inputs.size() > 2 && call.inputs[2].axes != std::vector{product.axes[1]})
    fail("the bias needs one element for each column");
  if (!flag(call.attributes, "packed")) return;
  const Extent& inner = a.axes[Axes(call).a_inner];
  const Shape weight{inner.largest(), product.axes[1].largest()};
  if (!inner.is_fixed() || weight.elements() == 0 ||
      call.inputs[1] != Type::fixed(DType::f32, {packed_elements(weight[0], weight[1])})) {
    fail("the right operand is not a packed weight of {}", to_string(weight));
  }
}

void check_batch_product(const Call& call, const Type& /*product*/) {
  if (flag(call.attributes, "packed") || flag(call.attributes, "relu"))
    fail("it is neither packed nor fused");
}

void check_packing(const Call& call, const Type& /*packed*/) {
  if (call.inputs[0].rank() != 2 || call.inputs[0].dtype != DType::f32) fail("it needs a matrix of f32");
}

// Gives the rows of a product the axes that `as_matrix` took from its left operand.
Value unflattened(const Value& product, Shape left) {
  left[left.rank() - 1] = product.shape()[1];
  return reshape(product, left);
}

Operator product_operator(const char* name) {
  return {.name = name,
          .infer = product_type,
          .gradient = product_gradient,
          .splits = product_splits,
          .cost = product_cost,
          .halves = Halves::wanted};
}

}  // namespace

const Operator& op::matmul() {
  static const Operator op = product_operator("matmul");
  return op;
}

const Operator& op::batch_matmul() {
  static const Operator op = product_operator("batch_matmul");
  return op;
}

const Operator& op::pack_weights() {
  static const Operator op{
      .name = "pack_weights", .infer = [](const Call& call) {
        const Shape shape = call.inputs[0].largest();
        const std::size_t inner = flag(call.attributes, "transpose") ? 1 : 0;
        return std::vector{Type::fixed(DType::f32, {packed_elements(shape[inner], shape[1 - inner])})};
      }};
  return op;
}

std::vector<BuiltIn> matmul_kernels() {
  return {{.op = &op::matmul(), .inputs = 2, .check = check_product},
          {.op = &op::matmul(), .inputs = 3, .check = check_product},
          {.op = &op::batch_matmul(), .inputs = 2, .check = check_batch_product},
          {.op = &op::pack_weights(), .inputs = 1, .check = check_packing}};
}

Value as_matrix(const Value& x) {
  const Shape shape = x.shape();
  const std::size_t last = shape.rank() - 1;
  return reshape(x, {Shape({shape.begin(), last}).elements(), shape[last]});
}

}  // namespace weir::detail

namespace weir {

Value matmul(const Value& a, const Value& b, const MatmulOptions& options, Where where) {
  const detail::Pin pin(a, where);
  const bool flatten = a.shape().rank() > 2 && b.shape().rank() == 2 && !options.transpose_a;
  const Value product =
      detail::apply(b.shape().rank() > 2 ? detail::op::batch_matmul() : detail::op::matmul(),
                    {flatten ? detail::as_matrix(a) : a, b},
                    {{"transpose_a", options.transpose_a}, {"transpose_b", options.transpose_b}});
  return flatten ? detail::unflattened(product, a.shape()) : product;
}

Value dense(const std::string& name, const Value& x, std::int64_t units, Where where) {
  return dense(name, x, units, {}, where);
}

Value dense(const std::string& name, const Value& x, std::int64_t units, const DenseOptions& options,
            Where where) {
  const detail::Pin pin(x, where);
  const Shape shape = x.shape();
  if (shape.rank() < 2 || !is_floating(x.dtype()) || units < 1) {
    detail::fail_at(
        pin.where(),
        "dense \"{}\" needs rows of floating-point features and at least 1 unit; it was given {} and {}{}",
        name, to_string(detail::type_of(x)), units,
        is_floating(x.dtype()) ? "" : "; cast the features to f32");
  }
  const std::int64_t features = shape[shape.rank() - 1];
  const double bound = features == 0 ? 0 : 1 / std::sqrt(static_cast<double>(features));
  const auto parameter = [&](const std::string& suffix, const Shape& size, const std::vector<Sbp>& sbp) {
    const Value variable = detail::declare_variable(pin.graph(), name + suffix, Type::fixed(x.dtype(), size),
                                                    init::uniform(-bound, bound), {.sbp = sbp});
    return repeat(variable, x.rate());
  };
  const Value weight = parameter(".weight", {units, features}, options.sbp);
  std::vector<Sbp> by_units = options.sbp;
  std::ranges::replace(by_units, sbp::split(1), sbp::broadcast);
  const Value bias = parameter(".bias", {units}, by_units);
  return detail::unflattened(matmul(detail::as_matrix(x), weight, {.transpose_b = true}) + bias, shape);
}

}  // namespace weir
