// What the compiler makes, read from the printed plan.
#include <weir/graph/plan/lowering.hpp>

#include "support/tensors.hpp"

using doctest::Contains;
using support::occurrences;
using weir::Value;

namespace proto = weir::detail::proto;

namespace {

weir::Job pipeline(int stages, std::int64_t width = 64) {
  weir::Job job("pipeline");
  Value x = job.input("x", {64, width});
  for (int stage = 0; stage < stages; ++stage) {
    job.on(weir::cpu(stage));
    x = weir::relu(weir::dense("layer" + std::to_string(stage), x, width));
  }
  job.minimize(x, weir::Sgd{.momentum = 0.9});
  return job;
}

std::string printed(const weir::Job& job, int micro_batches = 1) {
  return to_string(weir::compile(job, {.micro_batches = micro_batches}));
}

// A stream's forward and backward firings, as letters.
void spell(const proto::Plan& plan, const proto::Loop& loop, std::string& letters) {
  for (std::int64_t round = 0; round < loop.times(); ++round) {
    for (const proto::Loop& inner : loop.body()) spell(plan, inner, letters);
    if (!loop.body().empty()) continue;
    if (plan.tasks(loop.task()).kind() == proto::Task::FORWARD) letters += 'F';
    if (plan.tasks(loop.task()).kind() == proto::Task::BACKWARD) letters += 'B';
  }
}

std::vector<std::string> orders_of(const weir::Plan& plan) {
  std::vector<std::string> orders;
  for (const proto::Stream& stream : weir::detail::proto_of(plan).streams())
    spell(weir::detail::proto_of(plan), stream.order(), orders.emplace_back());
  return orders;
}

proto::Register& activation_of(proto::Plan& plan) {
  return *std::ranges::find_if(*plan.mutable_registers(),
                               [](const proto::Register& reg) { return reg.name().starts_with("matmul"); });
}

}  // namespace

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("the default order is one forward and one backward") {
  CHECK(orders_of(weir::compile(pipeline(4), {.micro_batches = 6})) ==
        std::vector<std::string>{"FFFFBFBFBBBB", "FFFBFBFBFBBB", "FFBFBFBFBFBB", "FBFBFBFBFBFB"});
  CHECK(orders_of(weir::compile(pipeline(4), {.micro_batches = 2})) ==
        std::vector<std::string>{"FFBB", "FFBB", "FFBB", "FBFB"});
}

TEST_CASE("the order is relaxed where the backward pass needs all the pieces and the plan says so") {
  weir::Job job("norm");
  const Value y = weir::tanh(weir::dense("layer", job.input("x", {8, 4}), 4));
  job.minimize(weir::sqrt(weir::sum(y * y)), weir::Sgd{});
  const weir::Plan plan = weir::compile(job, {.micro_batches = 4});

  CHECK(orders_of(plan) == std::vector<std::string>{"FFFFBBBB"});
  CHECK(occurrences(to_string(plan), "note: 1f1b is relaxed: stage0.backward waits") == 1);
}

TEST_CASE("an operator that cannot be split gets a pack and the plan says so") {
  weir::Job job("max");
  job.output("y", weir::max(weir::dense("layer", job.input("x", {8, 4}), 4), {0}));
  CHECK(occurrences(printed(job, 2), ") needs the whole batch") == 1);
  CHECK(occurrences(printed(job, 1), "note:") == 0);
}

TEST_CASE("training copies nothing and adds its weight gradients in place") {
  const std::string text = printed(pipeline(3), 8);
  CHECK(occurrences(text, "copy") == 0);
  CHECK(occurrences(text, "+= matmul{transpose_a}") == 3);
  CHECK(occurrences(text, "+= sum") == 3);
  CHECK(occurrences(text, "layer1.weight, layer1.weight/velocity = sgd") == 1);
}

TEST_CASE("bias and ReLU are fused into matmuls on weights that are packed once a step") {
  const std::string text = printed(pipeline(2), 8);
  CHECK(occurrences(text, "matmul{columns=64, packed, relu}") == 2);
  CHECK(occurrences(text, "= add(") + occurrences(text, "= relu(") == 0);
  CHECK(occurrences(text, "= pack_weights") == 3);  // The first layer needs no input gradient.
  CHECK(occurrences(printed(pipeline(2), 1), "pack_weights") == 0);
}

TEST_CASE("a primitive copies only where no kernel can do its work") {
  weir::Job job("copies");
  const Value x = job.input("x", {6, 2});
  const auto copies_with = [&](const Value& y) {
    job.output("y", y);
    return occurrences(printed(job), "= copy");
  };
  SUBCASE("repeat and unpack are views and pack is written in place") {
    CHECK(copies_with(weir::pack(weir::pack(weir::exp(weir::unpack(weir::repeat(x, 2), 3)), 3), 2)) == 0);
  }
  SUBCASE("a sum can add in place") { CHECK(copies_with(weir::acc(weir::sum(weir::unpack(x, 3)), 3)) == 0); }
  SUBCASE("an exponential cannot") { CHECK(copies_with(weir::acc(weir::exp(weir::unpack(x, 3)), 3)) == 1); }
  SUBCASE("a variable is updated in place and ssp copies each version once") {
    const auto [ref, value] = weir::ssp(job.variable("w", {2}, weir::init::constant(0)), 4);
    weir::assign(ref, ref + 1.0);
    CHECK(copies_with(value * value) == 1);
  }
}

TEST_CASE("a chain of element-wise operators works in one buffer") {
  weir::Job job("chain");
  Value x = job.variable("w", {1000, 1000}, weir::init::constant(0)) + job.input("x", {});
  for (int i = 0; i < 10; ++i) x = weir::tanh(x) * 2.0;
  job.output("y", weir::sum(x));
  CHECK(weir::compile(job).memory_bytes() < 8'100'000);
}

TEST_CASE("buffers are reused once their readers are done") {
  const auto bytes = [](int layers) {
    weir::Job job("deep");
    Value x = job.input("x", {10'000, 8}, weir::DType::f64);
    for (int layer = 0; layer < layers; ++layer) x = weir::dense("tied", x, 8);
    job.output("y", weir::sum(x));
    return weir::compile(job).memory_bytes();
  };
  CHECK(bytes(20) == bytes(2));
}

TEST_CASE("each stage holds as many activations as there are stages from it on") {
  const weir::Plan plan = weir::compile(pipeline(4), {.micro_batches = 8});
  std::vector<std::int64_t> depths;
  for (const proto::Register& reg : weir::detail::proto_of(plan).registers()) {
    if (reg.name().starts_with("matmul") && weir::detail::decode(reg.type()).axes[0].batch &&
        depths.size() < 4)
      depths.push_back(reg.depth());
  }
  CHECK(depths == std::vector<std::int64_t>{4, 3, 2, 1});
  CHECK(weir::compile(pipeline(4), {.micro_batches = 8, .buffers = weir::Buffers::smallest}).memory_bytes() <
        plan.memory_bytes());
}

TEST_CASE("orders and proofs do not grow with the rates") {
  // Played firing by firing, each of these would overrun the test's deadline.
  weir::Job job("many");
  const Value x = weir::repeat(job.input("x", {4}), 1 << 15) + 1.0;
  const Value inner = weir::repeat(x, 1 << 15) + 1.0;
  job.on(weir::cpu(1));
  SUBCASE("nested loops") {
    job.output("y", weir::acc(weir::acc(inner * 2.0, 1 << 15) * x, 1 << 15));
    CHECK(occurrences(printed(job), "x32768") >= 2);
  }
  SUBCASE("a register that must hold them all") {
    job.output("y", weir::acc(inner / weir::repeat(weir::acc(inner, 1 << 30), 1 << 30), 1 << 30));
    CHECK(occurrences(printed(job), "depth 1073741824") == 1);
  }
}

TEST_CASE("the proof refuses a shallow register and names the cycle and the cure") {
  proto::Plan plan = weir::detail::proto_of(weir::compile(pipeline(3), {.micro_batches = 8}));
  weir::detail::prove(plan);
  activation_of(plan).set_depth(2);
  CHECK_THROWS_WITH_AS(weir::detail::prove(plan),
                       Contains(R"(would deadlock: "stage0.forward" waits for room in "matmul)"),
                       weir::CompileError);
  CHECK_THROWS_WITH_AS(weir::detail::prove(plan), Contains("a depth of 3"), weir::CompileError);
}

TEST_CASE("the proof refuses an order that no depth can save") {
  proto::Plan plan = weir::detail::proto_of(weir::compile(pipeline(2), {.micro_batches = 4}));
  auto& order = *plan.mutable_streams(0)->mutable_order()->mutable_body();
  std::reverse(order.pointer_begin(), order.pointer_end());
  CHECK_THROWS_WITH_AS(weir::detail::prove(plan), Contains("change the order"), weir::CompileError);
}

TEST_CASE("the verifier finds a plan that contradicts itself") {
  proto::Plan plan = weir::detail::proto_of(weir::compile(pipeline(2), {.micro_batches = 4}));
  weir::detail::verify(plan);
  SUBCASE("in its order") { plan.mutable_streams(0)->mutable_order()->mutable_body()->RemoveLast(); }
  SUBCASE("in its rates") { plan.mutable_tasks(plan.tasks_size() - 1)->set_firings(2); }
  SUBCASE("in its slots") { activation_of(plan).set_slot_bytes(64); }
  SUBCASE("in its arena") { activation_of(plan).set_offset(plan.streams(0).arena_bytes()); }
  CHECK_THROWS_AS(weir::detail::verify(plan), weir::CompileError);
}

TEST_CASE("each pass shows its result as text") {
  std::map<std::string, std::string> texts;
  weir::compile(pipeline(2),
                {.micro_batches = 4, .after_pass = [&](std::string_view pass, const std::string& text) {
                   texts.emplace(pass, text);
                 }});
  CHECK(occurrences(texts.at("infer"), "minimize") == 1);
  CHECK(occurrences(texts.at("differentiate"), "= sgd") == 4);
  CHECK(occurrences(texts.at("micro-batch"), "f32[batch/4, 64] = unpack") == 1);
  CHECK(occurrences(texts.at("lay-out-memory"), "plan \"pipeline\", version 1") == 1);
}

TEST_SUITE_END();
