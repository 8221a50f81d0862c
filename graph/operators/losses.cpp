#include <weir/graph/build.hpp>
#include <weir/graph/losses.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/losses.hpp>
#include <weir/graph/operators/matmul.hpp>
#include <weir/graph/ops.hpp>
#include <weir/kernels/ctc.hpp>

namespace weir::detail {
namespace {

std::vector<Type> cross_entropy_types(const Call& call) {
  const Type& logits = call.inputs[0];
  const Type& labels = call.inputs[1];
  expect_floating(logits);
  if (is_floating(labels.dtype) || labels.dtype == DType::boolean)
    fail("the labels must be integers: declare their input with DType::i32, or cast them");
  if (logits.rank() != 2 || labels.axes != std::vector{logits.axes[0]})
    fail("it needs one label for each row: the number of a class, and not a one-hot vector");
  if (!logits.axes[1].is_fixed() || logits.axes[1].largest() == 0)
    fail("it needs a fixed number of classes, 1 or more");
  return {{logits.dtype, labels.axes}, logits};
}

std::vector<Type> ctc_types(const Call& call) {
  const Type& log_probs = call.inputs[0];
  const Type& targets = call.inputs[1];
  expect_floating(log_probs);
  if (log_probs.rank() != 3) fail("the log-probabilities must be [frames, batch, classes]");
  const Extent& batch = log_probs.axes[1];
  if (targets.dtype != DType::i64 || targets.rank() != 2 || targets.axes[0] != batch)
    fail("the targets must be integers, with one row for each sequence");
  const Type lengths{DType::i64, {batch}};
  if (call.inputs[2] != lengths || call.inputs[3] != lengths)
    fail("both lengths must be integers, with one for each sequence");
  const Shape largest = log_probs.largest();
  const auto blank = attribute<std::int64_t>(call.attributes, "blank");
  if (!log_probs.axes[2].is_fixed()) fail("it needs a fixed number of classes");
  if (blank < 0 || blank >= largest[2]) fail("the blank {} is not one of the {} classes", blank, largest[2]);
  Shape{largest[1], ctc_table_size(largest[0], targets.largest()[1])}
      .elements();  // Refuses impossible sizes.
  return {{log_probs.dtype, {batch}}, log_probs};
}

// Both losses give their own gradient as a second output.
Value scaled_second_output(const Backward& back, std::size_t /*input*/) {
  if (back.gradients[1]) fail("its gradient cannot be differentiated again");
  return back.outputs[1] * reshape(back.gradients[0], {back.outputs[0].shape()[0], 1});
}

const Operator& ctc_operator() {
  static const Operator op{
      .name = "ctc_loss",
      .infer = ctc_types,
      .gradient = scaled_second_output,
      .splits =
          [](const Call&) {
            const Layout rows = Layout::split(0);
            const Layout columns = Layout::split(1);
            return std::vector<Signature>{{{columns, rows, rows, rows}, {rows, columns}}};
          },
      .cost =
          [](const Call& call) {
            constexpr double operations_in_a_state = 100;  // Seven exponentials and two logarithms.
            const Shape shape = call.inputs[0].largest();
            const auto table = static_cast<double>(ctc_table_size(shape[0], call.inputs[1].largest()[1]));
            return static_cast<double>(shape.elements()) +
                   operations_in_a_state * table * static_cast<double>(shape[1]);
          },
      .indices =
          [](const Call& call) { return IndexRange{.input = 2, .limit = call.inputs[0].largest()[0] + 1}; },
  };
  return op;
}

// Whatever is not an integer is left for `infer` to refuse.
Value as_i64(const Value& x, const Where& where) {
  const DType dtype = type_of(x, where).dtype;
  return is_floating(dtype) || dtype == DType::boolean ? x : cast(x, DType::i64);
}

Value reduced_loss(const Value& losses, LossReduction reduction) {
  if (reduction == LossReduction::none) return losses;
  return reduction == LossReduction::mean ? mean(losses) : sum(losses);
}

}  // namespace

const Operator& op::cross_entropy() {
  static const Operator op{
      .name = "sparse_softmax_cross_entropy",
      .infer = cross_entropy_types,
      .gradient = scaled_second_output,
      .splits =
          [](const Call&) {
            const Layout rows = Layout::split(0);
            return std::vector<Signature>{{{rows, rows}, {rows, rows}}};
          },
      .indices =
          [](const Call& call) { return IndexRange{.input = 1, .limit = call.inputs[0].axes[1].largest()}; },
      .in_place = {{.input = 0, .output = 1}},
  };
  return op;
}

std::vector<BuiltIn> loss_kernels() {
  return {{.op = &op::cross_entropy(), .inputs = 2, .outputs = 2},
          {.op = &ctc_operator(), .inputs = 4, .outputs = 2}};
}

}  // namespace weir::detail

namespace weir {

Value sparse_softmax_cross_entropy(const Value& logits, const Value& labels, Where where) {
  const detail::Pin pin(logits, where);
  const Shape rows = detail::type_of(labels, pin.where()).largest();
  const Shape all = logits.shape();
  if (rows.rank() == 1 || all.rank() != rows.rank() + 1 || Shape({all.begin(), rows.rank()}) != rows) {
    return detail::apply(detail::op::cross_entropy(), {logits, labels});
  }
  return reshape(
      detail::apply(detail::op::cross_entropy(), {detail::as_matrix(logits), reshape(labels, {-1})}), rows);
}

Value mse_loss(const Value& x, const Value& target, LossReduction reduction, Where where) {
  const detail::Pin pin(x, where);
  const Type expected = detail::type_of(x);
  const Type given = detail::type_of(target, pin.where());
  if (given != expected)
    detail::fail_at(pin.where(), "mse_loss: the target must be {}, not {}; reshape or cast it",
                    to_string(expected), to_string(given));
  const Value difference = x - target;
  return detail::reduced_loss(difference * difference, reduction);
}

Value ctc_loss(const Value& log_probs, const Value& targets, const Value& input_lengths,
               const Value& target_lengths, const CtcOptions& options, Where where) {
  const detail::Pin pin(log_probs, where);
  const Value lengths = detail::as_i64(target_lengths, pin.where());
  const Value losses = detail::apply(
      detail::ctc_operator(),
      {log_probs, detail::as_i64(targets, pin.where()), detail::as_i64(input_lengths, pin.where()), lengths},
      {{"blank", options.blank}, {"zero_infinity", options.zero_infinity}});
  const bool is_mean = options.reduction == LossReduction::mean;
  return detail::reduced_loss(is_mean ? losses / cast(maximum(lengths, 1.0), losses.dtype()) : losses,
                              options.reduction);
}

}  // namespace weir
