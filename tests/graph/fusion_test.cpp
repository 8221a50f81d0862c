// What is fused, by the printed plan, and that it changes no result. `weir::evaluate` fuses nothing.
#include <cmath>
#include <numbers>

#include <weir/graph/plan/file_format.hpp>

#include "support/layouts.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using support::distance;
using support::Numbers;
using support::numbers;
using support::occurrences;
using weir::DType;
using weir::Value;

namespace {

struct Fusing {
  Value input(const std::string& name, const weir::Shape& shape, DType dtype = DType::f32) {
    feeds[name] = support::random_tensor(random, shape, dtype, -3, 3);
    return job.input(name, shape, dtype);
  }

  // Checks the results, and gives the plan as text.
  std::string checked(const weir::CompileOptions& options = {}, double tolerance = 1e-5) const {
    const weir::Plan plan = weir::compile(job, options);
    CHECK(distance(weir::Session(plan).run(feeds), weir::evaluate(job, feeds)) <= tolerance);
    return to_string(plan);
  }

  std::mt19937_64 random{1};
  weir::Job job{"fusing"};
  weir::Tensors feeds;
};

// Element-wise operators on a pool of values of several shapes and types. With `apart`, each operator has a
// range of its own, which keeps it from being fused.
class RandomChains : public Fusing {
 public:
  RandomChains(std::uint64_t seed, bool apart) {
    random.seed(seed);
    const weir::Shape whole{5, 1 + pick(3), 1 + pick(70)};
    for (const weir::Shape& shape :
         {whole, whole, weir::Shape{whole[2]}, weir::Shape{5, whole[1], 1}, weir::Shape{}})
      pool_.push_back(input("x" + std::to_string(pool_.size()), shape, any_type()));
    for (std::int64_t left = 2 + pick(30); left > 0; --left) {
      const weir::NamedRange range = job.range(apart ? std::to_string(left) : "all");
      pool_.push_back(next());
      if (pick(5) == 0) job.output("y" + std::to_string(left), pool_.back());
    }
    job.output("y", pool_.back());
    job.output("dx", weir::grad(pool_.back(), pool_[0]));
  }

 private:
  std::int64_t pick(std::size_t count) { return static_cast<std::int64_t>(random() % count); }
  DType any_type() {
    return std::array{DType::f32, DType::f32, DType::f64, DType::f16, DType::bf16}[pick(5)];
  }

  Value next() {
    const Value a = pick(4) == 0 ? pool_[pick(pool_.size())] : pool_.back();
    const Value b = weir::cast(pool_[pick(pool_.size())], a.dtype());
    switch (pick(11)) {
      case 0: return a + b;
      case 1: return b - a;
      case 2: return a * weir::tanh(b);
      case 3: return a / (b * b + 0.3);
      case 4: return a * 0.7;
      case 5: return weir::gelu(a, {.tanh = pick(2) == 0});
      case 6: return weir::maximum(a, b);
      case 7: return weir::where(weir::greater(a, b), a, -0.1);
      case 8: return weir::cast(a, any_type());
      case 9: return weir::cast(weir::cast(b, DType::i8), a.dtype()) + a;
      default: return weir::mish(a);
    }
  }

  std::vector<Value> pool_;
};

}  // namespace

TEST_CASE_FIXTURE(Fusing, "bias and GELU are one sweep and give the values and gradients of a plain loop") {
  const Value x = input("x", {7, 300});
  const Value bias = input("bias", {300});
  const Value y = weir::gelu(x + bias);
  const Value loss = weir::sum(y * input("weights", {7, 300}));
  job.output("y", y);
  job.output("dx", weir::grad(loss, x));
  job.output("dbias", weir::grad(loss, bias));
  const std::string plan = checked();
  CHECK(occurrences(plan, "sweep{program=t0: f32 = add(x0, x1); t1: f32 = gelu(t0); return t1, t0") == 1);
  CHECK(occurrences(plan, "gelu_grad(") == 1);
  checked({.micro_batches = 3});

  Numbers values = numbers(feeds["x"]);
  Numbers slopes = numbers(feeds["weights"]);
  const Numbers biases = numbers(feeds["bias"]);
  Numbers sums(biases.size());
  for (std::size_t at = 0; at < values.size(); ++at) {
    const double z = values[at] + biases[at % 300];
    const double below = (1 + std::erf(z / std::numbers::sqrt2)) / 2;
    values[at] = z * below;
    slopes[at] *= below + z * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    sums[at % 300] += slopes[at];
  }
  const weir::Tensors results = weir::Session(weir::compile(job)).run(feeds);
  CHECK(distance(numbers(results.at("y")), values) < 1e-6);
  CHECK(distance(numbers(results.at("dx")), slopes) < 1e-6);
  CHECK(distance(numbers(results.at("dbias")), sums) < 1e-6);
}

TEST_CASE("GELU in f32 keeps its digits far into the negative tail") {
  Numbers points(2561);
  for (std::size_t at = 0; at < points.size(); ++at) points[at] = static_cast<double>(at) / 128 - 10;
  weir::Job job("tail");
  job.output("y", weir::gelu(job.constant(support::tensor_of({2561}, points))));
  const Numbers values = numbers(weir::Session(weir::compile(job)).run().at("y"));
  double worst = 0;
  for (std::size_t at = 0; at < points.size(); ++at) {
    const double x = points[at];
    const double exact = x / 2 * std::erfc(-x / std::numbers::sqrt2);
    // Rounding x / sqrt(2) alone changes the tail by x^2 parts in 2^24.
    if (x != 0) worst = std::max(worst, std::abs(values[at] / exact - 1) / (x < 0 ? 4 + x * x : 4));
  }
  CHECK(worst < 2e-7);
}

TEST_CASE("a tie in maximum or minimum gives the gradient to the second operand") {
  weir::Job job("ties");
  const Value a = job.constant(support::tensor_of({3}, {1, 2, 3}));
  const Value b = job.constant({}, 2);
  CHECK(numbers(weir::evaluate(weir::grad(weir::maximum(a, b), a))) == Numbers{0, 0, 1});
  CHECK(numbers(weir::evaluate(weir::grad(weir::maximum(a, b), b))) == Numbers{2});
  CHECK(numbers(weir::evaluate(weir::grad(weir::minimum(a, b), a))) == Numbers{1, 0, 0});
  CHECK(numbers(weir::evaluate(weir::grad(weir::minimum(a, b), b))) == Numbers{2});
  CHECK_THROWS_WITH(weir::maximum(1, 2), doctest::Contains("both sides are numbers"));
  CHECK_THROWS_WITH(weir::tril(a), doctest::Contains("tril needs 2 axes or more"));
}

TEST_CASE_FIXTURE(Fusing, "a scale and a tril are one sweep") {
  job.output("y", weir::tril(input("x", {3, 6, 6}) * 0.125, {.fill = -HUGE_VAL}));
  const weir::Plan plan = weir::compile(job);
  CHECK(occurrences(to_string(plan), "t0: f32 = mul(x0, 0.125); t1: f32 = where(x1, -inf, t0); return t1") ==
        1);
  CHECK(numbers(weir::Session(plan).run(feeds).at("y")) == numbers(weir::evaluate(job, feeds).at("y")));
}

TEST_CASE_FIXTURE(Fusing, "a cast and a scale are one sweep") {
  job.output("y", weir::cast(input("x", {3, 500}, DType::f16), DType::f32) * input("scale", {}));
  CHECK(occurrences(checked({}, 0), "t0: f32 = cast(x0); t1: f32 = mul(t0, x1); return t1") == 1);
}

TEST_CASE_FIXTURE(Fusing, "a residual and its gradient are added by the matmuls") {
  const Value x = weir::tanh(input("x", {6, 4, 8}));
  const Value y = x + weir::dense("out", weir::gelu(weir::dense("in", x, 32)), 8);
  job.output("y", y);
  job.output("dx", weir::grad(y * y, x));
  for (const int micro_batches : {1, 4}) {
    const std::string plan = checked({.micro_batches = micro_batches});
    CHECK(occurrences(plan, "= matmul_add{") + occurrences(plan, "= matmul_add(") == 2);
  }
}

TEST_CASE("an update with clipping and regularizers is one kernel") {
  weir::Job job("update");
  const Value w = job.variable("w", {100}, weir::init::constant(-2));
  job.minimize(weir::sum(w * job.input("x", {100})), weir::Sgd{.rate = 0.5},
               {.clip_norm = 5, .regularizer = {.l1 = 0.25, .l2 = 0.5, .weight_decay = 0.125}});
  const weir::Plan plan = weir::compile(job);
  CHECK(occurrences(to_string(plan), "sgd{l1=0.25, l2=0.5, momentum=0, weight_decay=0.125}(") == 1);
  weir::Session session(plan);
  session.run({{"x", support::tensor_of({100}, Numbers(100, 1))}});
  CHECK(distance(numbers(session.get("w")), Numbers(100, -2 * (1 - 0.0625) - 0.5 * (0.5 - 0.25 - 1))) < 1e-6);
}

TEST_CASE_FIXTURE(Fusing, "no sweep crosses a stage or a rate or a role or a range") {
  const Value x = input("x", {4, 3});
  const Value first = weir::tanh(x);
  SUBCASE("stage") {
    job.on(weir::cpu(1));
    job.output("y", weir::exp(first));
  }
  SUBCASE("rate") { job.output("y", weir::pack(weir::exp(weir::repeat(first, 2)), 2)); }
  SUBCASE("role") { job.output("y", weir::grad(weir::gelu(first), first)); }
  SUBCASE("range") {
    const weir::NamedRange range = job.range("apart");
    job.output("y", weir::exp(first));
  }
  CHECK(occurrences(checked(), "sweep{") == 0);
}

TEST_CASE_FIXTURE(Fusing, "the gradient of a variable shares no sweep with that of an activation") {
  const Value x = input("x", {4, 3});
  const Value scale = job.variable("scale", {4, 3}, weir::init::constant(2));
  const Value y = weir::gelu(x * scale);
  job.output("dx", weir::grad(y, x));
  job.output("dscale", weir::grad(y, scale));
  const std::string plan = checked();
  CHECK(occurrences(plan, "= gelu_grad(t") + occurrences(plan, "= gelu_grad(x") == 0);
  CHECK(occurrences(plan, "= gelu_grad(") == 1);
}

TEST_CASE_FIXTURE(Fusing, "two tensors do not wait where one would") {
  const Value x = input("x", {4, 4});
  const Value w = job.variable("w", {4, 4}, weir::init::uniform(-1, 1));
  const Value a = weir::matmul(x, w);
  const Value b = weir::matmul(x, w, {.transpose_b = true});
  const Value product = a * b;
  SUBCASE("next to each other") {
    job.output("y", product - x);
    CHECK(occurrences(checked(), "sweep{") == 1);
  }
  SUBCASE("with other work between") {
    job.output("y", product - weir::matmul(x, w));
    CHECK(occurrences(checked(), "sweep{") == 0);
  }
}

TEST_CASE_FIXTURE(Fusing, "a sweep takes many threads and short batches and meshes") {
  job.on(support::mesh({3}));
  const Value x = input("x", {8, support::on_gpus() ? 333 : 33'333});
  job.output("y", weir::sigmoid(x * x - input("column", {8, 1})) + 1.0);
  CHECK(occurrences(checked({.threads = 2}), "sweep{") == 1);
  for (const std::int64_t rows : {2, 0}) {
    for (auto& feed : feeds) feed.second = feed.second.rows(0, rows);
    checked({.micro_batches = 2});
  }
}

TEST_CASE_FIXTURE(Fusing, "a sweep adds straight into an acc of any floating type") {
  for (const DType dtype : {DType::f64, DType::f32, DType::f16, DType::bf16}) {
    const std::string name(to_string(dtype));
    const Value piece = weir::unpack(input("x_" + name, {3, 600}, dtype), 3);
    job.output(name, weir::acc(weir::abs(piece * 0.3), 3));
  }
  CHECK(occurrences(checked({}, 0), "+= sweep{") == 4);
}

TEST_CASE("property: random chains give the same bits fused and apart") {
  int sweeps = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(60); ++seed) {
    CAPTURE(seed);
    const RandomChains chains(seed, /*apart=*/false);
    const weir::Plan plan = weir::compile(chains.job);
    sweeps += occurrences(to_string(plan), "sweep{");
    // A GPU's functions are not the CPU's to the last bit.
    const weir::Tensors expected =
        support::on_gpus()
            ? weir::Session(weir::compile(RandomChains(seed, /*apart=*/true).job)).run(chains.feeds)
            : weir::evaluate(chains.job, chains.feeds);
    CHECK(distance(weir::Session(plan).run(chains.feeds), expected) == 0);
  }
  CHECK(sweeps > 120);
}

TEST_CASE_FIXTURE(Fusing, "a saved sweep runs again and a damaged one is refused") {
  job.output("y", weir::exp(input("x", {4, 3}) * input("row", {3})));
  const support::TempFolder folder;
  const std::string sound = "t0: f32 = mul(x0, x1); t1: f32 = exp(t0); return t1";
  const auto load = [&, text = weir::detail::text_plan_file(weir::detail::proto_of(weir::compile(job)))](
                        const std::string& program) {
    std::string edited = text;
    edited.replace(edited.find("crc32"), 5, "edited");
    edited.replace(edited.find(sound), sound.size(), program);
    return weir::Plan::load(folder.write("a.plan", edited));
  };
  CHECK(distance(weir::Session(load(sound)).run(feeds), weir::evaluate(job, feeds)) < 1e-6);

  std::string long_program;
  for (int step = 0; step < 17; ++step) long_program += "t" + std::to_string(step) + ": f32 = mul(x0, x1); ";
  for (const auto& entry : std::vector<std::pair<std::string, std::string>>{
           {"", "must return its last step"},
           {"t0: f32 = mul(x0, x2); return t0", "uses x2"},
           {"t0: f32 = mul(x0, t0); return t0", "uses t0"},
           {"t0: f32 = mul(x0); return t0", "no formula \"mul\" with 1 arguments"},
           {"t0: f32 = sum(x0, x1); return t0", "no formula \"sum\""},
           {"t0: f64 = mul(x0, x1); return t0", "cannot give f64"},
           {"t0: f33 = mul(x0, x1); return t0", "not well formed"},
           {"t0: f32 = mul(x0, two); return t0", "uses two"},
           {"t0: f32 = exp(x0); return t0", "does not read every input"},
           {"t0: f32 = exp(x1); t1: f32 = mul(x0, t0); return t1", "differ in shape"},
           {"t0: f32 = mul(x0, x1); t1: f32 = exp(t0); return t0", "must return its last step"},
           {"t0: f32 = mul(x0, x1); t1: f32 = exp(t0); return t1, t0", "other types"},
           {long_program + "return t16", "at most"}}) {
    CAPTURE(entry.first);
    CHECK_THROWS_WITH_AS(load(entry.first), doctest::Contains(entry.second.c_str()), weir::FormatError);
  }
}
