// What plans on meshes move and hold, and when.
#include <fstream>
#include <regex>

#include <weir/boxing/distribution.hpp>
#include <weir/graph/plan/message.hpp>

#include "support/layouts.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

namespace {

namespace sbp = weir::sbp;
using support::mesh;
using support::occurrences;
using weir::Value;

// The result stays where it is, in a variable, so that the conversion is all that moves.
weir::Plan conversion_plan(const weir::Placement& from, weir::Sbp before, const weir::Placement& to,
                           weir::Sbp after) {
  weir::Job job("move");
  job.on(from);
  const Value source = job.variable("source", {12, 12}, weir::init::constant(1),
                                    {.sbp = {before == sbp::partial ? sbp::broadcast : before}});
  weir::assign(source, -source);
  const Value x = -weir::box(source, {before});
  job.on(to);
  weir::assign(job.variable("target", {12, 12}, weir::init::constant(0), {.sbp = {after}}), x);
  return weir::compile(job);
}

constexpr std::int64_t deep_layers = 8;
constexpr std::size_t layer_bytes = sizeof(float) * (96 * 96 + 96);

weir::Job deep_job(const weir::Placement& devices) {
  weir::Job job("deep");
  job.on(devices);
  Value x = job.input("x", {8, 96});
  for (int layer = 0; layer < deep_layers; ++layer)
    x = weir::tanh(weir::dense("layer" + std::to_string(layer), x, 96));
  job.minimize(x, weir::Adam{});
  return job;
}

std::vector<std::string> task_names(const weir::Plan& plan, const std::string& part) {
  std::vector<std::string> names;
  for (const auto& task : weir::detail::proto_of(plan).tasks()) {
    if (task.name().find(part) != std::string::npos) names.push_back(task.name());
  }
  return names;
}

}  // namespace

TEST_CASE("each standard collective moves the textbook's bytes") {
  constexpr std::size_t bytes = sizeof(float) * 12 * 12;
  for (const std::size_t n : {2, 3, 4, 6}) {
    CAPTURE(n);
    const weir::Placement devices = mesh({static_cast<std::int64_t>(n)});
    const auto moved = [&](weir::Sbp before, weir::Sbp after) {
      return conversion_plan(devices, before, devices, after).traffic_bytes();
    };
    CHECK(moved(sbp::partial, sbp::broadcast) == 2 * (n - 1) * bytes);
    CHECK(moved(sbp::partial, sbp::split(0)) == (n - 1) * bytes);
    CHECK(moved(sbp::split(1), sbp::broadcast) == (n - 1) * bytes);
    CHECK(moved(sbp::split(0), sbp::split(1)) == (n - 1) * bytes / n);
    CHECK(moved(sbp::broadcast, sbp::split(0)) == 0);
    CHECK(conversion_plan(weir::cpu(0), sbp::broadcast, devices, sbp::broadcast).traffic_bytes() ==
          (n - 1) * bytes);
  }
  const weir::Plan send = conversion_plan(mesh({2}), sbp::split(0), mesh({2}, 2), sbp::split(0));
  CHECK(send.traffic_bytes() == bytes);
  CHECK(std::regex_search(to_string(send),
                          std::regex(R"(send from \[S0\] on \w+:0-1 to \[S0\] on \w+:2-3, 576 B)")));
}

// A GPU would also be sent its feeds.
TEST_CASE("gradients are reduced once a step and nothing else moves" * doctest::test_suite("cpu only")) {
  for (const int micro_batches : {1, 4})
    CHECK(weir::compile(deep_job(mesh({4})), {.micro_batches = micro_batches}).traffic_bytes() ==
          layer_bytes * deep_layers * 2 * 3);
}

TEST_CASE("the gradient of a split table is computed where its rows are" * doctest::test_suite("cpu only")) {
  const auto traffic = [](std::int64_t rows, weir::Sbp head, int micro_batches) {
    weir::Job job("lookup");
    job.on(mesh({4}));
    const Value words = job.input("words", {16}, weir::DType::i32);
    const Value x = weir::embedding("table", words, rows, 32, {.sbp = {sbp::split(0)}});
    job.minimize(weir::tanh(weir::dense("head", x, 256, {.sbp = {head}})), weir::Sgd{});
    return weir::compile(job, {.micro_batches = micro_batches}).traffic_bytes();
  };
  for (const weir::Sbp head : {sbp::split(0), sbp::broadcast}) {
    for (const int micro_batches : {1, 2})
      CHECK(traffic(100'000, head, micro_batches) == traffic(1000, head, micro_batches));
  }
}

TEST_CASE("collectives share buckets within the size and the count") {
  const auto buckets = [](const weir::CollectiveOptions& collectives) {
    return task_names(weir::compile(deep_job(mesh({2})), {.collectives = collectives}), "all-reduce").size();
  };
  CHECK(buckets({}) == 1);
  CHECK(buckets({.bucket_bytes = 2 * layer_bytes}) == deep_layers / 2);
  CHECK(buckets({.bucket_count = 1}) == 2 * deep_layers);
}

TEST_CASE("a bucket needs only its own part of the backward pass and runs beside the rest") {
  for (const int micro_batches : {1, 4}) {
    const weir::Plan plan =
        weir::compile(deep_job(mesh({2})),
                      {.micro_batches = micro_batches, .collectives = {.bucket_bytes = 2 * layer_bytes}});
    const std::vector<weir::detail::Wiring> wiring = weir::detail::wiring_of(weir::detail::proto_of(plan));
    std::vector<std::string> needed;
    for (const auto& task : weir::detail::proto_of(plan).tasks()) {
      if (task.name().find("all-reduce") == std::string::npos) continue;
      CHECK(weir::detail::proto_of(plan).streams(task.stream()).kind() ==
            weir::detail::proto::Stream::COLLECTIVE);
      int last = 0;
      for (const auto& port : task.inputs())
        last = std::max(last, wiring[port.reg()].producer.value_or(weir::detail::Endpoint{}).task);
      needed.push_back(weir::detail::proto_of(plan).tasks(last).name());
    }
    CHECK(needed.size() == deep_layers / 2);
    CHECK(needed == task_names(plan, "backward"));
  }
}

TEST_CASE("with ZeRO a device has its share of the optimizer state and each stage needs less") {
  std::vector<std::size_t> totals;
  for (const int zero : {0, 1, 2, 3}) {
    const weir::Plan plan = weir::compile(
        deep_job(mesh({4})), {.threads = 1, .zero = zero, .collectives = {.bucket_bytes = layer_bytes}});
    std::size_t state = 0;
    for (const auto& reg : weir::detail::proto_of(plan).registers()) {
      if (reg.name().ends_with("/m") || reg.name().ends_with("/v"))
        state += weir::detail::decode(reg.type()).largest_bytes();
    }
    CHECK(state == 2 * deep_layers * layer_bytes / (zero == 0 ? 1 : 4));
    totals.push_back(plan.memory_bytes(weir::detail::device_of(
        weir::detail::proto_of(plan).streams(weir::detail::proto_of(plan).variables(0).stream()))));
  }
  for (std::size_t zero = 1; zero < 4; ++zero) CHECK(totals[zero] < totals[zero - 1] - layer_bytes);
}

TEST_CASE("readers share a conversion and needless ones are dropped") {
  weir::Job job("shared");
  job.on(mesh({2}));
  const Value x = weir::exp(job.input("x", {4, 4}));
  const Value whole = weir::box(weir::box(x, {sbp::broadcast}), {sbp::broadcast});
  weir::box(x, {sbp::split(1)});
  const Value rows = weir::box(whole, {sbp::split(0)});
  weir::assign(job.variable("a", {4, 4}, weir::init::constant(0)),
               weir::matmul(whole, weir::box(x, {sbp::broadcast})));
  weir::assign(job.variable("b", {4, 4}, weir::init::constant(0), {.sbp = {sbp::split(0)}}),
               weir::tanh(rows));
  const std::string text = to_string(weir::compile(job));
  CHECK(occurrences(text, "all-gather from") == 1);
  CHECK(occurrences(text, "all-to-all from") == 0);
  CHECK(occurrences(text, "local from") <= 1);  // That of the feed.
}

TEST_CASE("a budget makes readers convert for themselves") {
  weir::Job job("frugal");
  job.on(mesh({4}));
  Value x = weir::box(job.input("x", {256, 96}), {sbp::split(0)});
  for (int layer = 0; layer < deep_layers; ++layer)
    x = weir::tanh(weir::matmul(x, job.variable("w" + std::to_string(layer), {96, 96},
                                                weir::init::normal(0, 0.1), {.sbp = {sbp::split(0)}})));
  job.minimize(x, weir::Sgd{.rate = 1});
  const weir::Plan shared = weir::compile(job, {.buffers = weir::Buffers::smallest});
  const weir::Plan frugal = weir::compile(job, {.memory_budget = shared.memory_bytes() - 1});
  CHECK(frugal.traffic_bytes() > shared.traffic_bytes());
  CHECK(support::occurrences(to_string(frugal), "converts it for itself") > 0);

  std::mt19937_64 random(1);
  const weir::Tensors feeds{{"x", support::random_tensor(random, {256, 96}, weir::DType::f32)}};
  weir::Session first(shared);
  weir::Session second(frugal);
  first.run(feeds);
  second.run(feeds);
  CHECK(support::distance(support::variables_of(second), support::variables_of(first)) < 1e-6);
  CHECK(second.memory_bytes() == frugal.memory_bytes());
}

TEST_CASE("a plan on a mesh loads as it was saved and is refused if its conversions are changed") {
  const support::TempFolder folder;
  conversion_plan(mesh({3}), sbp::split(1), mesh({2}, 3), sbp::broadcast)
      .save(folder.path() / "a.txt", weir::PlanFormat::text);
  weir::Session session(weir::Plan::load(folder.path() / "a.txt"));
  session.run();
  CHECK(support::numbers(session.get("target")) == support::Numbers(144, -1));

  const std::string text =
      std::regex_replace((std::ostringstream() << std::ifstream(folder.path() / "a.txt").rdbuf()).str(),
                         std::regex("# crc32.*\n"), "");
  for (const auto& [pattern, with] : {std::pair{"axis: 1", "axis: 0"},
                                      {"axis: 1", "axis: 7"},
                                      {"shape: 3", "shape: 4"},
                                      {"index: 2", "index: 1"},
                                      {R"(to_stream: \d)", "to_stream: 0"},
                                      {R"(to_stream: \d)", "to_stream: 99"}}) {
    INFO(pattern, " to ", with);
    const std::string changed = std::regex_replace(text, std::regex(pattern), with);
    REQUIRE(changed != text);
    CHECK_THROWS_AS(weir::Plan::load(folder.write("b.txt", changed)), weir::FormatError);
  }
}

TEST_CASE("a saved plan loads whatever layouts pass between meshes of GPUs") {
  const support::TempFolder folder;
  for (const weir::Placement& next : {weir::cuda({2, 3}), weir::cuda({1, 2, 3}), mesh({2})}) {
    weir::Job job("stages");
    for (const support::Layouts& before : support::all_layouts(weir::cuda({0, 1}), 2)) {
      job.on(weir::cuda({0, 1}));
      const std::string name = weir::detail::to_string(before);
      const Value x = -weir::box(job.input(name, {5, 7}), before);
      job.on(next);
      for (const support::Layouts& after : support::all_layouts(next, 2))
        job.output(name + weir::detail::to_string(after), -weir::box(x, after));
    }
    const weir::Plan plan = weir::compile(job);
    plan.save(folder.path() / "a.plan");
    CHECK(to_string(weir::Plan::load(folder.path() / "a.plan")) == to_string(plan));
  }
}

TEST_CASE("a plan for a thousand devices has as many tasks as one for a few") {
  const auto tasks = [](std::int64_t replicas, std::int64_t shares) {
    weir::Job job("wide");
    Value x;
    for (int stage = 0; stage < 2; ++stage) {
      job.on(mesh({replicas, shares}, static_cast<int>(100 + stage * replicas * shares)));
      if (!x) x = job.input("x", {256, 64});
      x = weir::relu(
          weir::dense("up" + std::to_string(stage), x, 256, {.sbp = {sbp::broadcast, sbp::split(0)}}));
      x = weir::dense("down" + std::to_string(stage), x, 64, {.sbp = {sbp::broadcast, sbp::split(1)}});
    }
    job.minimize(x, weir::Adam{});
    return weir::detail::proto_of(weir::compile(job, {.micro_batches = 4})).tasks_size();
  };
  CHECK(tasks(64, 8) == tasks(4, 4));
}

TEST_CASE("a trace of a mesh has each device's share and accounts for all of its time") {
  const support::TempFolder folder;
  {
    weir::Session session(weir::compile(deep_job(mesh({2})), {.zero = 2}),
                          {.trace = {.path = folder.path() / "a.trace"}});
    for (int step = 0; step < 5; ++step) session.run({{"x", support::counting({8, 96})}});
  }
  const weir::TraceSummary summary = weir::Trace::load(folder.path() / "a.trace").summary();
  int updates = 0;
  double transfers = 0;
  for (const weir::TraceSummary::Actor& actor : summary.actors) {
    updates += actor.name.starts_with("stage0.update@") && actor.firings == 5 ? 1 : 0;
    transfers += actor.name.find("reduce-scatter") != std::string::npos ? actor.transfer_seconds : 0;
    double seconds = actor.busy_seconds;
    for (const auto& wait : actor.waits) seconds += wait.seconds;
    CHECK(seconds == doctest::Approx(summary.wall_seconds));
  }
  CHECK(updates == 2);
  CHECK(transfers > 0);
}
