#include <numeric>

#include <weir/graph/passes/partition.hpp>
#include <weir/graph/plan/message.hpp>

#include "pipelines/tower.hpp"
#include "support/temp_folder.hpp"

using doctest::Contains;
using support::first_cpus;
using support::Tower;

namespace {

// The stream of each variable whose name ends so, in the order of the job.
std::vector<int> homes_of(const weir::Plan& plan, std::string_view ending = "weight") {
  std::vector<int> streams;
  for (const auto& variable : weir::detail::proto_of(plan).variables()) {
    if (variable.name().ends_with(ending)) streams.push_back(variable.stream());
  }
  return streams;
}

weir::Job layers_of(const std::vector<std::int64_t>& widths, std::int64_t rows = 256) {
  weir::Job job("layers");
  weir::Value x = job.input("x", {rows, widths[0]});
  for (std::size_t layer = 1; layer < widths.size(); ++layer)
    x = weir::relu(weir::dense("layer" + std::to_string(layer), x, widths[layer]));
  job.minimize(x, weir::Sgd{});
  return job;
}

double lightest_by_trial(std::span<const weir::detail::Load> row, std::size_t parts, double toll = 0) {
  double best = std::numeric_limits<double>::infinity();
  double first = toll;
  for (std::size_t size = 1; size + parts - 1 <= row.size(); ++size) {
    first += row[size - 1].weight;
    if (parts == 1) best = first;
    if (parts > 1)
      best = std::min(best, std::max(first + row[size].toll,
                                     lightest_by_trial(row.subspan(size), parts - 1, row[size].toll)));
  }
  return best;
}

}  // namespace

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("property: no partition has a lighter heaviest part") {
  for (std::uint64_t seed = 0; seed < support::seeds(200); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const std::size_t parts = 1 + random() % 4;
    std::vector<weir::detail::Load> row(parts + random() % 8);
    for (auto& load : row) load = {static_cast<double>(random() % 20), static_cast<double>(random() % 5)};
    const weir::detail::Bounds bounds = weir::detail::partition(row, parts).value();
    double heaviest = 0;
    for (std::size_t part = 0; part < parts; ++part) {
      double weight =
          (part == 0 ? 0 : row[bounds[part]].toll) + (part + 1 == parts ? 0 : row[bounds[part + 1]].toll);
      for (std::size_t index = bounds[part]; index < bounds[part + 1]; ++index) weight += row[index].weight;
      heaviest = std::max(heaviest, weight);
    }
    CHECK(heaviest == lightest_by_trial(row, parts));
  }
}

TEST_CASE("stages are balanced by cost and not by their number of layers") {
  // The first layer needs no input gradient. In 512 x 512 products these cost 6, 3, 3, 3, 3.
  const weir::Job job = layers_of({1536, 512, 512, 512, 512, 512});
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(2)})) == std::vector{0, 0, 1, 1, 1});
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(3)})) == std::vector{0, 1, 1, 2, 2});
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(3)}), "bias") == std::vector{0, 1, 1, 2, 2});
}

TEST_CASE("interleaved and zb-v deal their chunks out in turns and in a V") {
  const weir::Job job = layers_of(std::vector<std::int64_t>(7, 512));
  const auto homes = [&](const weir::Schedule& schedule, int stages) {
    return homes_of(
        weir::compile(job, {.micro_batches = 4, .schedule = schedule, .stages = first_cpus(stages)}));
  };
  CHECK(homes("interleaved", 3) == std::vector{0, 1, 2, 0, 1, 2});
  CHECK(homes(weir::Schedule::interleaved(3), 2) == std::vector{0, 1, 0, 1, 0, 1});
  CHECK(homes("zb-v", 3) == std::vector{0, 1, 2, 2, 1, 0});
}

TEST_CASE("a model that draws its samples is cut like one that is fed them") {
  weir::Job job("generator");
  weir::Value x = weir::random_source(job, "noise", {64, 512});
  for (int layer = 0; layer < 4; ++layer) x = weir::dense("layer" + std::to_string(layer), x, 512);
  job.minimize(x * job.input("target", {64, 512}), weir::Sgd{});
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(2)})) == std::vector{0, 0, 1, 1});
}

TEST_CASE("measured costs overrule the estimates") {
  const weir::Job job = layers_of({48, 64, 64, 64, 64}, 32);
  const support::TempFolder folder;
  weir::Session session(weir::compile(job));
  session.start_trace({.path = folder.path() / "run.trace", .kernels = true});
  session.run({{"x", support::counting({32, 48})}});
  session.stop_trace();

  weir::Costs costs = weir::Trace::load(folder.path() / "run.trace").costs();
  for (auto& [kernel, cost] : costs.kernels)
    cost.seconds = kernel.find("48]") == std::string::npos ? 1e-6 : 1;
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(2)})) == std::vector{0, 0, 1, 1});
  CHECK(homes_of(weir::compile(job, {.stages = first_cpus(2), .costs = costs})) == std::vector{0, 1, 1, 1});
}

TEST_CASE("a device's budget moves layers from the stage that holds the most micro-batches") {
  const weir::Job job = layers_of(std::vector<std::int64_t>(25, 64), 8192);
  weir::CompileOptions options{
      .micro_batches = 8, .stages = first_cpus(4), .buffers = weir::Buffers::smallest};
  const weir::Plan even = weir::compile(job, options);
  options.device_memory_budget = even.memory_bytes(weir::Device{}) * 9 / 10;
  const weir::Plan lean = weir::compile(job, options);
  CHECK(std::ranges::count(homes_of(even), 0) == 6);
  CHECK(std::ranges::count(homes_of(lean), 0) == 5);
  CHECK(support::occurrences(to_string(lean), "less even than they could be") == 1);
  for (int index = 0; index < 4; ++index)
    CHECK(lean.memory_bytes({.index = index}) <= options.device_memory_budget);

  options.device_memory_budget = 1000;
  CHECK_THROWS_WITH_AS(weir::compile(job, options), Contains("bytes) on cpu:"), weir::CompileError);
}

TEST_CASE("a job with fewer kernels than chunks still runs and the plan says so") {
  weir::Job job("short");
  job.output("y", weir::relu(job.input("x", {4, 2})) + 1.0);
  const weir::Plan plan =
      weir::compile(job, {.micro_batches = 2, .schedule = "zb-v", .stages = first_cpus(3)});
  CHECK(support::occurrences(to_string(plan), "kernels for only 2 of 6 chunks") == 1);
  CHECK(support::distance(weir::Session(plan).run({{"x", support::counting({4, 2})}}).at("y"),
                          support::counting({4, 2}, 1)) == 0);
  CHECK_NOTHROW(weir::compile(weir::Job("empty"), {.schedule = "ssp", .stages = first_cpus(3)}));
}

TEST_CASE("stages that cannot be are refused") {
  const auto refuses = [](const char* cause, const weir::Job& job,
                          const std::vector<weir::Placement>& stages) {
    CHECK_THROWS_WITH_AS(weir::compile(job, {.stages = stages}), Contains(cause), weir::CompileError);
  };
  refuses("already placed on cpu:0; cpu:1", support::tower_on({0, 1}).job(), first_cpus(2));
  refuses("names cpu:1 twice", Tower().job(), {weir::cpu(1), weir::cpu(1)});
  refuses("more than the limit of 2048", Tower().job(), first_cpus(2049));
  weir::Job split("split");
  split.on(weir::cpu({0, 1}));
  split.output("y", weir::dense("wide", split.input("x", {4, 4}), 4, {.sbp = {weir::sbp::split(0)}}));
  refuses("another number of axes", split, {weir::cpu({0, 1, 2, 3}).mesh({2, 2})});
}

TEST_SUITE_END();
