// Whatever does not fit is a CompileError that names the user's line and the cause.
#include <cmath>
#include <functional>

#include "support/tensors.hpp"

using weir::DType;
using weir::Value;

namespace {

// `mistake` must begin on the line of the call, or at most two lines after it.
void refuses(const std::string& cause, const std::function<void()>& mistake,
             weir::Where where = weir::Where::current()) {
  std::string message = "nothing was thrown";
  try {
    mistake();
  } catch (const weir::CompileError& error) {
    message = error.what();
  }
  INFO(message);
  CHECK(support::occurrences(message, cause) > 0);
  const auto names_line = [&](unsigned line) {
    return message.starts_with("errors_test.cpp:" + std::to_string(line) + ": ");
  };
  CHECK((names_line(where.line()) || names_line(where.line() + 1) || names_line(where.line() + 2)));
}

struct Fixture {
  weir::Job job{"wrong"};
  Value x = job.input("x", {4, 3});
  Value ints = job.input("ints", {4}, DType::i32);
  Value w = job.variable("w", {5, 2}, weir::init::constant(0));
};

}  // namespace

TEST_SUITE_BEGIN("cpu only");

TEST_CASE_FIXTURE(Fixture, "an element-wise operator is refused by a wrong name or number of inputs") {
  refuses("no element-wise operator \"cosh\"", [&] { weir::elementwise("cosh", {x}); });
  refuses("cos takes 1 inputs, and was given 2", [&] { weir::elementwise("cos", {x, x}); });
}

TEST_CASE_FIXTURE(Fixture, "what a transformer's layers cannot take is refused") {
  const Value q = job.input("q", {4, 3, 2, 5});
  const Value few = weir::slice(q, 1, 0, 2);
  refuses("[batch, sequence, heads, depth]", [&] { weir::attention(x, x, x); });
  refuses("one batch", [&] { weir::attention(q, weir::slice(q, 0, 0, 2), q); });
  refuses("one number of heads", [&] { weir::attention(q, q, weir::slice(q, 2, 0, 1)); });
  refuses("one depth", [&] { weir::attention(q, weir::slice(q, 3, 0, 1), q); });
  refuses("one sequence length", [&] { weir::attention(q, q, few); });
  refuses("a key for each query", [&] { weir::attention(q, few, few, {.causal = true}); });
  refuses("scale must be finite", [&] { weir::attention(q, q, q, {.scale = HUGE_VAL}); });
  refuses("do not mix", [&] { weir::attention(q, q, weir::cast(q, DType::f16)); });
  refuses("has no axis 2", [&] { weir::softmax(x, 2); });
  refuses("floating-point", [&] { weir::softmax(ints); });
  refuses("floating-point features", [&] { weir::layer_norm("norm", ints); });
  refuses("epsilon must be", [&] { weir::layer_norm("norm", x, {.epsilon = -1}); });
  refuses("agree on all axes before", [&] { weir::matmul(q, few, {.transpose_b = true}); });
  refuses("agree on all axes before", [&] { weir::matmul(x, q); });
}

TEST_CASE_FIXTURE(Fixture, "shapes that do not fit are refused") {
  refuses("3 columns, but the right one has 5 rows", [&] { weir::matmul(x, w); });
  refuses(R"(f32[5, 2] from variable "w" (errors_test.cpp:)", [&] { weir::matmul(x, w); });
  refuses("two matrices", [&] { weir::matmul(x, weir::sum(w, {1})); });
  refuses("4 and 5 cannot be broadcast", [&] { x + w; });
  refuses("do not fill [5, -1]", [&] { weir::reshape(x, {5, -1}); });
  refuses("only one size", [&] { weir::reshape(x, {-1, -1}); });
  refuses("permutation", [&] { weir::transpose(x, {1, 1}); });
  refuses("has no axis 2", [&] { weir::mean(x, {2}); });
  refuses("axis 1 is named twice", [&] { weir::sum(x, {1, -1}); });
  refuses("one label for each row", [&] { weir::sparse_softmax_cross_entropy(w, ints); });
  refuses("at least 1 unit", [&] { weir::dense("layer", x, 0); });
  refuses("negative size", [&] { job.input("bad", {-1, 3}); });
  refuses("2^48", [&] { job.input("bad", {1LL << 30, 1LL << 30}); });
  refuses("the variable's type and shape", [&] { weir::assign(w, x); });

  job.output("y", weir::sum(x));
  CHECK(weir::compile(job).name() == "wrong");
}

TEST_CASE_FIXTURE(Fixture, "types that do not fit are refused") {
  refuses("f32 and i32 do not mix", [&] { weir::sum(x, {1}) * ints; });
  refuses("i32 cannot hold 0.5", [&] { ints * 0.5; });
  refuses("floating-point", [&] { weir::exp(ints); });
  refuses("floating-point", [&] { weir::mean(ints); });
  refuses("floating-point", [&] { job.minimize(ints, weir::Sgd{}); });
  refuses("not bool", [&] { weir::relu(weir::cast(x, DType::boolean)); });
  refuses("labels must be integers", [&] { weir::sparse_softmax_cross_entropy(x, weir::sum(x, {1})); });
  refuses("is random", [&] { job.variable("v", {2}, weir::init::normal(), {.dtype = DType::i8}); });
  refuses("is f32[3], not f32[2]", [&] { job.variable("v", {2}, support::counting({3})); });
}

TEST_CASE_FIXTURE(Fixture, "rates that do not fit are refused") {
  refuses("3 times a step", [&] { weir::repeat(x, 3) + x; });
  refuses("not a multiple of 2", [&] { weir::acc(weir::repeat(x, 3), 2); });
  refuses("not a multiple of 2", [&] { weir::pack(x, 2); });
  refuses("at least 1, not 0", [&] { weir::repeat(x, 0); });
  refuses("2^30", [&] { weir::repeat(weir::repeat(x, 1 << 20), 1 << 20); });
  refuses("acc or pack them first", [&] { job.output("y", weir::unpack(x, 2)); });
  refuses("differ in size on axis 0", [&] { weir::acc(weir::unpack(x, 3), 3); });
  refuses("a scalar has no rows", [&] { weir::unpack(weir::sum(x), 2); });
  refuses("from 1 to 4096 versions", [&] { weir::ssp(w, 0); });
  refuses("micro_batches", [&] { weir::compile(job, {.micro_batches = 0}); });
}

TEST_CASE_FIXTURE(Fixture, "wrong names and settings are refused") {
  weir::Job other("other");
  refuses(R"(already has input "x")", [&] { job.input("x", {1}); });
  refuses("needs a name", [&] { job.output("", x); });
  refuses("cannot also be f32[1]", [&] { job.variable("w", {1}, weir::init::constant(0)); });
  refuses(R"(belongs to the job "wrong")", [&] { other.output("y", x); });
  refuses("empty weir::Value", [&] { x + Value(); });
  refuses("needs a variable", [&] { weir::assign(x, x); });
  refuses("no cpu:-1", [&] { job.on(weir::cpu(-1)); });
  refuses("momentum", [&] { job.minimize(w, weir::Sgd{.momentum = -1}); });
  refuses("beta", [&] { job.minimize(w, weir::Adam{.beta2 = 1}); });
  refuses("need 2 learning rates",
          [&] { job.minimize(w, weir::Sgd{weir::LearningRate::piecewise_constant({1}, {1})}); });
}

TEST_CASE_FIXTURE(Fixture, "a variable that is both trained and assigned is refused") {
  weir::assign(w, w + 1.0);
  refuses(R"(write "w" only once)", [&] {
    job.minimize(w, weir::Sgd{});
    weir::compile(job);
  });
}

TEST_CASE_FIXTURE(Fixture, "a gradient that does not exist is refused") {
  refuses("cannot be differentiated again", [&] {
    job.output("y", weir::grad(weir::grad(weir::sparse_softmax_cross_entropy(x, ints), x), x));
    weir::compile(job);
  });
}

TEST_CASE_FIXTURE(Fixture, "a newcomer's mistakes are told their cure") {
  refuses("give its largest size", [&] { job.input("open", {-1, 3}); });
  refuses("DType::i32", [&] { weir::sparse_softmax_cross_entropy(x, weir::sum(x, {1})); });
  refuses("not a one-hot vector", [&] { weir::sparse_softmax_cross_entropy(x, weir::cast(x, DType::i32)); });
  refuses("reshape or cast it", [&] { weir::mse_loss(x, w); });
  refuses("cast the features", [&] { weir::dense("layer", weir::cast(x, DType::u8), 2); });
  refuses("[batch, channels, height, width]", [&] { weir::conv2d("conv", x, 2, 3); });

  weir::Operator mine;
  refuses("set its field `name`", [&] { weir::call(mine, {x}); });
  mine.name = "mine";
  refuses("needs an infer function", [&] { weir::call(mine, {x}); });
  mine.infer = [](const weir::Call& call) { return call.inputs; };
  refuses("with kernel_of", [&] { weir::call(mine, {x}); });
  mine.kernel = weir::kernel_of([](const weir::Launch&) {});
  refuses("set its `gradient`", [&] {
    job.minimize(weir::call(mine, {w}).front(), weir::Sgd{});
    weir::compile(job);
  });
}

TEST_CASE("an attribute that is missing is told from one of another type") {
  const weir::Attributes attributes{{"beta", 2}};
  CHECK_THROWS_WITH_AS(weir::attribute<double>(attributes, "Beta"),
                       doctest::Contains("is missing; it was given {beta=2}"), weir::Error);
  CHECK_THROWS_WITH_AS(weir::attribute<double>(attributes, "beta"),
                       doctest::Contains("given as std::int64_t, and is read as double"), weir::Error);
}

TEST_CASE_FIXTURE(Fixture, "operators on images refuse what does not fit") {
  const Value images = job.input("images", {4, 6, 5, 5});
  const Value filter = job.constant({4, 3, 3, 3}, 1);
  refuses("the images have 6 channels, but the filter takes 3", [&] { weir::conv2d(images, filter); });
  refuses("the images must have 4 axes, not 2", [&] { weir::conv2d(x, filter); });
  refuses("the filter must have 4 axes, not 2", [&] { weir::conv2d(images, w); });
  refuses("3 groups must divide", [&] { weir::conv2d(images, filter, {}, {.groups = 3}); });
  refuses("at least 1 group", [&] { weir::conv2d(images, filter, {}, {.groups = 0}); });
  refuses("the bias must be f32[4]", [&] { weir::conv2d(images, filter, w, {.groups = 2}); });
  refuses("spans 7 rows, but the padded image has only 5",
          [&] { weir::conv2d("a", images, 2, 3, {.dilation = 3}); });
  refuses("the stride must be from 1", [&] { weir::conv2d("b", images, 2, 3, {.stride = 0}); });
  refuses("the padding must be from 0", [&] { weir::conv2d("c", images, 2, 3, {.padding = -1}); });
  refuses("at least 1 channel", [&] { weir::conv2d("d", images, 0, 3); });
  refuses("less than the window of 2 x 2", [&] { weir::max_pool2d(images, 2, {.padding = 2}); });
  refuses("the size of the window must be from 1", [&] { weir::avg_pool2d(images, 0); });
  refuses("a batch and channels", [&] { weir::batch_norm("e", ints); });
  refuses("a momentum from 0 to 1", [&] { weir::batch_norm("f", images, {.momentum = 2}); });
}

TEST_SUITE_END();
