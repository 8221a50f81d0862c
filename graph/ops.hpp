#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weir/boxing/layout.hpp>
#include <weir/graph/value.hpp>

namespace weir {

/// One side of an arithmetic operator: a value, or a number, which takes the other side's type and rate.
struct ValueOrNumber {
  ValueOrNumber(Value from, Where at = Where::current()) : value(std::move(from)), where(at) {}
  ValueOrNumber(double from, Where at = Where::current()) : number(from), where(at) {}

  Value value;
  std::optional<double> number;
  Where where;
};

/// Element by element, with NumPy's broadcasting. Both sides have one type; use `cast` otherwise.
/// Integers wrap around, and their division truncates.
Value operator+(const ValueOrNumber& left, const ValueOrNumber& right);
Value operator-(const ValueOrNumber& left, const ValueOrNumber& right);
Value operator*(const ValueOrNumber& left, const ValueOrNumber& right);
Value operator/(const ValueOrNumber& left, const ValueOrNumber& right);
Value operator-(const ValueOrNumber& x);

/// Any element-wise operator of the operator table, such as "cos" or "sign", by its name.
Value elementwise(std::string_view name, const std::vector<Value>& inputs, Where where = Where::current());

Value relu(const Value& x, Where where = Where::current());
Value exp(const Value& x, Where where = Where::current());
Value log(const Value& x, Where where = Where::current());
Value sqrt(const Value& x, Where where = Where::current());
Value tanh(const Value& x, Where where = Where::current());
Value sigmoid(const Value& x, Where where = Where::current());
Value abs(const Value& x, Where where = Where::current());
/// x * tanh(ln(1 + exp(x))).
Value mish(const Value& x, Where where = Where::current());

struct GeluOptions {
  /// GPT-2's approximation: x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3))).
  bool tanh = false;
};

/// x/2 * (1 + erf(x / sqrt(2))).
Value gelu(const Value& x, const GeluOptions& options = {}, Where where = Where::current());

/// The polynomial with these coefficients, the highest power first.
Value polyval(const std::vector<double>& coefficients, const Value& x, Where where = Where::current());

/// These broadcast as arithmetic does. A tie gives the gradient to `right`, and NaN on either side gives NaN.
Value maximum(const ValueOrNumber& left, const ValueOrNumber& right);
Value minimum(const ValueOrNumber& left, const ValueOrNumber& right);
/// Booleans.
Value greater(const ValueOrNumber& left, const ValueOrNumber& right);

/// `yes` where `condition`, which may have any type, is not 0, and `no` elsewhere. All three broadcast.
Value where(const Value& condition, const ValueOrNumber& yes, const ValueOrNumber& no);
/// `value` where `mask` is not 0, and `x` elsewhere.
Value masked_fill(const Value& x, const Value& mask, double value, Where where = Where::current());

struct TrilOptions {
  std::int64_t diagonal = 0;
  double fill = 0;
  double scale = 1;
};

/// On the last two axes: `fill` where column > row + `diagonal`, and `scale` * x elsewhere.
Value tril(const Value& x, const TrilOptions& options = {}, Where where = Where::current());

/// To a float, rounds to nearest. From a float to an integer, truncates and saturates.
Value cast(const Value& x, DType dtype, Where where = Where::current());

/// The same elements in row-major order, without a copy. One size may be -1, to be worked out. Write the
/// shape for the whole batch: it shrinks with a short batch and with a micro-batch.
Value reshape(const Value& x, const Shape& shape, Where where = Where::current());
/// Axis i of the result is axis `permutation[i]` of `x`.
Value transpose(const Value& x, const std::vector<std::int64_t>& permutation, Where where = Where::current());

struct ReduceOptions {
  /// Leaves the reduced axes in the shape, with size 1.
  bool keep_dims = false;
};

/// Over `axes`, where -1 is the last; over all axes if there are none.
Value sum(const Value& x, const std::vector<std::int64_t>& axes = {}, const ReduceOptions& options = {},
          Where where = Where::current());
Value mean(const Value& x, const std::vector<std::int64_t>& axes = {}, const ReduceOptions& options = {},
           Where where = Where::current());
/// Equal maxima share the gradient evenly.
Value max(const Value& x, const std::vector<std::int64_t>& axes = {}, const ReduceOptions& options = {},
          Where where = Where::current());

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

/// The product of two matrices. Unless it is transposed, `a` may have more axes, which all count as rows.
/// If `b` has more, both are batches of matrices on their last two axes, and must agree on the others.
Value matmul(const Value& a, const Value& b, const MatmulOptions& options = {},
             Where where = Where::current());

struct DenseOptions {
  /// The layout of the layer's weight on the current mesh. A bias is split with the weight's rows.
  std::vector<Sbp> sbp{};
};

/// x times the transpose of `name.weight` (units x the last size of x), plus `name.bias`. Both variables
/// start as PyTorch's do, and are repeated to the rate of x.
Value dense(const std::string& name, const Value& x, std::int64_t units, Where where = Where::current());
Value dense(const std::string& name, const Value& x, std::int64_t units, const DenseOptions& options,
            Where where = Where::current());

/// The slices of `x` on `axis` that the integer `indices` name: their shape replaces that axis. An index
/// outside the axis is an error.
Value gather(const Value& x, const Value& indices, std::int64_t axis = 0, Where where = Where::current());

struct EmbeddingOptions {
  DType dtype = DType::f32;
  std::vector<Sbp> sbp{};  ///< Of the table, which may be split on either axis.
};

/// The rows that `indices` name of `name.weight`, which is `rows` x `width` and starts as PyTorch's does.
Value embedding(const std::string& name, const Value& indices, std::int64_t rows, std::int64_t width,
                const EmbeddingOptions& options = {}, Where where = Where::current());

/// -ln softmax(logits)[label], for each label. The last axis of `logits` is the classes, and the integer
/// `labels` have its other axes. A label outside the classes is an error.
Value sparse_softmax_cross_entropy(const Value& logits, const Value& labels, Where where = Where::current());

struct BoxOptions {
  /// The layout of the gradient on the same mesh. By default the gradient goes back to where `x` was.
  std::vector<Sbp> gradient{};
};

/// The same tensor on the current placement, with one layout for each axis of its mesh.
Value box(const Value& x, const std::vector<Sbp>& sbp, const BoxOptions& options = {},
          Where where = Where::current());

/// The gradient, with respect to `x`, of the sum of all the elements that `y` has in a step.
Value grad(const Value& y, const Value& x, Where where = Where::current());

}  // namespace weir
