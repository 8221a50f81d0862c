// Steps on several processes, which are threads here, against the interpreter and against one process.
#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include "pipelines/tower.hpp"
#include "support/random_job.hpp"
#include "support/ranks.hpp"
#include "support/small_mlp.hpp"

using doctest::Contains;
using support::distance;
using support::on_ranks;
using support::RandomJob;
using support::small_batch;
using support::small_mlp;
using weir::ClusterOptions;
using weir::cpu;
using weir::Session;
using weir::Tensors;

namespace {

struct Outcome {
  std::vector<Tensors> results;
  Tensors variables;
};

// All the steps are submitted before any is read, so that they overlap where they can.
template <class Model>
Outcome outcome_of(const weir::Plan& plan, const Model& model, const ClusterOptions& cluster, int steps = 4) {
  Session session(plan, {.cluster = cluster});
  std::vector<std::future<Tensors>> pending(steps);
  for (int step = 0; step < steps; ++step) pending[step] = session.submit(model.feeds(step));
  Outcome outcome;
  for (std::future<Tensors>& step : pending) outcome.results.push_back(step.get());
  outcome.variables = support::variables_of(session);
  return outcome;
}

template <class Model>
std::vector<Outcome> outcomes_on(int processes, const weir::Plan& plan, const Model& model) {
  std::vector<Outcome> outcomes(processes);
  on_ranks(processes,
           [&](const ClusterOptions& cluster) { outcomes[cluster.rank] = outcome_of(plan, model, cluster); });
  return outcomes;
}

double distance_between(const Outcome& actual, const Outcome& expected) {
  double worst = distance(actual.variables, expected.variables);
  for (std::size_t step = 0; step < expected.results.size(); ++step)
    worst = std::max(worst, distance(actual.results[step], expected.results[step]));
  return worst;
}

Outcome interpreted(const RandomJob& model) {
  Outcome outcome;
  for (int step = 0; step < 4; ++step)
    outcome.results.push_back(weir::evaluate(model.job, model.feeds(step), outcome.variables));
  return outcome;
}

void check_random_jobs(weir::DType dtype, std::uint64_t count, double tolerance, bool meshes) {
  for (std::uint64_t seed = 0; seed < support::seeds(count); ++seed) {
    CAPTURE(seed);
    const RandomJob cut(seed, {.dtype = dtype, .devices = 5, .meshes = meshes});
    const weir::Plan plan = weir::compile(cut.job, support::random_options(seed));
    const Outcome alone = outcome_of(plan, cut, {.processes = 1});
    const Outcome expected = interpreted(RandomJob(seed, {.dtype = dtype}));
    for (const Outcome& outcome : outcomes_on(static_cast<int>(2 + seed / 3 % 4), plan, cut)) {
      REQUIRE(distance_between(outcome, alone) == 0);
      for (std::size_t step = 0; step < expected.results.size(); ++step)
        REQUIRE(distance(outcome.results[step], expected.results[step]) < tolerance);
    }
  }
}

// What each rank's function throws.
std::vector<std::string> failures_on(int processes,
                                     const std::function<void(const ClusterOptions&)>& program) {
  std::vector<std::string> messages(processes);
  on_ranks(processes, [&](const ClusterOptions& cluster) {
    try {
      program(cluster);
    } catch (const weir::RunError& error) {
      messages[cluster.rank] = error.what();
    }
  });
  return messages;
}

weir::Plan two_stage_mlp() { return weir::compile(small_mlp(cpu(0), cpu(1)), {.micro_batches = 3}); }

// Passes its feed through a function on each of two devices.
weir::Plan relay(const std::function<void()>& on_first, const std::function<void()>& on_second) {
  weir::Job job("relay");
  weir::Value x = job.input("x", {64});
  for (int device = 0; const auto& hook : {on_first, on_second}) {
    job.on(cpu(device++));
    x = weir::map("hook", x,
                  [hook](const weir::Tensor& in, weir::Tensor& out) {
                    hook();
                    std::ranges::copy(in.bytes(), out.bytes().begin());
                  },
                  {.by_rows = true});
  }
  job.output("y", x);
  return weir::compile(job, {.micro_batches = 64, .buffers = weir::Buffers::smallest});
}

}  // namespace

TEST_CASE("property: any stages on any processes give the bits of one process") {
  check_random_jobs(weir::DType::f64, 40, 1e-10, /*meshes=*/false);
  check_random_jobs(weir::DType::f32, 12, 2e-4, /*meshes=*/false);
}

TEST_CASE("property: any meshes and layouts on any processes give the bits of one process") {
  check_random_jobs(weir::DType::f64, 40, 1e-10, /*meshes=*/true);
  check_random_jobs(weir::DType::f32, 12, 2e-4, /*meshes=*/true);
}

TEST_CASE("every schedule gives the bits of one process on two and on four") {
  const support::Tower tower;
  for (const std::string& schedule : weir::Schedule::names()) {
    CAPTURE(schedule);
    const weir::Plan plan = weir::compile(
        tower.job(), {.micro_batches = 4, .schedule = schedule, .stages = support::first_cpus(4)});
    const Outcome alone = outcome_of(plan, tower, {.processes = 1});
    for (const int processes : {2, 4}) {
      for (const Outcome& outcome : outcomes_on(processes, plan, tower))
        CHECK(distance_between(outcome, alone) == 0);
    }
  }
}

TEST_CASE("a process without a device still gets the results") {
  const support::Tower tower = support::tower_on({0, 1});
  const weir::Plan plan = weir::compile(tower.job());
  CHECK(distance_between(outcomes_on(3, plan, tower)[2], outcome_of(plan, tower, {.processes = 1})) == 0);
}

TEST_CASE("jobs in other layouts share variables across processes and see what is set") {
  const auto scorer = [](const std::string& name, const weir::Placement& first,
                         const weir::Placement& second) {
    weir::Job job(name);
    job.on(first);
    const weir::Value hidden = weir::relu(weir::dense("hidden", job.input("x", {12, 10}), 16));
    job.on(second);
    job.output("logits", weir::dense("head", hidden, 3));
    return weir::compile(job, {.micro_batches = 2});
  };
  const std::vector plans{two_stage_mlp(), scorer("swapped", cpu(1), cpu(0)),
                          scorer("wide", cpu({0, 1}), cpu({0, 1}))};
  const auto program = [&](const ClusterOptions& cluster) {
    Session session(plans, {.cluster = cluster});
    Outcome outcome;
    for (int round = 0; round < 3; ++round) {
      const Tensors rows{{"x", small_batch(9).at("x")}};
      for (const char* job : {"swapped", "swapped", "wide", "wide"})
        outcome.results.push_back(session.run(job, rows));
      outcome.results.push_back(session.run("mlp", small_batch(round)));
      if (round == 1) session.set("head.weight", support::counting({3, 16}, -20));
    }
    outcome.variables = support::variables_of(session);
    return outcome;
  };
  const Outcome alone = program({.processes = 1});
  on_ranks(2, [&](const ClusterOptions& cluster) { CHECK(distance_between(program(cluster), alone) == 0); });
}

TEST_CASE("a process holds its own shards and only the boxes that it needs of the others") {
  constexpr std::size_t weight_bytes = std::size_t{512} * 512 * 4;
  weir::Job job("replicas");
  job.on(cpu({0, 1, 2, 3}));
  job.minimize(weir::mean(weir::tanh(weir::dense("layer", job.input("x", {4, 512}), 512))),
               weir::Sgd{.rate = 0.1});
  const weir::Plan plan = weir::compile(job, {.threads = 1});
  on_ranks(4, [&](const ClusterOptions& cluster) {
    const Session session(plan, {.cluster = cluster});
    CHECK(session.memory_bytes() > plan.memory_bytes() / 4);
    // Three quarters of the gradient go out and come in, for each half of the all-reduce.
    CHECK(session.memory_bytes() < plan.memory_bytes() / 4 + weight_bytes * 31 / 10);
  });
}

TEST_CASE("a slow reader holds the writer in another process within the depth") {
  std::atomic<int> written = 0;
  std::atomic<int> read = 0;
  std::atomic<int> most_ahead = 0;
  const weir::Plan plan = relay([&] { most_ahead = std::max(most_ahead.load(), ++written - read); },
                                [&] {
                                  std::this_thread::sleep_for(std::chrono::milliseconds(1));
                                  ++read;
                                });
  on_ranks(2, [&](const ClusterOptions& cluster) {
    const weir::Tensor x = support::counting({64});
    CHECK(distance(Session(plan, {.cluster = cluster}).run({{"x", x}}).at("y"), x) == 0);
  });
  CHECK(written == 64);
  CHECK(most_ahead <= 2);  // A slot on each side.
}

TEST_CASE("the threads of devices and links have their names in the system") {
  const weir::Plan plan = relay([] {}, [] {});
  std::set<std::string> names;
  on_ranks(2, [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    session.run({{"x", support::counting({64})}});
    if (cluster.rank > 0) return;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      if (std::string name; std::getline(std::ifstream(thread.path() / "comm"), name)) names.insert(name);
    }
  });
  CHECK(names.contains("weir cpu:0"));
  CHECK(names.contains("link 0 to 1"));
}

TEST_CASE("an exception in one process reaches the others with its text") {
  const weir::Plan plan = relay([] {}, [] { throw std::runtime_error("the sensor is unplugged"); });
  const std::vector<std::string> messages = failures_on(3, [&](const ClusterOptions& cluster) {
    Session(plan, {.cluster = cluster}).run({{"x", support::counting({64})}});
  });
  for (const std::string& message : messages) CHECK(message.c_str() == Contains("the sensor is unplugged"));
  CHECK(messages[0].c_str() == Contains("rank 1"));
  CHECK(messages[2].c_str() == Contains("rank 1"));
}

TEST_CASE("processes whose plans differ refuse to start and say what differs") {
  const auto refusals = [](const std::function<std::vector<weir::Plan>(int rank)>& plans) {
    const std::vector<std::string> messages = failures_on(
        2, [&](const ClusterOptions& cluster) { Session(plans(cluster.rank), {.cluster = cluster}); });
    CHECK(messages[1].c_str() == Contains(messages[0].substr(messages[0].size() / 2).c_str()));
    return messages[0];
  };
  const std::string pieces = refusals([](int rank) {
    return std::vector{weir::compile(small_mlp(cpu(0), cpu(1)), {.micro_batches = 2 + rank})};
  });
  INFO(pieces);
  CHECK(pieces.c_str() == Contains("the plans of the job \"mlp\" differ between ranks 0 and 1"));
  CHECK(pieces.c_str() == Contains("rank 1:   order: "));

  const std::string starts = refusals([](int rank) {
    weir::Job job("start");
    job.output("w", job.variable("w", {2}, weir::init::constant(rank + 0.5)));
    return std::vector{weir::compile(job)};
  });
  INFO(starts);
  CHECK(starts.c_str() == Contains("0.5 -> 1.5"));

  const std::string jobs = refusals([](int rank) {
    std::vector plans{two_stage_mlp()};
    if (rank == 1) plans.push_back(relay([] {}, [] {}));
    return plans;
  });
  CHECK(jobs.c_str() == Contains("rank 1: it has 2 jobs"));
}

TEST_CASE("processes may give their devices different numbers of threads") {
  const Tensors expected = Session(two_stage_mlp()).run(small_batch(1));
  on_ranks(2, [&](const ClusterOptions& cluster) {
    const weir::Plan plan =
        weir::compile(small_mlp(cpu(0), cpu(1)), {.micro_batches = 3, .threads = 1 + 7 * cluster.rank});
    CHECK(distance(Session(plan, {.cluster = cluster}).run(small_batch(1)), expected) < 1e-6);
  });
}

TEST_CASE("different feeds stop the job unless the comparison is off") {
  const auto program = [](const ClusterOptions& cluster) {
    Tensors feeds = small_batch(1);
    if (cluster.rank == 1) feeds["x"] = small_batch(2).at("x");  // Which only the first stage reads.
    return Session(two_stage_mlp(), {.cluster = cluster}).run(feeds);
  };
  for (const std::string& message : failures_on(2, program))
    CHECK(message.c_str() == Contains("submit(\"mlp\"), has other tensors in rank 1"));
  const Tensors expected = program({.processes = 1});
  on_ranks(2, [&](ClusterOptions cluster) {
    cluster.compare_feeds = false;
    CHECK(distance(program(cluster), expected) == 0);
  });
}

TEST_CASE("a batch that only one process refuses does not shift the later ones") {
  for (const std::string& message : failures_on(2, [](ClusterOptions cluster) {
         cluster.compare_feeds = false;
         Session session(two_stage_mlp(), {.cluster = cluster});
         Tensors feeds = small_batch(1);
         if (cluster.rank == 1) {
           feeds["label"] = support::counting({12}, 0, weir::DType::i32);
           CHECK_THROWS_AS(session.run(feeds), weir::Error);
           feeds = small_batch(2);
         }
         session.run(feeds);
       }))
    CHECK(message.c_str() == Contains("an earlier step was refused in only one"));
}

TEST_CASE("a process that lacks the memory tells the others") {
  weir::Job job("vast");
  const weir::Value x = job.input("x", {1});
  job.output("near", x + x);
  job.on(cpu(1));
  job.output("far", weir::sum(job.variable("w", {1 << 23, 1 << 23}, weir::init::constant(0))));
  const weir::Plan plan = weir::compile(job);
  const std::vector<std::string> messages =
      failures_on(2, [&](const ClusterOptions& cluster) { Session(plan, {.cluster = cluster}); });
  CHECK(messages[0].c_str() == Contains("rank 1: the session needs 256.0 TiB"));
}

TEST_CASE("a call that some processes do not make is an error and no hang") {
  for (const int caller : {0, 1}) {
    CAPTURE(caller);
    for (const std::string& message : failures_on(2, [&](const ClusterOptions& cluster) {
           Session session(two_stage_mlp(), {.cluster = cluster});
           if (cluster.rank == caller) session.get("head.bias");
           session.run(small_batch(1));
         }))
      CHECK(message.c_str() == Contains("every process must make the same calls"));

    const std::vector<std::string> messages = failures_on(2, [&](const ClusterOptions& cluster) {
      Session session(two_stage_mlp(), {.cluster = cluster});
      if (cluster.rank == caller) session.get("head.bias");
    });
    CHECK(messages[caller].c_str() == Contains("ended its session after 0 calls"));
  }
}

TEST_CASE("a refused call leaves the session running in every process") {
  const Tensors expected = Session(two_stage_mlp()).run(small_batch(1));
  on_ranks(2, [&](const ClusterOptions& cluster) {
    Session session(two_stage_mlp(), {.cluster = cluster});
    if (cluster.rank == 1) CHECK_THROWS_WITH_AS(session.get("tail"), Contains("no variable"), weir::Error);
    CHECK_THROWS_AS(session.run({}), weir::Error);
    CHECK(distance(session.run(small_batch(1)), expected) == 0);
  });
}

TEST_CASE("the other processes take part in what rank 0 alone asks for") {
  const auto program = [](const ClusterOptions& cluster) {
    Session session(two_stage_mlp(), {.cluster = cluster});
    Outcome outcome{.results = {session.run(small_batch(1))}};
    int leads = 0;
    session.lead([&] {
      ++leads;
      session.run(small_batch(2));
      session.set("head.bias", support::counting({3}, support::numbers(session.get("hidden.bias"))[0]));
    });
    CHECK(leads == (cluster.rank == 0 ? 1 : 0));
    CHECK(session.bookmark().steps == 2);
    outcome.results.push_back(session.run(small_batch(3)));
    outcome.variables = support::variables_of(session);
    return outcome;
  };
  const Outcome alone = program({.processes = 1});
  on_ranks(3, [&](const ClusterOptions& cluster) { CHECK(distance_between(program(cluster), alone) == 0); });
}

TEST_CASE("a process that cancels or unwinds stops the others") {
  for (const bool cancels : {true, false}) {
    const auto program = [&](const ClusterOptions& cluster) {
      Session session(two_stage_mlp(), {.cluster = cluster});
      if (cluster.rank == 0) {
        session.run(small_batch(1));
      } else if (cancels) {
        session.cancel();
      } else {
        throw weir::RunError("the program's own");
      }
    };
    CHECK(failures_on(2, program)[0].c_str() ==
          Contains(cancels ? "rank 1: the session was cancelled" : "rank 1"));
  }
}

TEST_CASE("devices are dealt out in order") {
  const support::Tower tower = support::tower_on({0, 1, 2});
  const weir::Plan plan = weir::compile(tower.job());
  const auto holders = [&](int processes, int devices_each) {
    std::vector<int> holds(processes);
    on_ranks(processes, [&](ClusterOptions cluster) {
      cluster.devices_per_process = devices_each;
      Session session(plan, {.cluster = cluster});
      session.run(tower.feeds(0));
      for (const weir::Snapshot::Actor& actor : session.snapshot().actors)
        holds[cluster.rank] += actor.firings > 0 && actor.name.ends_with(".update") ? 1 : 0;
    });
    return holds;
  };
  CHECK(holders(2, 0) == std::vector{2, 1});
  CHECK(holders(3, 2) == std::vector{2, 1, 0});
  CHECK_THROWS_WITH_AS(holders(2, 1), Contains("uses cpu:2, but 2 processes with 1 devices each"),
                       weir::Error);
}
