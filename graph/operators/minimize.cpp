// The requests `grad` and `minimize`, which the pass `differentiate` answers, and the checks on their
// settings.
#include <algorithm>
#include <cmath>
#include <functional>

#include <weir/graph/build.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/optimizers.hpp>
#include <weir/graph/ops.hpp>

namespace weir::detail {
namespace {

Attributes settings_of(const Sgd& sgd) {
  if (!(sgd.momentum >= 0) || std::isinf(sgd.momentum))
    fail("the momentum must be 0 or more, not {}", sgd.momentum);
  return {{"optimizer", "sgd"}, {"momentum", sgd.momentum}, {"rate_in_velocity", sgd.rate_in_velocity}};
}

Attributes settings_of(const Adam& adam) {
  for (const double beta : {adam.beta1, adam.beta2}) {
    if (!(beta >= 0) || beta >= 1) fail("each beta must be at least 0 and less than 1, not {}", beta);
  }
  if (!(adam.epsilon >= 0)) fail("epsilon must be 0 or more, not {}", adam.epsilon);
  return {{"optimizer", "adam"},
          {"beta1", adam.beta1},
          {"beta2", adam.beta2},
          {"epsilon", adam.epsilon},
          {"bias_correction", adam.bias_correction}};
}

Attributes settings_of(const AdamW& adam) {
  return settings_of(Adam{.beta1 = adam.beta1, .beta2 = adam.beta2, .epsilon = adam.epsilon});
}

Attributes settings_of(const LearningRate& rate) {
  const Integers& boundaries = rate.boundaries();
  if (rate.values().size() != boundaries.size() + 1) {
    fail("{} boundaries need {} learning rates, not {}", boundaries.size(), boundaries.size() + 1,
         rate.values().size());
  }
  if (std::ranges::adjacent_find(boundaries, std::greater_equal()) != boundaries.end()) {
    fail("the boundaries of the learning rate must rise");
  }
  for (const double value : rate.values()) {
    if (!std::isfinite(value)) fail("the learning rate must be finite, not {}", value);
  }
  if (rate.warm_up() < 0) fail("a warm-up takes 0 steps or more, not {}", rate.warm_up());
  Attributes settings{{"boundaries", boundaries}, {"values", rate.values()}, {"warm_up", rate.warm_up()}};
  if (const std::optional<LearningRate::Decay>& decay = rate.decay()) {
    if (decay->steps < 1) fail("a cosine takes 1 step or more, not {}", decay->steps);
    if (!std::isfinite(decay->last)) fail("the learning rate must be finite, not {}", decay->last);
    settings["cosine"] = Reals{static_cast<double>(decay->steps), decay->last};
  }
  return settings;
}

}  // namespace

const Operator& op::grad() {
  static const Operator op{
      .name = "grad",
      .infer =
          [](const Call& call) {
            std::ranges::for_each(call.inputs, expect_floating);
            return std::vector{call.inputs[1]};
          },
      .form = Form::macro,
  };
  return op;
}

const Operator& op::minimize() {
  static const Operator op{
      .name = "minimize",
      .infer =
          [](const Call& call) {
            expect_floating(call.inputs[0]);
            return std::vector<Type>{};
          },
      .form = Form::macro,
  };
  return op;
}

void declare_minimize(Graph& graph, const Value& loss, const Optimizer& optimizer,
                      const MinimizeOptions& options) {
  Attributes settings;
  try {
    std::visit(
        [&](const auto& chosen) {
          settings = settings_of(chosen);
          settings.merge(settings_of(chosen.rate));
        },
        optimizer);
    if (!(options.clip_norm >= 0)) fail("clip_norm must be 0 or more, not {}", options.clip_norm);
  } catch (const Error& error) {
    fail_at(graph.site.where, "minimize: {}", error.what());
  }
  settings["clip_norm"] = options.clip_norm;
  Regularizer regularizer = options.regularizer;
  if (const auto* adam = std::get_if<AdamW>(&optimizer)) {
    if (regularizer.weight_decay != 0)
      fail_at(graph.site.where,
              "minimize: AdamW has a weight_decay of its own; set that, and not the regularizer's");
    regularizer.weight_decay = adam->weight_decay;
  }
  settings["regularizer"] = regularizer_attribute(regularizer, graph.site.where);
  add_node(graph, {.op = &op::minimize(), .attributes = std::move(settings)}, {loss}, graph.site.where);
}

Reals regularizer_attribute(const Regularizer& regularizer, const Where& where) {
  Reals numbers{regularizer.l1, regularizer.l2, regularizer.weight_decay};
  for (const double number : numbers) {
    if (!std::isfinite(number) || number < 0)
      fail_at(where, "a regularizer must be finite and 0 or more, not {}", number);
  }
  return numbers;
}

}  // namespace weir::detail

weir::Value weir::grad(const Value& y, const Value& x, Where where) {
  return detail::apply(detail::op::grad(), {y, x}, {}, where);
}
