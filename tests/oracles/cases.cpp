#include "cases.hpp"

#include <weir/graph/graph.hpp>
#include <weir/graph/operators/sources.hpp>

#include "support/tensors.hpp"

namespace oracles {
namespace {

using weir::DType;
using weir::Value;
using S = Sketch&;
using Cases = std::vector<OperatorCase>;

// Inputs are made in the order in which they are written, which a call's arguments would not promise.
struct Two {
  Value a;
  Value b;
};

Two broadcast_pair(S s, double low = -2) { return {s.floats({5, 1, 3}), s.floats({4, 3}, low)}; }

Cases elementwise_cases() {
  return {
      {"add",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return a + b;
       }},
      {"sub",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return a - b;
       }},
      {"mul",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return a * b;
       }},
      {"div",
       [](S s) {
         const auto [a, b] = broadcast_pair(s, 0.5);
         return a / b;
       }},
      {"maximum",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return weir::maximum(a, b);
       }},
      {"minimum",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return weir::minimum(a, b);
       }},
      {"where",
       [](S s) {
         const auto [a, b] = broadcast_pair(s);
         return weir::where(weir::greater(a, b), a, 2.0 * b);
       }},
      {"masked_fill",
       [](S s) {
         const auto [x, mask] = Two{s.floats({5, 7}), s.integers({7}, 0, 2)};
         return weir::masked_fill(x, mask, -9);
       }},
      {"neg", [](S s) { return -s.floats({5, 7}); }},
      {"abs", [](S s) { return weir::abs(s.floats({5, 7})); }},
      {"relu", [](S s) { return weir::relu(s.floats({5, 7})); }},
      {"exp", [](S s) { return weir::exp(s.floats({5, 7})); }},
      {"log", [](S s) { return weir::log(s.floats({5, 7}, 0.1)); }},
      {"sqrt", [](S s) { return weir::sqrt(s.floats({5, 7}, 0.1)); }},
      {"tanh", [](S s) { return weir::tanh(s.floats({5, 7})); }},
      {"sigmoid", [](S s) { return weir::sigmoid(s.floats({5, 7})); }},
      {"mish", [](S s) { return weir::mish(s.floats({5, 70}, -8, 8)); }},
      {"gelu", [](S s) { return weir::gelu(s.floats({5, 70}, -8, 8)); }},
      {"gelu_tanh", [](S s) { return weir::gelu(s.floats({5, 70}, -8, 8), {.tanh = true}); }},
      {"polyval", [](S s) { return weir::polyval({2, -1, 0, 0.5}, s.floats({5, 7})); }},
      {"tril",
       [](S s) { return weir::tril(s.floats({5, 4, 6}), {.diagonal = 1, .fill = -3, .scale = 0.5}); }},
      {"cast", [](S s) { return weir::cast(weir::cast(s.floats({5, 7}), DType::f32), s.dtype); }},
      {"dropout", [](S s) { return weir::dropout("drop", s.floats({5, 70}, 1), 0.3); }},
  };
}

Cases shape_cases() {
  return {
      {"sum", [](S s) { return weir::sum(s.floats({5, 4, 3}), {0, 2}); }},
      {"mean", [](S s) { return weir::mean(s.floats({5, 4, 3}), {1}, {.keep_dims = true}); }},
      {"max", [](S s) { return weir::max(s.floats({5, 4, 3}), {-1}); }},
      {"reshape", [](S s) { return weir::reshape(s.floats({5, 4, 3}), {10, -1}); }},
      {"transpose", [](S s) { return weir::transpose(s.floats({5, 4, 3}), {2, 0, 1}); }},
      {"slice", [](S s) { return weir::slice(s.floats({5, 7, 3}), 1, 2, -1); }},
      {"concat", [](S s) { return weir::concat({s.floats({5, 2, 3}), s.floats({5, 4, 3})}, 1); }},
      {"pad_constant", [](S s) { return weir::pad(s.floats({5, 2, 4, 3}), {2, 1, 0, 3}, {.value = 7}); }},
      {"pad_reflect",
       [](S s) { return weir::pad(s.floats({5, 2, 4, 3}), {2, 1, 0, 3}, {weir::PadMode::reflect}); }},
      {"pad_replicate",
       [](S s) { return weir::pad(s.floats({5, 2, 4, 3}), {5, 1, 0, 3}, {weir::PadMode::replicate}); }},
      {"constant_like",
       [](S s) {
         const Value x = s.floats({5, 3});
         return x * weir::constant_like(x, 3);
       }},
      {"gather",
       [](S s) {
         const auto [x, at] = Two{s.floats({5, 4, 3}), s.integers({2, 6}, 0, 4)};
         return weir::gather(x, at, 1);
       }},
      {"embedding",
       [](S s) { return weir::embedding("e", s.integers({5, 6}, 0, 9), 9, 4, {.dtype = s.dtype}); }},
  };
}

Value attended(S s, std::int64_t queries, const weir::AttentionOptions& options) {
  const std::vector inputs{s.floats({5, queries, 2, 8}), s.floats({5, 70, 2, 8}), s.floats({5, 70, 2, 6})};
  return weir::attention(inputs[0], inputs[1], inputs[2], options);
}

Cases layer_cases() {
  constexpr auto nhwc = weir::ImageFormat::nhwc;
  return {
      {"matmul",
       [](S s) {
         const auto [a, b] = Two{s.floats({5, 4}), s.floats({4, 3})};
         return weir::matmul(a, b);
       }},
      {"matmul_batched",
       [](S s) {
         const auto [a, b] = Two{s.floats({5, 2, 4, 6}), s.floats({5, 2, 3, 4})};
         return weir::matmul(a, b, {true, true});
       }},
      {"dense", [](S s) { return weir::relu(weir::dense("d", s.floats({5, 6, 40}), 33)); }},
      {"softmax", [](S s) { return weir::softmax(s.floats({5, 4, 19})); }},
      {"softmax_axis", [](S s) { return weir::softmax(s.floats({5, 4, 3}), 1); }},
      {"layer_norm", [](S s) { return weir::layer_norm("n", s.floats({5, 4, 19})); }},
      {"attention", [](S s) { return attended(s, 9, {.scale = 0.3}); }},
      {"attention_causal", [](S s) { return attended(s, 70, {.causal = true}); }},
      {"conv2d",
       [](S s) { return weir::conv2d("c", s.floats({5, 3, 9, 8}), 20, 3, {.stride = 2, .padding = 1}); }},
      {"conv2d_groups",
       [](S s) {
         return weir::conv2d("c", s.floats({5, 4, 9, 8}), 6, {3, 2},
                             {.padding = weir::Padding::same(), .dilation = {2, 1}, .groups = 2});
       }},
      {"conv2d_nhwc",
       [](S s) { return weir::conv2d("c", s.floats({5, 9, 8, 3}), 4, 3, {.bias = false, .format = nhwc}); }},
      {"max_pool2d",
       [](S s) {
         return weir::max_pool2d(s.floats({5, 3, 9, 8}), 3, {.stride = 2, .padding = 1, .ceil_mode = true});
       }},
      {"avg_pool2d",
       [](S s) { return weir::avg_pool2d(s.floats({5, 3, 9, 8}), 3, {.stride = 2, .padding = 1}); }},
      {"batch_norm", [](S s) { return weir::batch_norm("n", s.floats({5, 3, 4, 2})); }},
      {"batch_norm_eval",
       [](S s) { return weir::batch_norm("n", s.floats({5, 3, 4, 2}), {.training = false}); }},
      {"batch_norm_given",
       [](S s) {
         const std::vector v{s.floats({5, 3, 4, 2}), s.floats({3}), s.floats({3}, 0.5), s.floats({3}),
                             s.floats({3})};
         return weir::batch_norm(v[0], {v[1], v[2], v[3], v[4]});
       }},
      {"batch_norm_add_relu",
       [](S s) {
         const auto [x, other] = Two{s.floats({5, 3, 4, 2}), s.floats({5, 3, 4, 2})};
         return weir::relu(weir::batch_norm("n", x) + other);
       }},
  };
}

Value ctc_of(S s, double shortest_input, const weir::CtcOptions& options) {
  const std::vector inputs{s.floats({5, 30, 6}), s.integers({5, 9}, 1, 6),
                           s.integers({5}, shortest_input, shortest_input + 12), s.integers({5}, 0, 10)};
  return weir::ctc_loss(weir::transpose(weir::log(weir::softmax(inputs[0])), {1, 0, 2}), inputs[1], inputs[2],
                        inputs[3], options);
}

Value quantized_by(S s, const weir::QuantizationOptions& options) {
  const Value x = s.floats({5, 4, 30}, -1, 3);
  return weir::fake_quantize(x, weir::min_max_observer(x, options), options);
}

Cases loss_cases() {
  const auto model = [](S s) { return weir::tanh(weir::dense("d", s.floats({5, 4}), 3)); };
  return {
      {"cross_entropy",
       [](S s) {
         const auto [x, labels] = Two{s.floats({5, 19}), s.integers({5}, 0, 19)};
         return weir::sparse_softmax_cross_entropy(x, labels);
       }},
      {"mse_loss",
       [](S s) {
         const auto [x, target] = Two{s.floats({5, 3}), s.floats({5, 3})};
         return weir::mse_loss(x, target);
       }},
      {"ctc_loss", [](S s) { return ctc_of(s, 19, {}); }},
      {"ctc_loss_zero_infinity",
       [](S s) { return ctc_of(s, 1, {.reduction = weir::LossReduction::none, .zero_infinity = true}); }},
      {"fake_quantize", [](S s) { return quantized_by(s, {}); }},
      {"fake_quantize_channels",
       [](S s) { return quantized_by(s, {4, weir::QuantizationScheme::affine, 1}); }},
      {"sgd", model, weir::Sgd{0.1}, {.clip_norm = 0.5}},
      {"sgd_momentum",
       model,
       weir::Sgd{weir::LearningRate::piecewise_constant({1}, {0.1, 0.01}), 0.9},
       {.regularizer = {.l2 = 0.1}}},
      {"adam", model, weir::Adam{0.1}},
      {"adamw", model, weir::AdamW{.rate = weir::LearningRate::cosine(0.1, 5, 0.01), .weight_decay = 0.2}},
  };
}

}  // namespace

const std::vector<OperatorCase>& operator_cases() {
  static const Cases all = [] {
    Cases cases;
    for (const Cases& part : {elementwise_cases(), shape_cases(), layer_cases(), loss_cases()})
      cases.insert(cases.end(), part.begin(), part.end());
    return cases;
  }();
  return all;
}

Sketch::Sketch(const OperatorCase& test, DType type) : dtype(type), job(test.name) {
  const Value y = test.build(*this);
  weir::detail::Graph& graph = weir::detail::graph_of(job);
  std::map<std::string, Value> sources;
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const weir::detail::Node& node = graph.nodes()[index];
    if (node.is(weir::detail::op::input()) ? is_floating(node.outputs[0].dtype)
                                           : weir::flag(node.attributes, "trainable"))
      sources[node.name] = graph.value({index});
  }
  const Value loss = weir::sum(y * feed("dy", support::random_tensor(random, y.shape(), dtype)));
  job.output("y", y);
  for (const auto& [name, source] : sources) job.output("grad/" + name, weir::grad(loss, source));
  if (test.optimizer) job.minimize(loss, *test.optimizer, test.training);
}

Value Sketch::floats(const weir::Shape& shape, double low, double high) {
  return feed("x" + std::to_string(feeds.size()), support::random_tensor(random, shape, dtype, low, high));
}

Value Sketch::integers(const weir::Shape& shape, double low, double end) {
  return feed("x" + std::to_string(feeds.size()),
              support::random_tensor(random, shape, DType::i64, low, end));
}

Value Sketch::feed(const std::string& name, const weir::Tensor& tensor) {
  feeds[name] = tensor;
  return job.input(name, tensor.shape(), tensor.dtype());
}

}  // namespace oracles
