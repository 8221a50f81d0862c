#include <algorithm>
#include <chrono>
#include <cmath>
#include <future>
#include <numbers>

#include <weir/kernels/random.hpp>

#include "support/layouts.hpp"
#include "support/splits.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using doctest::Contains;
using support::distance;
using support::Numbers;
using support::numbers;
using weir::CompileError;
using weir::DType;
using weir::Value;
namespace init = weir::init;

namespace {

// Dropout "y", its gradient "dx" and noise "noise", all on the input "x" in the given layouts.
weir::Job noisy_job(const weir::Shape& shape, DType dtype = DType::f64,
                    const weir::Placement& devices = weir::cpu(0),
                    const support::Layouts& layouts = {weir::sbp::broadcast}) {
  weir::Job job("noisy", {.seed = 5});
  job.on(devices);
  const Value x = job.input("x", shape, dtype);
  const Value laid_out = weir::box(x, layouts);
  const Value y = weir::dropout("drop", laid_out, 0.25);
  job.output("y", y);
  job.output("dx", weir::grad(y, x));
  job.output("noise", laid_out + weir::random_like("noise", laid_out, init::truncated_normal()));
  return job;
}

double raw_moment(const Numbers& values, int power) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

Numbers first_contents(const weir::Shape& shape, const weir::Initializer& initializer) {
  weir::Job job("start");
  job.variable("w", shape, initializer, {.dtype = DType::f64});
  return numbers(weir::Session(weir::compile(job)).get("w"));
}

}  // namespace

TEST_CASE("dropout keeps the elements that the generator names in every float type") {
  const weir::detail::RandomSequence sequence(5, "drop");
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    weir::Session session(weir::compile(noisy_job({3, 1501}, dtype), {.threads = 2}));
    for (std::uint64_t step = 1; step <= 2; ++step) {
      Numbers factors;
      for (std::size_t at = 0; at < 4503; ++at)
        factors.push_back(sequence.block(at / 4, step)[at % 4] >= 1U << 30U ? 4.0 / 3 : 0);
      const weir::Tensors results =
          session.run({{"x", support::tensor_of({3, 1501}, Numbers(4503, 1), dtype)}});
      CHECK(distance(results.at("y"), support::tensor_of({3, 1501}, factors, dtype)) == 0);
      CHECK(distance(results.at("dx"), results.at("y")) == 0);
      CHECK(std::abs(raw_moment(factors, 1) - 1) < 0.03);
    }
  }
}

TEST_CASE("random numbers are the same in any micro-batches and layouts and in a short batch") {
  const weir::Shape shape{7, 3, 5};
  const weir::Tensor x = support::counting(shape, 1, DType::f64);
  const weir::Tensors expected = weir::evaluate(noisy_job(shape), {{"x", x}});
  weir::Tensors first_rows;
  for (const auto& [name, tensor] : expected) first_rows[name] = tensor.rows(0, 2);
  const auto check = [&](const weir::Job& job, int micro_batches) {
    weir::Session session(weir::compile(job, {.micro_batches = micro_batches}));
    CHECK(distance(session.run({{"x", x}}), expected) < 1e-14);
    session.set("drop/draws", support::tensor_of({}, {0}, DType::i64));
    session.set("noise/draws", support::tensor_of({}, {0}, DType::i64));
    CHECK(distance(session.run({{"x", x.rows(0, 2)}}), first_rows) < 1e-14);
  };
  for (const int micro_batches : {1, 2, 3, 9}) check(noisy_job(shape), micro_batches);
  const weir::Placement devices = support::mesh({2, 2});
  for (int number = 0; const support::Layouts& layouts : support::all_layouts(devices, 3)) {
    INFO(layouts[0].axis, " ", layouts[1].axis);
    check(noisy_job(shape, DType::f64, devices, layouts), 1 + number++ % 3);
  }
  CHECK(support::check_declared_splits(noisy_job(shape), {{"x", x}}) > 0);
}

TEST_CASE("dropout follows a batch that is not on the first axis") {
  weir::Job job("sideways");
  const Value x = weir::transpose(job.input("x", {5, 2, 3}, DType::f64), {2, 0, 1});
  job.output("y", weir::dropout("drop", weir::reshape(x, {3, 10}), 0.5));
  const weir::Tensors feeds{{"x", support::counting({5, 2, 3}, 1, DType::f64)}};
  CHECK(distance(weir::Session(weir::compile(job, {.micro_batches = 3})).run(feeds),
                 weir::evaluate(job, feeds)) == 0);
}

TEST_CASE("each firing has its own mask and equal pieces have that of the whole") {
  const auto dropped = [](std::int64_t pieces) {
    weir::Job job("pieces");
    job.output("y",
               weir::pack(weir::dropout("drop", weir::unpack(job.input("x", {12, 5}), pieces), 0.5), pieces));
    return weir::Session(weir::compile(job, {.micro_batches = 2}))
        .run({{"x", support::counting({12, 5}, 1)}});
  };
  CHECK(distance(dropped(3), dropped(1)) == 0);

  weir::Job job("scalars");
  job.output("y", weir::pack(weir::dropout("drop", weir::repeat(job.constant({}, 1), 400), 0.5), 400));
  CHECK(std::abs(raw_moment(numbers(weir::Session(weir::compile(job)).run().at("y")), 1) - 1) < 0.2);
}

TEST_CASE("dropout stores no mask and packs nothing") {
  const auto plan_for = [](double probability) {
    weir::Job job("train");
    const Value hidden = weir::dense("first", job.input("x", {512, 8}), 512);
    job.on(weir::cpu(1));
    job.minimize(weir::dense("last", weir::dropout("drop", hidden, probability), 1), weir::Sgd{0.1});
    return weir::compile(job, {.micro_batches = 4});
  };
  // The first layer's result, which the last would otherwise read from its register.
  constexpr std::size_t piece_bytes = std::size_t{128} * 512 * sizeof(float);
  CHECK(plan_for(0.5).memory_bytes() < plan_for(0).memory_bytes() + piece_bytes + piece_bytes / 8);
  CHECK(support::occurrences(to_string(plan_for(0.5)), "whole batch") == 0);
}

TEST_CASE("a saved plan with its counters draws what the first session would have") {
  const support::TempFolder folder;
  const weir::Tensors feeds{{"x", support::counting({4, 9}, 1, DType::f64)}};
  const weir::Plan plan = weir::compile(noisy_job({4, 9}), {.micro_batches = 2});
  weir::Session first(plan);
  const weir::Tensors earlier = first.run(feeds);
  plan.save(folder.path() / "noisy.plan");
  weir::Session second(weir::Plan::load(folder.path() / "noisy.plan"));
  for (const auto& [name, tensor] : support::variables_of(first)) second.set(name, tensor);
  const weir::Tensors later = first.run(feeds);
  CHECK(distance(second.run(feeds), later) == 0);
  CHECK(distance(earlier.at("dx"), later.at("dx")) > 0);
}

TEST_CASE("a stage with dropout still runs ahead under ssp" * doctest::test_suite("cpu only")) {
  std::promise<void> second_step_began;
  bool overlapped = false;
  weir::Job job("stale");
  const Value w = job.variable("w", {}, init::ones());
  const Value hidden = weir::dropout("drop", job.input("x", {8}) * w, 0.5);
  weir::watch(hidden, [&, steps = 0](const weir::Tensor&) mutable {
    if (++steps == 2) second_step_began.set_value();
  });
  job.on(weir::cpu(1));
  const Value loss = hidden * hidden;
  weir::watch(loss, [&, steps = 0](const weir::Tensor&) mutable {
    if (++steps > 1) return;
    overlapped =
        second_step_began.get_future().wait_for(std::chrono::seconds(20)) == std::future_status::ready;
  });
  job.minimize(loss, weir::Sgd{0.1});
  int micro_batches = 1;
  SUBCASE("in one piece") {}
  SUBCASE("in micro-batches") { micro_batches = 2; }
  weir::Session session(weir::compile(job, {.micro_batches = micro_batches, .schedule = "ssp"}));
  auto first = session.submit({{"x", support::counting({8})}});
  session.run({{"x", support::counting({8})}});
  first.get();
  CHECK(overlapped);
}

TEST_CASE("a model with dropout trains alike under every synchronous schedule and with recomputation") {
  const auto trained = [](const weir::CompileOptions& options, bool recomputes) {
    weir::Job job("layers");
    Value x = job.input("x", {6, 8}, DType::f64);
    const auto add_layer = [&](const std::string& name) {
      x = weir::dropout(name, weir::tanh(weir::dense(name, x, 8)), 0.3);
    };
    for (const std::string name : {"a", "b", "c", "d"}) {
      if (recomputes) {
        const auto region = job.recompute();
        add_layer(name);
      } else {
        add_layer(name);
      }
    }
    job.minimize(x * x, weir::Sgd{0.5});
    weir::Session session(weir::compile(job, options));
    for (int step = 0; step < 3; ++step) session.submit({{"x", support::counting({6, 8}, -20, DType::f64)}});
    return support::variables_of(session);
  };
  const weir::Tensors expected = trained({}, false);
  for (const std::string& name : weir::Schedule::names()) {
    if (name == "ssp") continue;
    INFO(name);
    const weir::CompileOptions options{
        .micro_batches = 4, .schedule = name, .stages = {weir::cpu(0), weir::cpu(1)}};
    CHECK(distance(trained(options, false), expected) < 1e-12);
    CHECK(distance(trained(options, true), expected) < 1e-12);
  }
}

TEST_CASE("mixed precision changes no mask") {
  weir::Job job("mixed");
  const Value x = job.input("x", {6, 4});
  const Value y = weir::dropout("drop", weir::matmul(x, job.variable("w", {4, 9}, init::ones())), 0.5);
  job.output("y", y);
  job.output("dx", weir::grad(y, x));
  const weir::Tensors feeds{{"x", support::counting({6, 4})}};  // Small integers, which bf16 holds exactly.
  CHECK(distance(weir::Session(weir::compile(job, {.micro_batches = 2, .precision = weir::Precision::bf16}))
                     .run(feeds),
                 weir::evaluate(job, feeds)) == 0);
}

TEST_CASE("dropout of probability 0 is the value itself and of 1 gives zeros") {
  weir::Job job("ends");
  const Value x = job.constant({3}, 2);
  CHECK(weir::detail::handle_of(weir::dropout("none", x, 0)).ref == weir::detail::handle_of(x).ref);
  CHECK(numbers(weir::evaluate(weir::dropout("all", x, 1))) == Numbers{0, 0, 0});
}

TEST_CASE("a random source is fresh in each step and the same however it is cut") {
  const auto source_job = [](const weir::Placement& devices, const support::Layouts& layouts) {
    weir::Job job("source");
    job.on(devices);
    job.output("x", 2.0 * weir::random_source(job, "x", {101, 99}, init::uniform(), {.sbp = layouts}));
    job.output("scalar", weir::random_source(job, "scalar", {}));
    return job;
  };
  weir::Session session(weir::compile(source_job(weir::cpu(0), {})));
  const weir::Tensors first = session.run();
  const Numbers values = numbers(first.at("x"));
  CHECK(std::ranges::min(values) >= 0);
  CHECK(std::ranges::max(values) < 2);
  CHECK(std::abs(raw_moment(values, 2) - 4.0 / 3) < 0.04);
  CHECK(distance(session.run().at("x"), first.at("x")) > 0.5);
  for (const support::Layouts& layouts : support::all_layouts(support::mesh({3}), 2)) {
    const weir::Plan plan = weir::compile(source_job(support::mesh({3}), layouts), {.micro_batches = 4});
    CHECK(support::occurrences(to_string(plan), "no micro-batches") == 0);
    CHECK(distance(weir::Session(plan).run(), first) == 0);
  }
}

TEST_CASE("a truncated normal stays within two deviations and has the moments of one") {
  const Numbers values = first_contents({40'000}, init::truncated_normal(0, 3));
  CHECK(std::ranges::min(values) >= -6);
  CHECK(std::ranges::max(values) <= 6);
  CHECK(std::ranges::max(values) > 5.9);
  CHECK(std::abs(raw_moment(values, 1)) < 0.05);
  CHECK(std::sqrt(raw_moment(values, 2)) == doctest::Approx(3 * 0.87962566).epsilon(0.01));
}

TEST_CASE("variance scaling divides by the fan that it is asked for") {
  using enum init::Distribution;
  struct Expected {
    init::VarianceScaling initializer;
    double variance;
    double bound;  // In deviations.
  };
  const double root_of_3 = std::numbers::sqrt3;
  for (const Expected& expected : {Expected{init::variance_scaling(), 1.0 / 300, 2 / 0.87962566},
                                   {{2, init::Fan::out, normal}, 2.0 / 960, 0},
                                   {{3, init::Fan::out, uniform, true}, 3.0 / 6400, root_of_3},
                                   {init::xavier_uniform(), 2.0 / 1260, root_of_3},
                                   {init::xavier_normal(), 2.0 / 1260, 0}}) {
    const Numbers values = first_contents({64, 20, 5, 3}, expected.initializer);
    CHECK(std::abs(raw_moment(values, 2) / expected.variance - 1) < 0.04);
    const double reach = std::ranges::max(values) / std::sqrt(expected.variance);
    CHECK((expected.bound == 0 ? reach > 3 : reach <= expected.bound && reach > 0.99 * expected.bound));
  }
}

TEST_CASE("random operators refuse what makes no sense") {
  weir::Job job("wrong");
  const Value x = job.input("x", {4});
  weir::dropout("taken", x, 0.5);
  CHECK_THROWS_WITH_AS(weir::dropout("taken", x, 0.5), Contains("already draws"), CompileError);
  CHECK_THROWS_WITH_AS(weir::dropout("", x, 0.5), Contains("need a name"), CompileError);
  CHECK_THROWS_WITH_AS(weir::dropout("a", x, 1.5), Contains("from 0 to 1, not 1.5"), CompileError);
  CHECK_THROWS_WITH_AS(weir::dropout("a", x, std::nan("")), Contains("not nan"), CompileError);
  CHECK_THROWS_WITH_AS(weir::dropout("a", weir::cast(x, DType::i32), 0.5), Contains("not i32"), CompileError);
  CHECK_THROWS_WITH_AS(weir::random_like("a", x, init::ones()), Contains("is not random"), CompileError);
  CHECK_THROWS_WITH_AS(weir::random_source(job, "a", {2}, init::uniform(), {.dtype = DType::i64}),
                       Contains("floating-point"), CompileError);
  CHECK_THROWS_WITH_AS(job.variable("w", {2}, init::variance_scaling({.scale = -1})),
                       Contains("scale of 0 or more"), CompileError);
  CHECK(weir::dropout("a", x, 0.5).shape() == x.shape());
}
