// Every element-wise operator, written once for the compiler and all devices. Each of those includes this
// text in a namespace of its own, and a back end does so for each instruction set, after it has provided:
//
//   - <array>, <cstddef> and <weir/kernels/gelu.hpp>;
//   - WEIR_FORMULA, the attributes that make a function run on its device;
//   - for each value type V, be it a scalar or a vector: V(number), + - * /, unary -, < > ==, is_nan(x) and
//     where(condition, yes, no); for floating V also exp, log, sqrt, tanh, erfc and cos, with the limits of
//     <cmath>, and gaussian(z), which is exp(-z^2) unless z is NaN.

// nvcc wants its attribute on the lists alone, and passes it on to their lambdas itself.
#ifndef WEIR_FORMULA_LIST
#define WEIR_FORMULA_LIST WEIR_FORMULA
#endif

/// A formula takes one element from each of `Inputs` tensors, and then `Scalars` numbers that all elements
/// share. It gives one value, or an array with one for each output.
template <std::size_t Inputs, std::size_t Scalars = 0, bool TakesIntegers = false>
struct Signature {};

template <std::size_t Inputs>
inline constexpr Signature<Inputs, 0, true> on_numbers;
template <std::size_t Inputs, std::size_t Scalars = 0>
inline constexpr Signature<Inputs, Scalars> on_floats;

/// Sums of partial sums are partial sums.
struct Additive {};
/// So is one of the first `Operands` when the other is a scalar that scales it.
template <std::size_t Operands>
struct Scaling {};
/// Its results soon leave the range of f16, or matter to their last digits.
struct Delicate {};
/// Stands for a derivative that is 0.
struct Flat {};

/// Calls `define(name, signature, formula, more...)` for each operator, which is all that there is to one.
/// The rest is for the compiler: a derivative for each input, and then any of the traits above. A derivative
/// builds the input's gradient, with any of weir's operators, from the inputs `t.a` and `t.b`, the result
/// `t.y` and its gradient `t.dy`. `t.call(name, inputs...)` is another operator of this list.
template <class Define>
WEIR_FORMULA_LIST void for_each_formula(Define& define) {
  const auto unchanged = [](auto& t) { return t.dy; };
  const auto negated = [](auto& t) { return -t.dy; };
  define(
      "add", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return a + b; }, unchanged, unchanged,
      Additive{});
  define(
      "sub", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return a - b; }, unchanged, negated,
      Additive{});
  define(
      "mul", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return a * b; },
      [](auto& t) { return t.dy * t.b; }, [](auto& t) { return t.dy * t.a; }, Scaling<2>{});
  define(
      "div", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return a / b; },
      [](auto& t) { return t.dy / t.b; }, [](auto& t) { return -(t.dy * t.y / t.b); }, Scaling<1>{});
  define(
      "equal", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return where(a == b, V(1), V(0)); },
      Flat{}, Flat{});
  define(
      "maximum", on_numbers<2>,
      []<class V>(V a, V b) WEIR_FORMULA { return where(is_nan(a), a, where(a > b, a, b)); },
      [](auto& t) { return where(greater(t.a, t.b), t.dy, 0.0); },
      [](auto& t) { return where(greater(t.a, t.b), 0.0, t.dy); });
  define(
      "minimum", on_numbers<2>,
      []<class V>(V a, V b) WEIR_FORMULA { return where(is_nan(a), a, where(a < b, a, b)); },
      [](auto& t) { return where(greater(t.b, t.a), t.dy, 0.0); },
      [](auto& t) { return where(greater(t.b, t.a), 0.0, t.dy); });
  define(
      "greater", on_numbers<2>, []<class V>(V a, V b) WEIR_FORMULA { return where(a > b, V(1), V(0)); },
      Flat{}, Flat{});
  define(
      "where", on_numbers<3>,
      []<class V>(V condition, V yes, V no) WEIR_FORMULA { return where(condition == V(0), no, yes); },
      Flat{}, [](auto& t) { return where(t.a, t.dy, 0.0); }, [](auto& t) { return where(t.a, 0.0, t.dy); });
  define(
      "abs", on_numbers<1>, []<class V>(V x) WEIR_FORMULA { return where(x > V(0), x, V(0) - x); },
      [](auto& t) { return t.dy * t.call("sign", t.a); });
  define("neg", on_numbers<1>, []<class V>(V x) WEIR_FORMULA { return -x; }, negated, Additive{});
  // The gradient reads the result and not the input, so that a matmul need not store both.
  define(
      "relu", on_numbers<1>, []<class V>(V x) WEIR_FORMULA { return where(x < V(0), V(0), x); },
      [](auto& t) { return t.call("relu_grad", t.dy, t.y); });
  define(
      "relu_grad", on_numbers<2>, []<class V>(V dy, V y) WEIR_FORMULA { return where(y > V(0), dy, V(0)); },
      [](auto& t) { return t.call("relu_grad", t.dy, t.b); }, Flat{});
  define(
      "sign", on_floats<1>,
      []<class V>(V x) WEIR_FORMULA { return where(x > V(0), V(1), where(x < V(0), V(-1), x)); }, Flat{});
  define(
      "exp", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return exp(x); },
      [](auto& t) { return t.dy * t.y; }, Delicate{});
  define(
      "log", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return log(x); },
      [](auto& t) { return t.dy / t.a; }, Delicate{});
  define(
      "sqrt", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return sqrt(x); },
      [](auto& t) { return t.dy / (t.y + t.y); }, Delicate{});
  define(
      "tanh", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return tanh(x); },
      [](auto& t) { return t.dy * (1.0 - t.y * t.y); });
  define(
      "sigmoid", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return V(1) / (V(1) + exp(-x)); },
      [](auto& t) { return t.dy * t.y * (1.0 - t.y); });
  define(
      "cos", on_floats<1>, []<class V>(V x) WEIR_FORMULA { return cos(x); },
      [](auto& t) { return t.dy * t.call("cos", t.a + std::numbers::pi / 2); });
  // tanh(ln(1 + exp(x))), which is 1 in every type from 20 on.
  define(
      "mish_gate", on_floats<1>,
      []<class V>(V x) WEIR_FORMULA {
        const V power = exp(where(x > V(20), V(20), x));
        const V excess = power * (power + V(2));
        return excess / (excess + V(2));
      },
      [](auto& t) { return t.dy * (1.0 - t.y * t.y) * sigmoid(t.a); });
  // With erfc and the sigmoid, in place of 1 + erf and 1 + tanh, no digits cancel for a negative x.
  define(
      "gelu", on_floats<1>,
      []<class V>(V x) WEIR_FORMULA { return V(0.5) * x * erfc(x * V(-std::numbers::sqrt2 / 2)); },
      [](auto& t) { return t.call("gelu_grad", t.dy, t.a); });
  define(
      "gelu_grad", on_floats<2>,
      []<class V>(V dy, V x) WEIR_FORMULA {
        const V z = x * V(-std::numbers::sqrt2 / 2);
        return dy * (V(0.5) * erfc(z) - V(std::numbers::inv_sqrtpi) * z * gaussian(z));
      },
      [](auto& t) { return t.call("gelu_grad", t.dy, t.b); },
      [](auto& t) {
        const auto density = exp(t.b * t.b * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
        return t.dy * t.a * (density * (2.0 - t.b * t.b));
      });
  define(
      "gelu_tanh", on_floats<1>,
      []<class V>(V x)
          WEIR_FORMULA { return x / (V(1) + exp(x * (V(-gelu_linear) - V(gelu_cubic) * (x * x)))); },
      [](auto& t) { return t.call("gelu_tanh_grad", t.dy, t.a); });
  define(
      "gelu_tanh_grad", on_floats<2>,
      []<class V>(V dy, V x) WEIR_FORMULA {
        const V gate = V(1) / (V(1) + exp(x * (V(-gelu_linear) - V(gelu_cubic) * (x * x))));
        return dy * (gate + gate * (V(1) - gate) * x * (V(gelu_linear) + V(3 * gelu_cubic) * (x * x)));
      },
      [](auto& t) { return t.call("gelu_tanh_grad", t.dy, t.b); },
      [](auto& t) {
        const auto& x = t.b;
        const auto gate = sigmoid(x * (gelu_linear + gelu_cubic * x * x));
        const auto slope = gelu_linear + 3 * gelu_cubic * x * x;
        const auto bend = 2.0 * slope + x * ((1.0 - 2.0 * gate) * slope * slope + 6 * gelu_cubic * x);
        return t.dy * t.a * (gate * (1.0 - gate) * bend);
      });
}

/// The gradient that an update uses: `factor` undoes the loss scale and clips, and the rest regularizes.
template <class V>
WEIR_FORMULA_LIST V conditioned(V gradient, V weight, V factor, V l1, V l2) {
  return factor * gradient + where(weight > V(0), l1, where(weight < V(0), -l1, V(0))) + l2 * weight;
}

/// The same list for the optimizers' updates. `UpdateRule` works out their scalars for each step.
template <class Define>
WEIR_FORMULA_LIST void for_each_update(Define& define) {
  // `keep` is the share of a weight that its decay leaves.
  define("descent", on_floats<2, 5>,
         []<class V>(V weight, V gradient, V factor, V l1, V l2, V keep, V rate)
             WEIR_FORMULA { return keep * weight - rate * conditioned(gradient, weight, factor, l1, l2); });
  define("momentum", on_floats<3, 6>,
         []<class V>(V weight, V gradient, V velocity, V factor, V l1, V l2, V keep, V rate, V momentum)
             WEIR_FORMULA {
               velocity = momentum * velocity + conditioned(gradient, weight, factor, l1, l2);
               return std::array{keep * weight - rate * velocity, velocity};
             });
  define("momentum_with_rate", on_floats<3, 6>,
         []<class V>(V weight, V gradient, V velocity, V factor, V l1, V l2, V keep, V rate, V momentum)
             WEIR_FORMULA {
               velocity = momentum * velocity - rate * conditioned(gradient, weight, factor, l1, l2);
               return std::array{keep * weight + velocity, velocity};
             });
  // A gain is 1 - beta, taken in f64: in f32 the subtraction would lose most of its digits.
  define("adam", on_floats<4, 10>,
         []<class V>(V weight, V gradient, V m, V v, V factor, V l1, V l2, V keep, V rate, V m_gain, V beta2,
                     V v_gain, V root_scale, V epsilon) WEIR_FORMULA {
           gradient = conditioned(gradient, weight, factor, l1, l2);
           m = m + m_gain * (gradient - m);
           v = beta2 * v + v_gain * gradient * gradient;
           return std::array{keep * weight - rate * m / (sqrt(v) * root_scale + epsilon), m, v};
         });
}
