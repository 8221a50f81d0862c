// The real firing rule, without CAF or threads: wake-ups arrive in a seeded order, and devices run late.
#include <set>

#include <weir/actors/step_network.hpp>
#include <weir/graph/plan/message.hpp>

#include "actors/late_backend.hpp"
#include "support/random_job.hpp"
#include "support/tensors.hpp"

using support::counting;
using support::distance;
using support::LateBackend;
using weir::Value;
using weir::detail::Network;
using weir::detail::Wait;

namespace {

class StepSimulation final : public Network::Listener {
 public:
  explicit StepSimulation(const weir::Plan& plan, std::uint64_t seed = 0)
      : resources({plan}, std::make_unique<LateBackend>()),
        network(plan, resources, *this,
                [this](std::int64_t, weir::Tensors results) { results_.push_back(std::move(results)); }),
        random_(seed) {}

  LateBackend& backend() { return static_cast<LateBackend&>(resources.devices().backend({})); }

  // Only tasks that have been woken are looked at, so a lost wake-up leaves a step unfinished.
  std::vector<weir::Tensors> run(const std::vector<weir::Tensors>& steps) {
    results_.clear();
    for (std::size_t begun = 0; results_.size() < steps.size();) {
      const bool can_begin = begun < steps.size() && begun < results_.size() + network.window();
      REQUIRE((can_begin || !woken_.empty()));
      if (can_begin && (woken_.empty() || random_() % 4 == 0)) {
        const weir::Tensors& feeds = steps[begun++];
        network.begin_step(feeds, network.check(feeds));
        continue;
      }
      const std::size_t task =
          *std::next(woken_.begin(), static_cast<std::ptrdiff_t>(random_() % woken_.size()));
      if (network.advance(task) == Network::Outcome::waiting) woken_.erase(task);
      while (random_() % 3 != 0) backend().progress(random_);
    }
    resources.devices().synchronize();
    return results_;
  }

  std::vector<LateBackend::Launched> launches_of(const std::string& kernel) {
    std::vector<LateBackend::Launched> launches = backend().launches;
    std::erase_if(launches, [&](const LateBackend::Launched& launch) { return launch.kernel != kernel; });
    return launches;
  }

  void wake(std::size_t task) override { woken_.insert(task); }

  weir::detail::Resources resources;
  weir::detail::StepNetwork network;

 private:
  std::mt19937_64 random_;
  std::set<std::size_t> woken_;
  std::vector<weir::Tensors> results_;
};

// How far a simulated run of a random job is from a session's, which should be not at all.
double distance_from_session(std::uint64_t seed, bool ignores_waits) {
  const support::RandomJob model(seed, {.devices = 4, .meshes = seed % 2 == 0});
  const weir::Plan plan = weir::compile(model.job, support::random_options(seed));
  const std::vector steps{model.feeds(0), model.feeds(1), model.feeds(2), model.feeds(3), model.feeds(4)};
  StepSimulation simulation(plan, seed);
  simulation.backend().ignores_waits = ignores_waits;
  const std::vector<weir::Tensors> results = simulation.run(steps);

  weir::Session session(plan);
  double worst = 0;
  for (std::size_t step = 0; step < steps.size(); ++step)
    worst = std::max(worst, distance(results[step], session.run(steps[step])));
  for (const std::string& name : session.variables())
    worst = std::max(worst, distance(simulation.resources.variable(name).read(), session.get(name)));
  return worst;
}

}  // namespace

TEST_CASE("property: every order of delivery gives the same bits on devices that run late") {
  for (std::uint64_t seed = 0; seed < support::seeds(80); ++seed) {
    CAPTURE(seed);
    REQUIRE(distance_from_session(seed, /*ignores_waits=*/false) == 0);
  }
}

TEST_CASE("devices that run late do give wrong results without their events") {
  int wrong = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed)
    wrong += distance_from_session(seed, /*ignores_waits=*/true) > 0 ? 1 : 0;
  CHECK(wrong >= 5);
}

TEST_CASE("the primitives hand kernels the very memory of the feed and of the result") {
  weir::Job job("views");
  const Value x = job.input("x", {8, 2});
  const Value w = weir::repeat(job.variable("w", {2, 2}, weir::init::constant(1)), 3);
  const Value piece = weir::unpack(x, 3);
  job.output("rows", weir::pack(weir::matmul(piece, w), 3));
  job.output("total", weir::acc(weir::sum(piece), 3));
  StepSimulation simulation(weir::compile(job));
  const weir::Tensor feed = counting({8, 2});
  simulation.run({{{"x", feed}}});

  const auto products = simulation.launches_of("matmul");
  const auto sums = simulation.launches_of("sum");
  REQUIRE(products.size() == 3);
  for (const auto& [piece_number, first_row] : {std::pair{0, 0}, {1, 3}, {2, 6}}) {
    const std::ptrdiff_t offset = first_row * std::ptrdiff_t{8};
    CHECK(products[piece_number].inputs[0].data == feed.bytes().data() + offset);
    CHECK(products[piece_number].inputs[1].data ==
          simulation.resources.variable("w").copy({}, 0).shards[0].get());
    CHECK(products[piece_number].outputs[0].data == products[0].outputs[0].data + offset);
    CHECK(sums.at(piece_number).outputs[0].data == sums[0].outputs[0].data);
  }
  CHECK(simulation.launches_of("copy").empty());
}

TEST_CASE("every stage sees the same uneven pieces") {
  weir::Job job("uneven");
  Value x = job.input("x", {8});
  for (int stage = 0; stage < 3; ++stage) {
    job.on(weir::cpu(stage));
    x = std::array{weir::exp, weir::log, weir::tanh}[stage](x, weir::Where::current());
  }
  job.output("y", x);
  StepSimulation simulation(weir::compile(job, {.micro_batches = 3}));
  simulation.run({{{"x", counting({8})}}});

  for (const char* kernel : {"exp", "log", "tanh"}) {
    std::vector<std::int64_t> rows;
    for (const auto& launch : simulation.launches_of(kernel)) rows.push_back(launch.inputs[0].shape[0]);
    CHECK(rows == std::vector<std::int64_t>{3, 3, 2});
  }
}

TEST_CASE("inference packs a weight once and again only after it was set") {
  weir::Job job("infer");
  job.output("y",
             weir::matmul(job.input("x", {1, 64}), job.variable("w", {64, 64}, weir::init::constant(1))));
  const weir::Plan plan = weir::compile(job);
  StepSimulation simulation(plan);
  const std::vector<weir::Tensors> steps(4, {{"x", counting({1, 64})}});

  CHECK(support::numbers(simulation.run(steps).back().at("y")) == support::Numbers(64, 2016));
  CHECK(simulation.launches_of("pack_weights").size() == 1);
  simulation.resources.variable("w").write(support::tensor_of({64, 64}, support::Numbers(4096, 2)));
  CHECK(support::numbers(simulation.run(steps).front().at("y")) == support::Numbers(64, 4032));
  CHECK(simulation.launches_of("pack_weights").size() == 2);
  CHECK(simulation.backend().allocated == plan.memory_bytes());
}

TEST_CASE("every wait has a cause") {
  weir::Job job("waits");
  const Value x = weir::exp(weir::repeat(job.input("x", {}), 4));
  job.on(weir::cpu(1));
  job.output("y", weir::acc(weir::sum(x), 4));
  job.on(weir::cpu(0));
  job.output("z", weir::acc(weir::sum(weir::repeat(job.input("late", {}), 3)), 3));
  StepSimulation simulation(weir::compile(job, {.buffers = weir::Buffers::smallest}));
  auto& network = simulation.network;
  const auto& registers = weir::detail::proto_of(network.plan()).registers();

  CHECK(network.wait_of(0)->cause == Wait::Cause::input);
  CHECK(registers[network.wait_of(0)->subject].name() == "%step");
  network.begin_step({{"x", counting({})}, {"late", counting({})}}, 0);
  CHECK(registers[network.wait_of(1)->subject].name().starts_with("exp"));
  CHECK(network.wait_of(2)->cause == Wait::Cause::order);
  REQUIRE_FALSE(network.wait_of(0));
  network.advance(0);
  CHECK(network.wait_of(0)->cause == Wait::Cause::room);
}
