// Traces, snapshots and the watchdog of real sessions, on real threads.
#include <future>
#include <latch>
#include <set>
#include <thread>

#include <weir/actors/trace/recording.hpp>

#include "support/flows.hpp"
#include "support/random_flows.hpp"
#include "support/random_job.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Contains;
using support::actor;
using support::count_to;
using support::waited;
using weir::Snapshot;
using weir::Trace;
using weir::TraceSummary;
using weir::WaitCause;
using namespace std::chrono_literals;

namespace {

struct Scratch {
  weir::SessionOptions options() const { return {.trace = {.path = path}}; }
  TraceSummary summary() const { return Trace::load(path).summary(); }

  support::TempFolder folder;
  std::filesystem::path path = folder.path() / "run.trace";
};

// The trace must agree with the session's own counters, explain all of the time, and replay without deadlock.
void check_whole(weir::Session& session, const Scratch& scratch) {
  std::map<std::string, std::uint64_t> counted;
  for (const Snapshot::Actor& entry : session.snapshot().actors) counted[entry.name] += entry.firings;
  const weir::TraceOutcome outcome = session.stop_trace();
  const Trace trace = Trace::load(scratch.path);
  const TraceSummary summary = trace.summary();
  REQUIRE(summary.defect.empty());
  REQUIRE(summary.firings == outcome.firings);
  REQUIRE(support::unexplained(summary) < 1e-6);
  for (const TraceSummary::Actor& entry : summary.actors) {
    CAPTURE(entry.name);
    REQUIRE(entry.firings == counted.at(entry.name));
    REQUIRE(waited(entry, WaitCause::unrecorded) == 0);
  }
  REQUIRE(trace.whatif({}).speedup == 1);
}

// A step that sleeps.
weir::Job sleepy_job(std::chrono::milliseconds time) {
  weir::Job job("sleepy");
  job.output("y", weir::map("nap", job.input("x", {}), [time](const weir::Tensor&, weir::Tensor&) {
               std::this_thread::sleep_for(time);
             }));
  return job;
}

weir::Tensors feeds() { return {{"x", support::counting({})}}; }

// Waits until the session has settled as described.
void await_snapshot(const weir::Session& session, const std::string& expected) {
  for (int tries = 0; tries < 1000 && to_string(session.snapshot()) != expected; ++tries)
    std::this_thread::sleep_for(10ms);
  CHECK(to_string(session.snapshot()) == expected);
}

}  // namespace

TEST_CASE("property: a traced flow gives the same items and a whole trace") {
  for (std::uint64_t seed = 0; seed < support::seeds(150); ++seed) {
    CAPTURE(seed);
    const Scratch scratch;
    const support::RandomFlows graph(seed, {});
    weir::Session session(weir::compile(graph.job, {.buffers = seed % 2 == 0 ? weir::Buffers::fastest
                                                                             : weir::Buffers::smallest}),
                          scratch.options());
    session.run_to_end();
    REQUIRE(graph.seen == graph.expected);
    check_whole(session, scratch);
  }
}

TEST_CASE("property: a traced model gives a whole trace") {
  for (std::uint64_t seed = 0; seed < support::seeds(25); ++seed) {
    CAPTURE(seed);
    const Scratch scratch;
    const support::RandomJob model(seed, {.devices = 3});
    weir::Session session(weir::compile(model.job, support::random_options(seed)), scratch.options());
    for (int step = 0; step < 5; ++step) session.submit(model.feeds(step));
    session.run(model.feeds(5));
    check_whole(session, scratch);
  }
}

TEST_CASE("the task and not the wait for it is the bottleneck however the steps are run") {
  const Scratch scratch;
  weir::Job job = sleepy_job(20ms);
  std::function<void(weir::Session&)> drive;
  SUBCASE("one at a time") {
    drive = [](weir::Session& session) {
      for (int step = 0; step < 8; ++step) session.run(feeds());
    };
  }
  SUBCASE("by futures") {
    drive = [](weir::Session& session) {
      for (int step = 0; step < 8; ++step) session.submit(feeds()).get();
    };
  }
  SUBCASE("by a flow") {
    job.steps(weir::map("feed", count_to(job, 8), [](int) { return feeds(); }));
    drive = [](weir::Session& session) { session.run_to_end(); };
  }
  weir::Session session(weir::compile(job), scratch.options());
  drive(session);
  check_whole(session, scratch);
  CHECK(scratch.summary().bottleneck == "stage0.forward");
}

TEST_CASE("steps that the program runs before its flow do not shift the flow's items") {
  const Scratch scratch;
  weir::Job job = sleepy_job(0ms);
  const weir::Inlet<weir::Tensors> in = job.inlet<weir::Tensors>("in");
  const weir::Outlet<weir::Tensors> out = weir::outlet("out", job.steps(in));
  for (const bool interrupts : {false, true}) {
    weir::Session session(weir::compile(job), scratch.options());
    for (int step = 0; step < 3; ++step) session.run(feeds());
    for (int step = 0; step < 4; ++step) {
      session.push(in, feeds());
      session.pull(out);
      if (interrupts) session.run(feeds());
    }
    session.close(in);
    session.run_to_end();
    check_whole(session, scratch);
    const TraceSummary summary = scratch.summary();
    CHECK(summary.replayed_share == 1);
    CHECK(summary.caveat.empty() != interrupts);
    CHECK(actor(summary, "submit").firings == (interrupts ? 11 : 7));
    // Were the counts shifted, the items would seem to have been read before they were pushed.
    CHECK(std::ranges::find(summary.registers, "in", &TraceSummary::Register::name)->peak_occupancy == 1);
  }
}

TEST_CASE("two flows of steps only wait and have names of their own and a caveat") {
  const Scratch scratch;
  weir::Job job = sleepy_job(1ms);
  const auto fed = weir::map("feed", count_to(job, 4), [](int) { return feeds(); });
  for (int flow = 0; flow < 2; ++flow) job.steps(fed);
  weir::Session session(weir::compile(job), scratch.options());
  session.run_to_end();
  check_whole(session, scratch);
  const TraceSummary summary = scratch.summary();
  std::set<std::string> names;
  for (const TraceSummary::Actor& entry : summary.actors) CHECK(names.insert(entry.name).second);
  CHECK(actor(summary, "submit").busy_seconds == 0);
  CHECK(actor(summary, "steps").busy_seconds == 0);
  CHECK(support::occurrences(to_string(summary), "predictions are unreliable") == 1);
}

TEST_CASE("a program that is slow to submit or to push is the bottleneck") {
  const Scratch scratch;
  weir::Job job = sleepy_job(0ms);
  const weir::Inlet<int> in = job.inlet<int>("in");
  const weir::Outlet<int> out = weir::outlet("out", weir::map("negate", in, std::negate()));
  for (const bool pushes : {false, true}) {
    weir::Session session(weir::compile(job), scratch.options());
    for (int step = 0; step < 8; ++step) {
      std::this_thread::sleep_for(20ms);
      if (!pushes) session.run(feeds());
      if (pushes && session.push(in, step)) CHECK(session.pull(out) == -step);
    }
    check_whole(session, scratch);
    CHECK(scratch.summary().limit == TraceSummary::Limit::program);
    CHECK(scratch.summary().bottleneck == (pushes ? "in" : "submit"));
  }
}

TEST_CASE("a running session can be traced again and again") {
  const Scratch scratch;
  weir::Job job("endless");
  const auto doubled =
      weir::map("double", count_to(job, 2'000'000'000), [](int n) { return 2.0 * n; }, {.replicas = 2});
  std::atomic<int> groups = 0;
  weir::sink("end", weir::pack(doubled, 5), [&](const std::vector<double>&) { ++groups; });
  weir::Session session(weir::compile(job));
  session.start();
  CHECK(session.stop_trace().firings == 0);
  for (const std::size_t buffer_bytes : {1U << 24U, 1U << 23U, 1U << 23U}) {
    session.start_trace({.path = scratch.path, .buffer_bytes = buffer_bytes});
    CHECK_THROWS_WITH_AS(session.start_trace({.path = scratch.path}), Contains("already"), weir::Error);
    for (const int target = groups + 1000; groups < target;) std::this_thread::sleep_for(1ms);
    const weir::TraceOutcome outcome = session.stop_trace();
    const Trace trace = Trace::load(scratch.path);
    CHECK(trace.summary().firings == outcome.firings);
    CHECK(actor(trace.summary(), "end").firings > 900);
    CHECK(support::unexplained(trace.summary()) < 1e-6);
    CHECK(trace.whatif({.replicas = {{"double", 3}}}).seconds > 0);
  }
}

TEST_CASE("firings that find the buffer full are dropped and counted") {
  const Scratch scratch;
  weir::Job job("flood");
  weir::sink("end", count_to(job, 200'000), [](int) {});
  weir::Session session(weir::compile(job), {.trace = {.path = scratch.path, .buffer_bytes = 4096}});
  session.run_to_end();
  const weir::TraceOutcome outcome = session.stop_trace();
  const TraceSummary summary = scratch.summary();
  CHECK(summary.dropped_firings > 0);
  CHECK(summary.dropped_firings == outcome.dropped_firings);
  CHECK(summary.firings + summary.dropped_firings == 400'000);
  CHECK(support::unexplained(summary) < 1e-6);
  CHECK(support::occurrences(to_string(summary), "firings were dropped") == 1);
}

TEST_CASE("the end of an actor is kept when its buffer is full") {
  namespace trace = weir::detail::trace;
  const Scratch scratch;
  weir::Job job("crowd");
  const auto numbers = count_to(job, 1);
  for (int sink = 0; sink < 1000; ++sink)
    weir::sink("end" + std::to_string(sink), numbers, [](int) {}, {.placement = weir::cpu(0)});
  weir::Session(weir::compile(job), {.trace = {.path = scratch.path, .buffer_bytes = 4096}}).run_to_end();
  int ends = 0;
  trace::read_recording(scratch.path).for_each_run([&](const trace::Run& run) { ends += run.ends ? 1 : 0; });
  CHECK(ends == 1001);
}

TEST_CASE("the log may stop a trace that has failed") {
  const Scratch scratch;
  std::promise<std::string> failure;
  std::optional<weir::Session> session;
  const auto log = [&](std::string_view line) {
    if (line.starts_with("/dev/full")) failure.set_value(session->stop_trace().failure);
  };
  session.emplace(weir::compile(sleepy_job(0ms)), weir::SessionOptions{.log = log});
  session->start_trace({.path = "/dev/full"});
  CHECK(failure.get_future().get().ends_with("No space left on device"));
  session->start_trace({.path = scratch.path});
  CHECK(session->stop_trace().failure.empty());
}

TEST_CASE("a path that cannot be written fails at the start and a full disk ends only the trace") {
  weir::Job job("sum");
  int total = 0;
  weir::sink("add", count_to(job, 1000), [&](int n) { total += n; });
  const weir::Plan plan = weir::compile(job);
  const Scratch scratch;
  CHECK_THROWS_WITH_AS(weir::Session(plan, {.trace = {.path = scratch.path / "deeper"}}),
                       Contains("deeper: cannot write the trace: No such file"), weir::Error);
  CHECK_THROWS_WITH_AS(weir::Session(plan, {.trace = {.path = scratch.path, .buffer_bytes = 1}}),
                       Contains("buffer_bytes"), weir::Error);
  CHECK(total == 0);

  weir::Session session(plan, {.trace = {.path = "/dev/full"}});
  session.run_to_end();
  CHECK(total == 500'500);
  CHECK(session.stop_trace().failure == "/dev/full: the trace ends early: No space left on device");
}

TEST_CASE("a failed run leaves a whole trace") {
  const Scratch scratch;
  weir::Job job("fails");
  weir::sink("picky", count_to(job, 1000), [](int n) {
    if (n == 900) throw std::runtime_error("no");
  });
  CHECK_THROWS_AS(weir::Session(weir::compile(job), scratch.options()).run_to_end(), weir::RunError);
  CHECK(scratch.summary().defect.empty());
  CHECK(actor(scratch.summary(), "picky").firings > 700);
}

TEST_CASE("a snapshot says what each stage waits for and the watchdog which is stuck") {
  weir::Job job("held");
  std::latch release(1);
  const auto hold = [&](int n) {
    if (n == 3) release.wait();
    return n;
  };
  const auto held = weir::map("hold", count_to(job, 100, {.depth = 4}), hold, {.depth = 1, .blocking = true});
  weir::sink("end", held, [](int) {});
  std::promise<Snapshot> report;
  const auto on_stuck = [&, is_first = true](const Snapshot& now) mutable {
    if (now.actors[1].firings == 2 && now.actors[1].is_stuck && std::exchange(is_first, false))
      report.set_value(now);
  };
  weir::Session session(weir::compile(job), {.watchdog = {.timeout = 40ms, .report = on_stuck}});
  CHECK(session.snapshot().actors[0].waits_for == WaitCause::program);

  session.start();
  await_snapshot(session,
                 "\"count\": no room in \"count\"; 6 fired\n\"hold\": firing; 2 fired\n\"end\": no input on "
                 "\"hold\"; 2 fired\n");
  CHECK(session.snapshot().registers[0].occupancy == 4);
  CHECK(support::occurrences(to_string(report.get_future().get()),
                             "\"hold\": STUCK in a firing; 2 fired; see live_test.cpp:") == 1);

  release.count_down();
  session.run_to_end();
  const Snapshot end = session.snapshot();
  CHECK(end.actors[2].waits_for == WaitCause::finished);
  CHECK(end.actors[2].firings == 100);
  CHECK(end.actors[1].busy_seconds >= 0.04);
}

TEST_CASE("a snapshot of tasks shows the order and the watchdog may cancel") {
  weir::Job job("held");
  std::latch release(1);
  const weir::Value x = job.input("x", {});
  weir::watch(x, [&](const weir::Tensor&) { release.wait(); });
  job.on(weir::cpu(1));
  job.output("other", x + x);
  job.on(weir::cpu(0));
  job.output("late", x * x);
  std::promise<void> looked;
  std::optional<weir::Session> session;
  const auto give_up = [&, has_looked = looked.get_future().share()](const Snapshot& now) {
    if (!std::ranges::find(now.actors, "stage0.forward", &Snapshot::Actor::name)->is_stuck) return;
    has_looked.wait();
    session->cancel();
    release.count_down();
  };
  session.emplace(weir::compile(job), weir::SessionOptions{.watchdog = {.timeout = 20ms, .report = give_up}});
  std::future<weir::Tensors> step = session->submit(feeds());
  await_snapshot(*session,
                 "\"stage0.forward\": firing; 0 fired\n"
                 "\"stage1.forward\": no input on \"%step\"; 1 fired\n"
                 "\"stage2.forward\": the schedule has \"stage0.forward\" first; 0 fired\n"
                 "\"submit\": no call from the program; 1 fired\n"
                 "\"results\": no input on \"%results\"; 0 fired\n");
  looked.set_value();
  CHECK_THROWS_WITH_AS(step.get(), Contains("cancelled"), weir::RunError);
  session->cancel();
}

TEST_CASE("ranges need names and nest within a limit") {
  weir::Job job("ranges");
  CHECK_THROWS_WITH_AS(static_cast<void>(job.range("")), Contains("needs a name"), weir::CompileError);
  CHECK_THROWS_WITH_AS(static_cast<void>(job.range(std::string(64, '/'))), Contains("64 levels"),
                       weir::CompileError);
  weir::Flow<int> numbers;
  {
    const weir::NamedRange outer = job.range("input");
    {
      const weir::NamedRange unused = job.range("unused");
    }
    numbers = count_to(job, 7);
  }
  weir::sink("end", numbers, [](int) {});
  const Scratch scratch;
  weir::Session(weir::compile(job), scratch.options()).run_to_end();
  const TraceSummary summary = scratch.summary();
  REQUIRE(summary.ranges.size() == 1);
  CHECK(summary.ranges[0].name == "input");
  CHECK(summary.ranges[0].count == 7);
}
