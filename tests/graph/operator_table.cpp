// A use of every operator, and its result by a plain loop.
#include "operator_table.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <numbers>

namespace operator_table {
namespace {

using support::Numbers;
using weir::DType;
using weir::Shape;
using weir::Value;

double total(std::size_t count, const std::function<double(std::size_t)>& term) {
  double sum = 0;
  for (std::size_t k = 0; k < count; ++k) sum += term(k);
  return sum;
}

Row unary(const std::string& name, Value (*op)(const Value&, weir::Where), double (*formula)(double),
          double lowest = -2) {
  return {name,
          {{5, 3}},
          [op](const Values& v) { return op(v[0], weir::Where::current()); },
          {5, 3},
          [formula](const Arguments& a, std::size_t i) { return formula(a[0][i]); },
          lowest};
}

// A [5, 1, 3] against a [2, 1], so that each side is broadcast.
template <class Function>
Row binary(const std::string& name, Function function, double lowest = -2) {
  return {
      name,
      {{5, 1, 3}, {2, 1}},
      [=](const Values& v) { return function(v[0], v[1]); },
      {5, 2, 3},
      [=](const Arguments& a, std::size_t i) { return function(a[0][i / 6 * 3 + i % 3], a[1][i / 3 % 2]); },
      lowest};
}

Row product(bool flip_a, bool flip_b) {
  return {"matmul " + std::to_string(static_cast<int>(flip_a)) + std::to_string(static_cast<int>(flip_b)),
          {flip_a ? Shape{4, 5} : Shape{5, 4}, flip_b ? Shape{3, 4} : Shape{4, 3}},
          [=](const Values& v) { return weir::matmul(v[0], v[1], {flip_a, flip_b}); },
          {5, 3},
          [=](const Arguments& a, std::size_t i) {
            return total(4, [&](std::size_t k) {
              return a[0][flip_a ? k * 5 + i / 3 : i / 3 * 4 + k] *
                     a[1][flip_b ? i % 3 * 4 + k : k * 3 + i % 3];
            });
          }};
}

// Where place `at` of a padded axis comes from.
std::size_t padded_source(std::size_t at, std::size_t before, std::size_t size, weir::PadMode mode) {
  const auto last = static_cast<std::int64_t>(size) - 1;
  const std::int64_t place = static_cast<std::int64_t>(at) - static_cast<std::int64_t>(before);
  if (mode == weir::PadMode::replicate) return std::clamp<std::int64_t>(place, 0, last);
  return last - std::abs(last - std::abs(place));
}

Row padding(const std::string& name, weir::PadMode mode) {
  return {
      name,
      {{5, 2, 3}},
      [mode](const Values& v) { return weir::pad(v[0], {2, 1, 0, 1}, {.mode = mode}); },
      {5, 3, 6},
      [mode](const Arguments& a, std::size_t i) {
        return a[0][i / 18 * 6 + padded_source(i / 6 % 3, 0, 2, mode) * 3 + padded_source(i % 6, 2, 3, mode)];
      }};
}

std::vector<Row> slice_rows() {
  using A = const Arguments&;
  using V = const Values&;
  using I = std::size_t;
  return {
      {"slice of a middle axis",
       {{5, 4, 2}},
       [](V v) { return weir::slice(v[0], 1, 1, -1); },
       {5, 2, 2},
       [](A a, I i) { return a[0][i / 4 * 8 + 2 + i % 4]; }},
      {"slice of the batch",
       {{5, 2}},
       [](V v) { return weir::slice(v[0], 0, -3, 5); },
       {3, 2},
       [](A a, I i) { return a[0][4 + i]; }},
      {"slices with gaps and overlaps",
       {{5, 7}},
       [](V v) {
         const auto pair = [&](std::int64_t first) { return weir::slice(v[0], -1, first, first + 2); };
         return pair(4) * pair(0) + pair(1) * pair(2);
       },
       {5, 2},
       [](A a, I i) {
         const auto at = [&](I first) { return a[0][i / 2 * 7 + first + i % 2]; };
         return at(4) * at(0) + at(1) * at(2);
       }},
      {"concat",
       {{5, 1}, {5, 3}},
       [](V v) { return weir::concat({v[0], weir::slice(v[1], 1, 2, 2), v[1], v[0]}, -1); },
       {5, 5},
       [](A a, I i) { return i % 5 % 4 == 0 ? a[0][i / 5] : a[1][i / 5 * 3 + i % 5 - 1]; }},
      {"concat of the batch",
       {{5, 2}, {3, 2}},
       [](V v) { return weir::concat(v, 0); },
       {8, 2},
       [](A a, I i) { return i < 10 ? a[0][i] : a[1][i - 10]; }},
      {"constant padding",
       {{5, 2}},
       [](V v) { return weir::pad(v[0], {1, 2}, {.value = 1.5}); },
       {5, 5},
       [](A a, I i) { return i % 5 - 1 < 2 ? a[0][i / 5 * 2 + i % 5 - 1] : 1.5; }},
      padding("reflection padding", weir::PadMode::reflect),
      padding("replication padding", weir::PadMode::replicate),
      {"squared error",
       {{5, 2}, {5, 2}},
       [](V v) { return weir::mse_loss(v[0], v[1]); },
       {},
       [](A a, I) { return total(10, [&](I k) { return std::pow(a[0][k] - a[1][k], 2); }) / 10; }},
      {"constant like",
       {{5, 2}},
       [](V v) { return v[0] * weir::constant_like(v[0], 3); },
       {5, 2},
       [](A a, I i) { return 3 * a[0][i]; }},
  };
}

// A pixel of the `plane`th image of 3 x 3, or `outside`.
double pixel(const Numbers& images, std::size_t plane, std::size_t row, std::size_t column,
             double outside = 0) {
  return row < 3 && column < 3 ? images[plane * 9 + row * 3 + column] : outside;
}

std::vector<Row> image_rows() {
  using A = const Arguments&;
  using V = const Values&;
  using I = std::size_t;
  constexpr auto nhwc = weir::ImageFormat::nhwc;
  return {
      {"convolution",
       {{5, 2, 3, 3}, {3, 2, 2, 2}, {3}},
       [](V v) {
         return weir::conv2d(v[0], v[1], v[2],
                             {.stride = {2, 1}, .padding = {1, 0, 0, 0}, .dilation = {1, 2}});
       },
       {5, 3, 2, 1},
       [](A a, I i) {
         return a[2][i / 2 % 3] + total(8, [&](I k) {
                  return pixel(a[0], i / 6 * 2 + k / 4, i % 2 * 2 + k / 2 % 2 - 1, k % 2 * 2) *
                         a[1][i / 2 % 3 * 8 + k];
                });
       }},
      {"convolution in groups",
       {{5, 1, 2, 4}, {6, 1, 2, 2}},
       [](V v) { return weir::conv2d(v[0], v[1], {}, {.groups = 2, .format = nhwc}); },
       {5, 1, 1, 6},
       [](A a, I i) {
         return total(4, [&](I k) {
           return a[0][i / 6 * 8 + k / 2 * 4 + i % 6 / 3 * 2 + k % 2] * a[1][i % 6 * 4 + k];
         });
       }},
      {"depthwise convolution",
       {{5, 1, 2, 4}, {4, 1, 2, 1}},
       [](V v) { return weir::conv2d(v[0], v[1], {}, {.groups = 4, .format = nhwc}); },
       {5, 1, 1, 4},
       [](A a, I i) {
         return total(2, [&](I k) { return a[0][i / 4 * 8 + k * 4 + i % 4] * a[1][i % 4 * 2 + k]; });
       }},
      {"max pooling",
       {{5, 2, 3, 3}},
       [](V v) { return weir::max_pool2d(v[0], 2, {.ceil_mode = true}); },
       {5, 2, 2, 2},
       [](A a, I i) {
         const auto at = [&](I k) {
           return pixel(a[0], i / 4, i / 2 % 2 * 2 + k / 2, i % 2 * 2 + k % 2, -9);
         };
         return std::max({at(0), at(1), at(2), at(3)});
       }},
      {"average pooling",
       {{5, 2, 3, 3}},
       [](V v) {
         return weir::avg_pool2d(v[0], 2, {.padding = weir::Padding::same_lower(), .include_padding = true});
       },
       {5, 2, 2, 2},
       [](A a, I i) {
         return total(4,
                      [&](I k) {
                        return pixel(a[0], i / 4, i / 2 % 2 * 2 + k / 2 - 1, i % 2 * 2 + k % 2 - 1);
                      }) /
                4;
       }},
      {"batch norm from its moving statistics",
       {{5, 2, 3}},
       [](V v) { return weir::batch_norm("norm", v[0], {.training = false, .epsilon = 3}); },
       {5, 2, 3},
       [](A a, I i) { return a[0][i] / 2; }},
  };
}

double erf_gelu(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

double tanh_gelu(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

Row on_each(const std::string& name, const std::function<Value(const Value&)>& op,
            const std::function<double(double)>& formula) {
  return {name,
          {{5, 3}},
          [op](const Values& v) { return op(v[0]); },
          {5, 3},
          [formula](const Arguments& a, std::size_t i) { return formula(a[0][i]); }};
}

// The slope comes from a stencil of five points.
Row gelu_slope(bool is_tanh) {
  return on_each(
      is_tanh ? "slope of gelu with tanh" : "slope of gelu",
      [is_tanh](const Value& x) { return weir::grad(weir::gelu(x, {.tanh = is_tanh}), x); },
      [f = is_tanh ? tanh_gelu : erf_gelu](double x) {
        constexpr double h = 1.0 / 1024;
        return (8 * (f(x + h) - f(x - h)) - f(x + 2 * h) + f(x - 2 * h)) / (12 * h);
      });
}

std::vector<Row> activation_and_mask_rows() {
  using A = const Arguments&;
  using V = const Values&;
  using I = std::size_t;
  return {
      unary("abs", weir::abs, [](double x) { return std::abs(x); }),
      on_each(
          "cos", [](const Value& x) { return weir::elementwise("cos", {x}); },
          [](double x) { return std::cos(x); }),
      unary("mish", weir::mish, [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }),
      on_each(
          "gelu", [](const Value& x) { return weir::gelu(x); }, erf_gelu),
      on_each(
          "gelu with tanh", [](const Value& x) { return weir::gelu(x, {.tanh = true}); }, tanh_gelu),
      gelu_slope(false),
      gelu_slope(true),
      on_each(
          "polyval", [](const Value& x) { return weir::polyval({2, 0, -1, 3}, x); },
          [](double x) { return 2 * x * x * x - x + 3; }),
      {"maximum",
       {{5, 1}, {3}},
       [](V v) { return weir::maximum(v[0], v[1]); },
       {5, 3},
       [](A a, I i) { return std::max(a[0][i / 3], a[1][i % 3]); }},
      {"minimum",
       {{5, 1}, {3}},
       [](V v) { return weir::minimum(v[0], v[1]); },
       {5, 3},
       [](A a, I i) { return std::min(a[0][i / 3], a[1][i % 3]); }},
      {"where",
       {{5, 1, 1}, {2, 1}, {3}},
       [](V v) { return weir::where(weir::greater(v[0], v[2]), v[1], v[2]); },
       {5, 2, 3},
       [](A a, I i) { return a[0][i / 6] > a[2][i % 3] ? a[1][i / 3 % 2] : a[2][i % 3]; }},
      {"masked fill",
       {{5, 3}, {3}},
       [](V v) { return weir::masked_fill(v[0], weir::cast(v[1], DType::i8), 7); },
       {5, 3},
       [](A a, I i) { return std::abs(a[1][i % 3]) >= 1 ? 7 : a[0][i]; }},
      {"tril",
       {{5, 3, 4}},
       [](V v) { return weir::tril(v[0], {.diagonal = 1, .fill = -3, .scale = 0.5}); },
       {5, 3, 4},
       [](A a, I i) { return i % 4 > i / 4 % 3 + 1 ? -3 : a[0][i] / 2; }},
  };
}

// q, k and v are [2, 3, 2, 2].
Row attention_row(const weir::AttentionOptions& options) {
  return {options.causal ? "causal attention" : "attention",
          {{2, 3, 2, 2}, {2, 3, 2, 2}, {2, 3, 2, 2}},
          [=](const Values& v) { return weir::attention(v[0], v[1], v[2], options); },
          {2, 3, 2, 2},
          [=](const Arguments& a, std::size_t i) {
            const auto row = [&](std::size_t key) { return i / 12 * 12 + key * 4 + i / 2 % 2 * 2; };
            const auto weight = [&](std::size_t key) {
              return std::exp(options.scale.value_or(std::sqrt(0.5)) * total(2, [&](std::size_t d) {
                                return a[0][i / 2 * 2 + d] * a[1][row(key) + d];
                              }));
            };
            const std::size_t seen = options.causal ? i / 4 % 3 + 1 : 3;
            return total(seen, [&](std::size_t key) { return weight(key) * a[2][row(key) + i % 2]; }) /
                   total(seen, weight);
          }};
}

Row batch_product(bool flip_a, bool flip_b) {
  const Row one = product(flip_a, flip_b);
  const auto batch_of = [](const Shape& matrix) { return Shape{2, 2, matrix[0], matrix[1]}; };
  return {"batched " + one.name,
          {batch_of(one.inputs[0]), batch_of(one.inputs[1])},
          one.build,
          batch_of(one.result),
          [one](const Arguments& a, std::size_t i) {
            const auto matrix = static_cast<std::ptrdiff_t>(i / 15);
            return one.expected(
                {{a[0].begin() + matrix * 20, a[0].end()}, {a[1].begin() + matrix * 12, a[1].end()}}, i % 15);
          }};
}

// Of [5, 2, 3], on an axis of this size and stride.
Row softmax_row(std::int64_t axis, std::size_t size, std::size_t stride) {
  return {"softmax on axis " + std::to_string(axis),
          {{5, 2, 3}},
          [=](const Values& v) { return weir::softmax(v[0], axis); },
          {5, 2, 3},
          [=](const Arguments& a, std::size_t i) {
            const std::size_t first = i - i / stride % size * stride;
            return std::exp(a[0][i]) /
                   total(size, [&](std::size_t k) { return std::exp(a[0][first + k * stride]); });
          }};
}

std::vector<Row> transformer_rows() {
  return {attention_row({.scale = 0.5}),
          attention_row({.causal = true}),
          batch_product(false, true),
          batch_product(true, false),
          softmax_row(-1, 3, 1),
          softmax_row(0, 5, 6),
          {"layer norm",
           {{5, 2, 3}},
           [](const Values& v) { return weir::layer_norm("norm", v[0], {.epsilon = 0.5}); },
           {5, 2, 3},
           [](const Arguments& a, std::size_t i) {
             const double mean = total(3, [&](std::size_t k) { return a[0][i / 3 * 3 + k]; }) / 3;
             const double squares =
                 total(3, [&](std::size_t k) { return std::pow(a[0][i / 3 * 3 + k] - mean, 2); });
             return (a[0][i] - mean) / std::sqrt(squares / 3 + 0.5);
           }}};
}

}  // namespace

std::vector<Row> table() {
  using A = const Arguments&;
  using V = const Values&;
  using I = std::size_t;
  const auto log_loss = [](A a, I i) {
    const double label = std::trunc(a[1][i]);
    return std::log(total(3, [&](I k) { return std::exp(a[0][i * 3 + k]); })) -
           a[0][i * 3 + static_cast<I>(label)];
  };
  const auto cross_entropy = [](V v) {
    return weir::sparse_softmax_cross_entropy(v[0], weir::cast(v[1], DType::i32));
  };
  std::vector<Row> rows{
      unary("relu", weir::relu, [](double x) { return std::max(x, 0.0); }),
      unary("exp", weir::exp, [](double x) { return std::exp(x); }),
      unary(
          "log", weir::log, [](double x) { return std::log(x); }, 0.5),
      unary(
          "sqrt", weir::sqrt, [](double x) { return std::sqrt(x); }, 0.5),
      unary("tanh", weir::tanh, [](double x) { return std::tanh(x); }),
      unary("sigmoid", weir::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }),
      binary("add", std::plus()),
      binary("sub", std::minus()),
      binary("mul", std::multiplies()),
      binary("div", std::divides(), 0.5),
      {"numbers",
       {{5}},
       [](V v) { return 3.0 / (2.0 - -v[0] * 0.5); },
       {5},
       [](A a, I i) { return 3 / (2 + a[0][i] / 2); }},
      product(false, false),
      product(false, true),
      product(true, false),
      product(true, true),
      {"matmul of more axes",
       {{5, 2, 4}, {4, 3}},
       [](V v) { return weir::matmul(v[0], v[1]); },
       {5, 2, 3},
       [](A a, I i) { return total(4, [&](I k) { return a[0][i / 3 * 4 + k] * a[1][k * 3 + i % 3]; }); }},
      {"matmul of the batch with itself",
       {{5, 2}},
       [](V v) { return weir::matmul(v[0], v[0], {.transpose_b = true}); },
       {5, 5},
       [](A a, I i) { return total(2, [&](I k) { return a[0][i / 5 * 2 + k] * a[0][i % 5 * 2 + k]; }); }},
      {"sum",
       {{5, 3}},
       [](V v) { return weir::sum(v[0]); },
       {},
       [](A a, I) { return total(15, [&](I k) { return a[0][k]; }); }},
      {"sum of outer axes",
       {{5, 2, 3}},
       [](V v) { return weir::sum(v[0], {-1, 0}); },
       {2},
       [](A a, I i) { return total(15, [&](I k) { return a[0][k / 3 * 6 + i * 3 + k % 3]; }); }},
      {"mean of rows",
       {{5, 3}},
       [](V v) { return weir::mean(v[0], {1}, {.keep_dims = true}); },
       {5, 1},
       [](A a, I i) { return total(3, [&](I k) { return a[0][i * 3 + k]; }) / 3; }},
      {"mean of columns",
       {{5, 3}},
       [](V v) { return weir::mean(v[0], {0}); },
       {3},
       [](A a, I i) { return total(5, [&](I k) { return a[0][k * 3 + i]; }) / 5; }},
      {"max",
       {{5, 3}},
       [](V v) { return weir::max(v[0]); },
       {},
       [](A a, I) { return std::ranges::max(a[0]); }},
      {"max of rows",
       {{5, 2}},
       [](V v) { return weir::max(v[0], {1}); },
       {5},
       [](A a, I i) { return std::max(a[0][2 * i], a[0][2 * i + 1]); }},
      {"reshape within rows",
       {{5, 4}},
       [](V v) { return weir::reshape(v[0], {1, -1, 2}); },
       {1, 10, 2},
       [](A a, I i) { return a[0][i]; }},
      {"reshape across rows",
       {{5, 4}},
       [](V v) { return weir::reshape(v[0], {2, 10}); },
       {2, 10},
       [](A a, I i) { return a[0][i]; }},
      {"transpose",
       {{5, 2, 3}},
       [](V v) { return weir::transpose(v[0], {1, 2, 0}); },
       {2, 3, 5},
       [](A a, I i) { return a[0][i % 5 * 6 + i / 5]; }},
      {"cross entropy", {{5, 3}, {5}}, cross_entropy, {5}, log_loss, 0},
      {"cross entropy of sequences", {{5, 2, 3}, {5, 2}}, cross_entropy, {5, 2}, log_loss, 0},
      {"gather of rows",
       {{5, 2}, {3, 4}},
       [](V v) { return weir::gather(v[1], weir::cast(v[0], DType::i64)); },
       {5, 2, 4},
       [](A a, I i) { return a[1][static_cast<I>(a[0][i / 4]) * 4 + i % 4]; },
       0},
      {"gather on a middle axis",
       {{5, 3, 2}, {4}},
       [](V v) { return weir::gather(v[0], weir::cast(v[1], DType::u8), -2); },
       {5, 4, 2},
       [](A a, I i) { return a[0][i / 8 * 6 + static_cast<I>(a[1][i / 2 % 4]) * 2 + i % 2]; },
       0},
      {"second derivative",
       {{5}},
       [](V v) { return weir::grad(weir::sum(weir::relu(v[0]) * v[0] * v[0]), v[0]); },
       {5},
       [](A a, I i) { return a[0][i] > 0 ? 3 * a[0][i] * a[0][i] : 0; }},
  };
  std::ranges::move(slice_rows(), std::back_inserter(rows));
  std::ranges::move(image_rows(), std::back_inserter(rows));
  std::ranges::move(activation_and_mask_rows(), std::back_inserter(rows));
  std::ranges::move(transformer_rows(), std::back_inserter(rows));
  return rows;
}

}  // namespace operator_table
