// The figures of a summary, on a simulated clock, against what can be worked out by hand.
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Approx;
using doctest::Contains;
using support::actor;
using support::bursty;
using support::chain;
using support::pipeline;
using support::simulate;
using support::steady;
using support::tick;
using support::waited;
using weir::TraceSummary;
using weir::WaitCause;

namespace {

double ticks_of(const std::vector<TraceSummary::Share>& shares, const std::string& name) {
  const auto found = std::ranges::find(shares, name, &TraceSummary::Share::name);
  return found == shares.end() ? 0 : found->seconds / tick;
}

}  // namespace

TEST_CASE("four stages and eight micro-batches take 22 ticks with a bubble of 3 in 11") {
  const TraceSummary summary = simulate(pipeline({1, 1, 1, 1}, 8)).summary();
  CHECK(summary.wall_seconds / tick == Approx(22));
  REQUIRE(summary.streams.size() == 4);
  for (const TraceSummary::Stream& stream : summary.streams) CHECK(stream.bubble == Approx(3.0 / 11));
  CHECK(actor(summary, "stage2.forward").firings == 8);
  CHECK(actor(summary, "stage2.backward").busy_seconds / tick == Approx(8));
  CHECK(summary.latencies.at(0).seconds.max / tick == Approx(22));
  CHECK(support::unexplained(summary) < 1e-9);

  double path = summary.critical_path.handover_seconds;
  for (const TraceSummary::Share& share : summary.critical_path.actors) path += share.seconds;
  CHECK(path / tick == Approx(22));
}

TEST_CASE("transfers are neither compute nor waiting") {
  const TraceSummary summary = simulate(pipeline({1, 1, 1, 1}, 8, 0.25)).summary();
  for (const TraceSummary::Stream& stream : summary.streams) {
    const double transfers = stream.name == "cpu:3" ? 0 : 2;
    CHECK(stream.transfer_seconds / tick == Approx(transfers));
    CHECK(stream.busy_seconds / tick == Approx(16 + transfers));
    CHECK(stream.bubble == Approx(1 - (16 + transfers) * tick / summary.wall_seconds));
  }
}

TEST_CASE("a task that has its input waits for the schedule") {
  // The last stage's forward task has all of its input early, and takes turns with its backward task.
  const TraceSummary summary = simulate(pipeline({1, 10}, 2)).summary();
  const TraceSummary::Actor& forward = actor(summary, "stage1.forward");
  CHECK(summary.wall_seconds / tick == Approx(42));
  CHECK((waited(forward, WaitCause::order) + waited(forward, WaitCause::room)) / tick == Approx(10));

  weir::Job job("two outputs");
  const weir::Value x = job.input("x", {2});
  const auto slow = [](const weir::Tensor&, weir::Tensor&) { support::spend(3); };
  job.output("early", weir::map("slow", x, slow));
  job.on(weir::cpu(1));
  job.output("other", x + 1.0);
  job.on(weir::cpu(0));
  job.output("late", x + 2.0);
  CHECK(waited(actor(simulate(weir::compile(job)).summary(), "stage2.forward"), WaitCause::order,
               "stage0.forward") /
            tick ==
        Approx(3));
}

TEST_CASE("ranges add up their kernels and those of the ranges inside") {
  const TraceSummary summary = simulate(pipeline({1, 3}, 4), {.steps = 2}).summary();
  CHECK(ticks_of(summary.ranges, "model/layer1") == Approx(24));
  CHECK(ticks_of(summary.ranges, "model/layer0 (backward)") == Approx(8));
  CHECK(ticks_of(summary.ranges, "model") == Approx(32));
  CHECK(ticks_of(summary.kernels, "work{ticks=3}(f32[6, 2])") == Approx(48));
}

TEST_CASE("each wait of a chain has its register") {
  // s1 starts item k at 1 + 5k, when s2 has let go of the one before. s0 may start the next at 5 + 5k.
  const weir::StageOptions one{.depth = 1};
  const TraceSummary summary =
      simulate(chain(10, {{steady(1), one}, {steady(4), one}, {steady(1)}})).summary();
  CHECK(summary.wall_seconds / tick == Approx(51));
  CHECK(waited(actor(summary, "s0"), WaitCause::room, "s0") / tick == Approx(40));
  CHECK(waited(actor(summary, "s1"), WaitCause::input, "s0") / tick == Approx(10));
  CHECK(waited(actor(summary, "s2"), WaitCause::input, "s1") / tick == Approx(41));
  CHECK(summary.registers.at(0).mean_occupancy == Approx(40.0 / 51));
  CHECK(summary.registers.at(1).mean_occupancy == Approx(10.0 / 51));
  CHECK(summary.registers.at(1).peak_occupancy == 1);
  CHECK(summary.latencies.at(0).name == "s2");
  CHECK(summary.latencies.at(0).seconds.p50 / tick == Approx(5));
}

TEST_CASE("a stage that could fire waits for its stream") {
  const weir::StageOptions here{.placement = weir::cpu(0)};
  const TraceSummary summary = simulate(chain(5, {{steady(2), here}, {steady(1), here}})).summary();
  CHECK(summary.wall_seconds / tick == Approx(15));
  CHECK(waited(actor(summary, "s1"), WaitCause::input) / tick == Approx(2));
  CHECK(waited(actor(summary, "s1"), WaitCause::stream, "cpu:0") / tick == Approx(8));
  CHECK(waited(actor(summary, "s0"), WaitCause::finished) / tick == Approx(5));
}

TEST_CASE("streams begin with the devices by their numbers") {
  const auto on = [](int device) { return support::Link{steady(1), {.placement = weir::cpu(device)}}; };
  std::string names;
  const TraceSummary summary = simulate(chain(1, {{steady(1)}, on(10), on(2), on(0)})).summary();
  for (const TraceSummary::Stream& stream : summary.streams) names += stream.name + " ";
  CHECK(names == "cpu:0 cpu:2 cpu:10 pool ");
}

TEST_CASE("percentiles see each firing although cheap ones run many at a time") {
  const auto ticks = [](int item) { return 1e-5 * (1 + item % 100); };
  const TraceSummary summary = simulate(chain(1000, {{steady(0)}, {ticks}})).summary();
  const TraceSummary::Spread time = actor(summary, "s1").firing;
  CHECK(time.p50 * 1e9 == Approx(500).epsilon(0.02));
  CHECK(time.p90 * 1e9 == Approx(900).epsilon(0.02));
  CHECK(time.p99 * 1e9 == Approx(990).epsilon(0.02));
  CHECK(time.max * 1e9 == Approx(1000));
  CHECK(time.mean * 1e9 == Approx(505));
}

TEST_CASE("latency counts from the oldest item of a group") {
  weir::Job job("groups");
  const auto numbers = job.source("count", [n = 0]() mutable {
    support::spend(n < 12 ? 1 : 0);
    return n < 12 ? std::optional(++n) : std::nullopt;
  });
  weir::sink("end", weir::pack(numbers, 4), [](const std::vector<int>&) { support::spend(2); });
  CHECK(simulate(weir::compile(job)).summary().latencies.at(0).seconds.mean / tick == Approx(3 + 2));
}

TEST_CASE("a diff names what got slower") {
  const TraceSummary before = simulate(chain(50, {{steady(1)}, {steady(2)}, {steady(1)}})).summary();
  const TraceSummary after =
      simulate(chain(50, {{steady(1)}, {steady(2), {.depth = 7}}, {steady(4)}})).summary();
  const std::string text = weir::describe_difference(before, after);
  CAPTURE(text);
  for (const char* part : {"from 102 ms to 203 ms: 1.99x slower", R"(from "s1" (stage) to "s2" (stage))",
                           R"(depth of "s1" went from 256 to 7)", "+150 ms    1 ms   4 ms  s2\n"})
    CHECK(support::occurrences(text, part) == 1);
  CHECK(support::occurrences(weir::describe_difference(before, before), "\n") == 1);
}

TEST_CASE("measured costs replace the estimates and scale to other shapes") {
  const weir::Costs costs = simulate(pipeline({1, 3}, 4)).costs();
  CHECK(costs.kernels.at("work{ticks=3}(f32[6, 2])").seconds / tick == Approx(3));
  CHECK(support::occurrences(to_string(pipeline({1, 3}, 4, 0, costs)),
                             "forward x4 on cpu:1, 3 ms by measured costs") == 1);
  // Twice the rows, at the mean rate of the two kernels of that name.
  CHECK(support::occurrences(to_string(pipeline({1, 3}, 2, 0, costs)),
                             "forward x2 on cpu:1, 4 ms by measured costs") == 1);
  CHECK_THROWS_WITH_AS(pipeline({1}, 1, 0, {.kernels = {{"bad", {.seconds = -1}}}}), Contains("\"bad\""),
                       weir::CompileError);
}

TEST_CASE("measured bursts deepen the registers of items that would get few slots") {
  weir::Job job("bursts");
  const auto texts = job.source("texts", [n = 0]() mutable {
    support::spend(bursty(1, 100)(n));
    return n++ < 1000 ? std::optional<std::string>("text") : std::nullopt;
  });
  weir::sink("steady", texts, [](const std::string&) { support::spend(1); });
  const weir::Trace guessed = simulate(weir::compile(job));
  const weir::Plan informed = weir::compile(job, {.costs = guessed.costs()});
  CHECK(informed.depth("texts") >= 100);
  CHECK(guessed.summary().wall_seconds / tick > 1800);
  CHECK(simulate(informed).summary().wall_seconds / tick < 1110);
}
