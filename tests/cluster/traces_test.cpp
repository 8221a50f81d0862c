// Traces and snapshots of live jobs on several processes, which are threads here.
#include <future>
#include <latch>
#include <mutex>
#include <thread>

#include <weir/actors/trace/pieces.hpp>

#include "support/flows.hpp"
#include "support/random_job.hpp"
#include "support/ranks.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using support::actor;
using support::on_ranks;
using weir::ClusterOptions;
using weir::cpu;
using weir::Session;
using weir::Trace;
using weir::TraceSummary;
using weir::WaitCause;

namespace trace = weir::detail::trace;

namespace {

struct TracedJob {
  void run(int count, const weir::Plan& plan, const std::function<void(Session&)>& program) {
    processes = count;
    on_ranks(count, [&](const ClusterOptions& cluster) {
      Session session(plan, {.trace = {.path = path}, .cluster = cluster});
      program(session);
    });
  }

  // The ranks share a clock, so a correction would mean that the trace has the wrong idea of what needs what.
  void check_clocks() const {
    const trace::Recording whole = trace::read_with_siblings(path);
    for (int rank = 0; rank < processes; ++rank) {
      const trace::Recording piece = trace::read_recording(trace::path_for_rank(path, rank));
      const trace::Process& merged = whole.header.processes(rank);
      REQUIRE(static_cast<trace::Nanoseconds>(merged.end() - merged.begin()) ==
              piece.traced_until - piece.traced_from);
    }
  }

  TraceSummary summary() const {
    check_clocks();
    TraceSummary found = Trace::load(path).summary();
    REQUIRE(found.defect == "");
    REQUIRE(support::unexplained(found) < 1e-6);
    return found;
  }

  support::TempFolder folder;
  std::filesystem::path path = folder.path() / "run.trace";
  int processes = 0;
};

bool is_critical(const TraceSummary& summary, const std::string& name) {
  return std::ranges::count(summary.critical_path.actors, name, &TraceSummary::Share::name) > 0;
}

// Passes its feed through a function on cpu:0, on cpu:1 and on cpu:0 again.
weir::Job there_and_back(const std::function<void()>& on_second) {
  weir::Job job("relay");
  weir::Value x = job.input("x", {4});
  for (int device = 0; device < 3; ++device) {
    job.on(cpu(device % 2));
    x = weir::map("hook", x, [=](const weir::Tensor& in, weir::Tensor& out) {
      if (device == 1) on_second();
      std::ranges::copy(in.bytes(), out.bytes().begin());
    });
  }
  job.output("y", x);
  return job;
}

weir::Tensors four_zeros() { return {{"x", weir::Tensor({4}, std::vector<float>(4))}}; }

void nap() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

}  // namespace

TEST_CASE("the critical path of a step goes to another process and back") {
  TracedJob job;
  job.run(2, weir::compile(there_and_back(nap)), [](Session& session) {
    for (int step = 0; step < 5; ++step) session.run(four_zeros());
  });
  const TraceSummary summary = job.summary();
  for (const TraceSummary::Actor& each : summary.actors) CHECK(each.firings == 5);
  CHECK(actor(summary, "submit@rank1").stream == "program@rank1");
  CHECK(is_critical(summary, "stage1.forward"));
  for (const char* link : {"link 0 to 1", "link 1 to 0"})
    CHECK(std::ranges::count(summary.critical_path.links, link, &TraceSummary::Share::name) == 1);

  // Each step waits for 64 bytes each way, which then take a second.
  const Trace merged = Trace::load(job.path);
  CHECK(merged.whatif({.bandwidth = 64}).seconds > 5);
  CHECK(merged.whatif({.processes = 1}).seconds < merged.whatif({.latency = 1}).seconds);
  CHECK(merged.plans().size() == 1);
  merged.write_report(job.folder.path() / "report.html");
  merged.save(job.folder.path() / "merged.trace");
  CHECK(to_json(Trace::load(job.folder.path() / "merged.trace").summary()) == to_json(summary));
}

TEST_CASE("property: any job's pieces merge without a correction and replay on any number of processes") {
  for (std::uint64_t seed = 0; seed < support::seeds(12); ++seed) {
    CAPTURE(seed);
    const support::RandomJob model(seed, {.devices = 5, .meshes = seed % 2 == 0});
    TracedJob job;
    job.run(static_cast<int>(2 + seed % 3), weir::compile(model.job, support::random_options(seed)),
            [&](Session& session) {
              std::vector<std::future<weir::Tensors>> pending(6);
              for (int step = 0; step < 6; ++step) pending[step] = session.submit(model.feeds(step));
              pending.back().get();
            });
    job.summary();
    const Trace merged = Trace::load(job.path);
    for (const int processes : {0, 1, 2, 5})
      REQUIRE(merged.whatif({.processes = processes, .bandwidth = 1e6}).seconds > 0);
  }
}

TEST_CASE("the trace of flows and their steps follows them across processes") {
  weir::Job model = there_and_back([] {});
  const auto slow = [](int /*item*/) {
    nap();
    return four_zeros();
  };
  model.steps(
      weir::map("far", support::count_to(model, 12, {.depth = 2}), slow, {.depth = 2, .placement = cpu(1)}));
  TracedJob job;
  job.run(2, weir::compile(model), [](Session& session) {
    session.run(four_zeros());
    session.run_to_end();
  });
  const TraceSummary summary = job.summary();
  CHECK(summary.caveat == "");
  CHECK(actor(summary, "far").firings == 12);
  CHECK(actor(summary, "submit@rank1").firings == 13);
  CHECK(actor(summary, "submit@rank1").stream == "deputy@rank1");
  CHECK(is_critical(summary, "far"));
  CHECK(Trace::load(job.path).whatif({.bandwidth = 1e9, .item_bytes = {{"far", 1e9}}}).seconds > 5);
}

TEST_CASE("each rank may start and stop its trace in mid-run") {
  const weir::Plan plan = weir::compile(there_and_back(nap));
  const TracedJob job{.processes = 2};
  on_ranks(2, [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    for (int step = 0; step < 12; ++step) {
      if (step == 2 + 2 * cluster.rank) session.start_trace({.path = job.path});
      if (step == 10 - cluster.rank) session.stop_trace();
      session.run(four_zeros());
    }
  });
  const TraceSummary summary = job.summary();
  CHECK(actor(summary, "submit").firings == 8);
  CHECK(actor(summary, "stage1.forward").firings == 5);
  CHECK(support::waited(actor(summary, "stage1.forward"), WaitCause::unrecorded) > 0.003);
}

TEST_CASE("a watchdog sees its own process and says which link the others wait for") {
  std::latch released(1);
  std::promise<weir::Snapshot> stuck;
  std::once_flag reported;
  const weir::Plan plan = weir::compile(there_and_back([&] { released.wait(); }));
  weir::Snapshot waiting;
  weir::Snapshot firing;
  on_ranks(2, [&](const ClusterOptions& cluster) {
    const auto report = [&](const weir::Snapshot& now) {
      if (to_string(now).find("\"stage1.forward\": STUCK") != std::string::npos)
        std::call_once(reported, [&] { stuck.set_value(now); });
    };
    Session session(
        plan, {.watchdog = {.timeout = std::chrono::milliseconds(20), .report = report}, .cluster = cluster});
    std::future<weir::Tensors> step = session.submit(four_zeros());
    if (cluster.rank == 0) {
      firing = stuck.get_future().get();
      waiting = session.snapshot();
      released.count_down();
    }
    step.get();
  });
  const auto count = [](const weir::Snapshot& snapshot, const std::string& name) {
    return std::ranges::count(snapshot.actors, name, &weir::Snapshot::Actor::name);
  };
  INFO(to_string(waiting));
  CHECK(count(firing, "stage0.forward") == 0);
  CHECK(count(waiting, "stage0.forward") == 1);
  CHECK(count(waiting, "stage1.forward") == 0);
  CHECK(support::occurrences(to_string(waiting), "nothing yet from \"link 1 to 0\"; 0 fired") == 1);
}
