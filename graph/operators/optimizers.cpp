#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include <weir/graph/build.hpp>
#include <weir/graph/operators/boxing.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/optimizers.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

constexpr std::size_t first_state_input = 3;  // After the weight, the gradient and the rate.

// Takes (weight, gradient, rate, states..., anything else), and gives (weight, states...).
Operator update_operator(std::string name, std::size_t states) {
  Operator op{.name = std::move(name), .in_place = {{0, 0}}};
  for (std::size_t state = 0; state < states; ++state)
    op.in_place.push_back({first_state_input + state, 1 + state});
  op.infer = [pairs = op.in_place](const Call& call) {
    std::vector<Type> types;
    types.reserve(pairs.size());
    for (const InPlace& pair : pairs) types.push_back(call.inputs[pair.input]);
    return types;
  };
  op.splits = [states](const Call& call) {
    std::vector<Signature> signatures;
    for (std::size_t axis = 0; axis < call.inputs[0].rank(); ++axis) {
      Signature& signature = signatures.emplace_back();
      for (const Type& type : call.inputs) {
        signature.inputs.push_back(type.rank() == 0 ? Layout::broadcast() : Layout::split(axis));
      }
      signature.outputs.assign(1 + states, Layout::split(axis));
    }
    return signatures;
  };
  return op;
}

struct UpdateOperators {
  Operator plain_sgd = update_operator("sgd", 0);
  Operator momentum_sgd = update_operator("sgd", 1);
  Operator adam = update_operator("adam", 2);
  Operator piecewise{.name = "piecewise_constant",
                     .infer = [](const Call&) { return std::vector<Type>{{.dtype = DType::f64}}; }};
};

const UpdateOperators& operators() {
  static const UpdateOperators all;
  return all;
}

template <std::size_t Operands>
void check_update(const Call& call, const Type& /*first_output*/) {
  const Type& weight = call.inputs[0];
  expect_floating(weight);
  const Type state{wide_type(weight.dtype), weight.axes};
  // Adam's operands, of which the other optimizers take the first few.
  std::vector<Type> expected{weight, weight, {DType::f64}, state, state, {DType::i64}};
  if (is_widening(call.inputs[1].dtype, weight.dtype)) expected[1].dtype = call.inputs[1].dtype;
  expected.resize(Operands);
  expected.push_back({DType::f64});  // The factor.
  expected.resize(call.inputs.size());
  expect_operands(call, expected);
}

void check_piecewise(const Call& call, const Type& /*rate*/) {
  if (call.inputs[0] != Type{DType::i64}) fail("the count of steps must be an i64 scalar");
  if (attribute<Reals>(call.attributes, "values").size() !=
      attribute<Integers>(call.attributes, "boundaries").size() + 1)
    fail("it needs one more value than it has boundaries");
}

bool is_steady(const Attributes& schedule) {
  return attribute<Reals>(schedule, "values").size() == 1 && !schedule.contains("cosine") &&
         attribute<std::int64_t>(schedule, "warm_up") == 0;
}

// The learning rate after `steps` updates. Fusion makes one kernel of the arithmetic.
Value scheduled_rate(const Attributes& schedule, const Value& steps) {
  const auto& values = attribute<Reals>(schedule, "values");
  const auto warm_up = static_cast<double>(attribute<std::int64_t>(schedule, "warm_up"));
  Value rate = scalar_like(cast(steps, DType::f64), values[0]);
  if (values.size() > 1) {
    rate = apply(operators().piecewise, {warm_up == 0 ? steps : maximum(steps - warm_up, 0.0)},
                 {{"boundaries", schedule.at("boundaries")}, {"values", values}});
  } else if (schedule.contains("cosine")) {
    const double length = attribute<Reals>(schedule, "cosine")[0];
    const double last = attribute<Reals>(schedule, "cosine")[1];
    const Value done = minimum(relu(cast(steps, DType::f64) - warm_up), length);
    rate = (cosine(done * (std::numbers::pi / length)) + 1.0) * ((values[0] - last) / 2) + last;
  }
  return warm_up == 0 ? rate : rate * minimum((cast(steps, DType::f64) + 1.0) / warm_up, 1.0);
}

// What all the gradients of a loss together decide about each update.
struct Verdict {
  Value factor;    // For the gradients, if they need one.
  Value is_taken;  // 1 or 0, as i64, if a step may be skipped.
};

// Builds the update of one variable. Its state, the count of its updates included, is named after it and not
// after the job, so that jobs which share a variable also share its progress.
class Update {
 public:
  Update(Attributes settings, Value variable, Verdict verdict)
      : settings_(std::move(settings)), variable_(std::move(variable)), verdict_(std::move(verdict)) {
    for (const char* name : {"boundaries", "values", "warm_up", "cosine"})
      schedule_.insert(settings_.extract(name));
    is_adam_ = attribute<std::string>(settings_, "optimizer") == "adam";
    settings_.erase("optimizer");
    const Attributes& own = node_of(variable_).attributes;
    const auto& numbers = attribute<Reals>(own.contains("regularizer") ? own : settings_, "regularizer");
    for (std::size_t at = 0; const char* name : {"l1", "l2", "weight_decay"}) {
      if (const double number = numbers[at++]; number > 0) settings_[name] = number;
    }
    settings_.erase("regularizer");
    if (verdict_.is_taken) settings_["may_skip"] = true;
  }

  void apply_to(const Value& gradient) {
    const Value rate = learning_rate();
    if (is_adam_) {
      write(operators().adam, {variable_, gradient, rate, moment("m"), moment("v"), steps_after()});
    } else if (attribute<double>(settings_, "momentum") == 0) {
      write(operators().plain_sgd, {variable_, gradient, rate});
    } else {
      write(operators().momentum_sgd, {variable_, gradient, rate, moment("velocity")});
    }
  }

 private:
  Value state(const std::string& suffix, const Type& type, const std::vector<Layout>& layouts = {}) const {
    return declare_variable(graph_of(variable_), node_of(variable_).name + "/" + suffix, type,
                            init::constant(0), {.trainable = false, .sbp = layouts});
  }

  Value moment(const std::string& suffix) const {
    return state(suffix, Type::fixed(wide_type(variable_.dtype()), variable_.shape()),
                 layouts_in(node_of(variable_).attributes, "sbp"));
  }

  Value steps_before() const { return state("steps", {.dtype = DType::i64}); }

  Value steps_after() {
    if (!steps_after_) {
      steps_after_ =
          steps_before() + (verdict_.is_taken ? ValueOrNumber(verdict_.is_taken) : ValueOrNumber(1.0));
      assign(steps_before(), steps_after_);
    }
    return steps_after_;
  }

  Value learning_rate() {
    if (is_steady(schedule_))
      return filled(graph_of(variable_), {.dtype = DType::f64}, attribute<Reals>(schedule_, "values")[0]);
    steps_after();
    return scheduled_rate(schedule_, steps_before());
  }

  void write(const Operator& op, std::vector<Value> inputs) const {
    if (verdict_.factor) inputs.push_back(verdict_.factor);
    const std::vector<Value> outputs = apply_all(op, inputs, settings_);
    for (const InPlace& pair : op.in_place) assign(inputs[pair.input], outputs[pair.output]);
  }

  Attributes settings_;
  Attributes schedule_;
  bool is_adam_ = false;
  Value variable_;
  Verdict verdict_;
  Value steps_after_;
};

void move_to(const Value& variable) { graph_of(variable).site.stage = node_of(variable).site.stage; }

// Each variable counts once, however many stages use it or devices hold it, since this is written for whole
// tensors.
Value gradient_norm(const std::vector<Trained>& all) {
  Value squares;
  for (const Trained& trained : all) {
    move_to(trained.variable);
    const Value wide = cast(trained.gradient, wide_type(trained.gradient.dtype()));
    const Value own = cast(sum(wide * wide), DType::f64);
    squares = squares ? squares + own : own;
  }
  return sqrt(squares);
}

// The epsilon is PyTorch's.
Value clipping_factor(const Value& norm, double limit) { return minimum(limit / (norm + 1e-6), 1.0); }

// PyTorch's GradScaler, with its defaults.
constexpr double first_loss_scale = 65536;
constexpr double good_steps_before_growth = 2000;
// It could never come back from 0 or from infinity.
constexpr double least_loss_scale = 0x1p-24;
constexpr double most_loss_scale = 0x1p40;

void adjust_loss_scale(const Value& scale, const Value& is_finite) {
  move_to(scale);
  const Value good_steps = declare_variable(graph_of(scale), node_of(scale).name + "/good_steps",
                                            {.dtype = DType::i64}, init::constant(0), {.trainable = false});
  const Value streak = where(is_finite, good_steps + 1.0, 0.0);
  const Value grows = greater(streak, good_steps_before_growth - 1);
  assign(good_steps, where(grows, 0.0, streak));
  const Value next = where(is_finite, where(grows, scale * 2.0, scale), scale * 0.5);
  assign(scale, minimum(maximum(next, least_loss_scale), most_loss_scale));
}

// The norm is finite only if every gradient is, so one number settles the step for all stages and shards.
Verdict judge(const std::vector<Trained>& all, double clip_norm, const Value& loss_scale) {
  if (!loss_scale)
    return {.factor = clip_norm > 0 ? clipping_factor(gradient_norm(all), clip_norm) : Value()};
  const Value norm = gradient_norm(all);
  const Value is_finite = greater(std::numeric_limits<double>::infinity(), norm);
  Value factor = 1.0 / cast(loss_scale, DType::f64);
  if (clip_norm > 0) factor = factor * clipping_factor(norm * factor, clip_norm);
  Verdict verdict{where(is_finite, factor, 0.0), cast(is_finite, DType::i64)};
  adjust_loss_scale(loss_scale, is_finite);
  return verdict;
}

}  // namespace

std::vector<BuiltIn> optimizer_kernels() {
  return {{.op = &operators().plain_sgd, .inputs = 3, .check = check_update<3>},
          {.op = &operators().plain_sgd, .inputs = 4, .check = check_update<3>},
          {.op = &operators().momentum_sgd, .inputs = 4, .outputs = 2, .check = check_update<4>},
          {.op = &operators().momentum_sgd, .inputs = 5, .outputs = 2, .check = check_update<4>},
          {.op = &operators().adam, .inputs = 6, .outputs = 3, .check = check_update<6>},
          {.op = &operators().adam, .inputs = 7, .outputs = 3, .check = check_update<6>},
          {.op = &operators().piecewise, .inputs = 1, .check = check_piecewise}};
}

Value declare_loss_scale(Graph& graph) {
  const std::string first = graph.header.name + "/loss_scale";
  std::string name = first;
  for (int number = 2; graph.find(op::variable(), name); ++number) name = fmt::format("{}.{}", first, number);
  return declare_variable(graph, name, {.dtype = DType::f32}, init::constant(first_loss_scale),
                          {.trainable = false});
}

bool is_update(const Operator& op) {
  return &op == &operators().plain_sgd || &op == &operators().momentum_sgd || &op == &operators().adam;
}

void add_updates(Attributes minimize, std::vector<Trained> all, const Value& loss_scale) {
  if (all.empty()) return;
  for (Trained& trained : all) {
    move_to(trained.variable);
    trained.gradient = apply(op::box_like(), {trained.gradient, trained.variable});
  }
  minimize.erase("scales_loss");
  const Verdict verdict = judge(all, std::get<double>(minimize.extract("clip_norm").mapped()), loss_scale);
  for (const Trained& trained : all) {
    move_to(trained.variable);
    Update(minimize, trained.variable, verdict).apply_to(trained.gradient);
  }
}

}  // namespace weir::detail
