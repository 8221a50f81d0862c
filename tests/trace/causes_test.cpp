// Pipelines with a planted cause, and predictions against reruns, on a simulated clock.
#include <random>

#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Approx;
using doctest::Contains;
using support::bursty;
using support::chain;
using support::Link;
using support::pipeline;
using support::simulate;
using support::steady;
using weir::TraceSummary;
using Limit = weir::TraceSummary::Limit;

namespace {

constexpr int items = 400;

// Three to six stages of up to a tick, each uneven by a fifth, in the pool or on their own threads.
std::vector<Link> healthy_chain(std::mt19937_64& random) {
  std::vector<Link> links(3 + random() % 4);
  for (Link& link : links) {
    const double mean = 0.3 + 0.1 * static_cast<double>(random() % 6);
    link.ticks = [mean, salt = static_cast<int>(random() % 97)](int item) {
      return mean * (0.8 + 0.004 * static_cast<double>((item * 37 + salt) % 100));
    };
    link.options = {.depth = 64, .blocking = random() % 3 == 0};
  }
  return links;
}

double seconds_of(const weir::Plan& plan, const support::World& world) {
  return simulate(plan, world).summary().wall_seconds;
}

}  // namespace

TEST_CASE("property: a slow stage or source is named") {
  for (std::uint64_t seed = 0; seed < support::seeds(16); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<Link> links = healthy_chain(random);
    const std::size_t slow = seed % 2 == 0 ? 0 : 1 + random() % (links.size() - 1);
    links[slow].ticks = steady(1.2 + static_cast<double>(random() % 4));
    const TraceSummary summary = simulate(chain(items, links), {.cores = 8}).summary();
    CAPTURE(summary);
    CHECK(summary.bottleneck == "s" + std::to_string(slow));
    CHECK(summary.limit == (slow == 0 ? Limit::source : Limit::stage));
    CHECK(summary.advice.at(0).change.replicas.contains(summary.bottleneck) == (slow != 0));
  }
}

TEST_CASE("property: a shallow register behind a bursty stage is named with a depth that cures it") {
  for (std::uint64_t seed = 0; seed < support::seeds(10); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<Link> links = healthy_chain(random);
    const std::size_t uneven = random() % (links.size() - 1);
    const std::string name = "s" + std::to_string(uneven);
    links[uneven] = {bursty(1, 8 + static_cast<int>(random() % 20)),
                     {.depth = 1 + static_cast<int>(random() % 2)}};
    // Not a whole tick: events at the same instant have no fixed order, and theirs decides a batch's size.
    links[uneven + 1].ticks = steady(1.001);
    const TraceSummary summary = simulate(chain(items, links), {.cores = 8}).summary();
    CAPTURE(summary);
    CHECK(summary.bottleneck == name);
    REQUIRE(summary.limit == Limit::depth);

    links[uneven].options.depth = summary.advice.at(0).change.depths.at(name);
    const double cured = seconds_of(chain(items, links), {.cores = 8});
    CHECK(cured == Approx(summary.advice[0].prediction.seconds).scale(0).epsilon(0.02));
    CHECK(cured < 0.7 * summary.wall_seconds);
  }
}

TEST_CASE("property: an uneven cut is named by its heavy device") {
  for (std::uint64_t seed = 0; seed < support::seeds(8); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<double> ticks(2 + random() % 3, 1);
    const std::size_t heavy = random() % ticks.size();
    const double extra = 1 + static_cast<double>(random() % 3);
    ticks[heavy] += extra;
    const TraceSummary summary = simulate(pipeline(ticks, 12), {.steps = 3}).summary();
    CAPTURE(summary);
    REQUIRE(summary.limit == Limit::cut);
    CHECK(summary.bottleneck.starts_with("stage" + std::to_string(heavy)));

    ticks.assign(ticks.size(), 1 + extra / static_cast<double>(ticks.size()));
    CHECK(seconds_of(pipeline(ticks, 12), {.steps = 3}) ==
          Approx(summary.advice.at(0).prediction.seconds).scale(0));
  }
}

TEST_CASE("an even cut and equal stages on few cores blame neither a cut nor a stage") {
  CHECK(simulate(pipeline({1, 1, 1}, 12), {.steps = 2}).summary().limit == Limit::stage);
  const TraceSummary crowded =
      simulate(chain(items, std::vector<Link>(8, {steady(1), {.depth = 16}})), {.cores = 2}).summary();
  CHECK(crowded.limit == Limit::cores);
  CHECK(crowded.advice.at(0).change.cores == 4);
}

TEST_CASE("equally slow stages are named and advised on together") {
  const Link slow{steady(4), {.blocking = true}};
  const TraceSummary summary = simulate(chain(100, {{steady(0)}, slow, slow, {steady(0)}})).summary();
  CAPTURE(summary);
  CHECK(summary.verdict.starts_with(R"(The stages "s1" and "s2" limit the run together)"));
  CHECK(summary.advice.at(0).change.replicas.size() == 2);
  CHECK(summary.advice.at(0).prediction.speedup > 4);
}

TEST_CASE("stages on one device are said to share its thread") {
  const Link placed{steady(3), {.placement = weir::cpu(0)}};
  CHECK(simulate(chain(60, {{steady(0)}, placed, placed, {steady(0)}}))
            .summary()
            .verdict.starts_with(
                R"(The stages "s1" and "s2" limit the run: they share the one thread of cpu:0)"));
}

TEST_CASE("hand-overs are blamed where they are most of the critical path") {
  std::vector<Link> links(3, {steady(0.01), {.depth = 1, .blocking = true}});
  const TraceSummary shallow = simulate(chain(items, links), {.wake_ticks = 0.1}).summary();
  CAPTURE(shallow);
  CHECK(shallow.verdict.starts_with("Hand-overs limit the run"));
  CHECK(shallow.limit == Limit::depth);
  CHECK(shallow.advice.at(0).text.starts_with(R"(Deepen "s)"));
  CHECK(shallow.advice.at(0).text.ends_with(" slots each"));
  CHECK(simulate(chain(1, links), {.wake_ticks = 0.1}).summary().limit == Limit::handover);
}

TEST_CASE("wake-ups that did not hold the run up are no gain to predict") {
  // The thread that has an item takes it through the stages, long before another has woken.
  std::vector<Link> links(4, {steady(0.001), {.depth = 1}});
  const support::World world{.cores = 2, .wake_ticks = 0.1};
  const weir::Trace trace = simulate(chain(2000, links), world);
  links[1].options.depth = 128;
  const double gain = trace.summary().wall_seconds / seconds_of(chain(2000, links), world);
  CHECK(trace.whatif({.depths = {{"s1", 128}}}).speedup == Approx(gain).scale(0).epsilon(0.3));
}

TEST_CASE("jobs that ran one after the other are replayed so") {
  weir::Job later("later");
  weir::sink("end",
             later.source("count", [n = 0]() mutable { return n < 50 ? std::optional(++n) : std::nullopt; }),
             [](int) { support::spend(6); });
  const weir::Trace trace =
      simulate(chain(50, {{steady(0)}, {steady(4)}}), {.next_job = weir::compile(later)});
  CHECK(trace.summary().wall_seconds / support::tick == Approx(500));
  CHECK(trace.whatif({.speedups = {{"chain/s1", 2}}}).seconds / support::tick == Approx(400));
  CHECK(trace.whatif({.speedups = {{"later/end", 6}}}).seconds / support::tick == Approx(250));
}

TEST_CASE("property: a prediction matches the rerun") {
  for (std::uint64_t seed = 0; seed < support::seeds(24); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<Link> links = healthy_chain(random);
    links[1] = {bursty(2, 5), {.depth = 8, .replicas = 1 + static_cast<int>(random() % 2)}};
    support::World world{.cores = seed % 4 == 3 ? 1 : 8};
    const weir::Trace trace = simulate(chain(items, links), world);

    weir::WhatIf change;
    if (seed % 4 == 0) change.depths["s1"] = links[1].options.depth = 1;
    if (seed % 4 == 1) change.replicas["s1"] = links[1].options.replicas = 3;
    if (seed % 4 == 2) links[1].ticks = bursty(2 / (change.speedups["s1"] = 2.5), 5);
    if (seed % 4 == 3) change.cores = world.cores = 8;
    CHECK(trace.whatif(change).seconds ==
          Approx(seconds_of(chain(items, links), world)).scale(0).epsilon(0.02));
  }
}

TEST_CASE("a change that cannot be is refused with the reason") {
  const weir::Trace trace = simulate(chain(5, {{steady(1)}, {steady(1)}}));
  CHECK_THROWS_WITH_AS(trace.whatif({.depths = {{"s9", 2}}}),
                       R"(the trace has no register "s9"; it has "s0")", weir::Error);
  CHECK_THROWS_WITH_AS(trace.whatif({.depths = {{"s0", 0}}}), Contains("from 1 to"), weir::Error);
  CHECK_THROWS_WITH_AS(trace.whatif({.replicas = {{"s0", 2}}}), Contains("cannot have replicas"),
                       weir::Error);
  CHECK_THROWS_WITH_AS(trace.whatif({.speedups = {{"s1", 0}}}), Contains("speed-up"), weir::Error);
  CHECK_THROWS_WITH_AS(trace.whatif({.cores = -1}), Contains("cores"), weir::Error);

  weir::Job job("detour");
  const auto numbers =
      job.source("count", [n = 0]() mutable { return n < 64 ? std::optional(++n) : std::nullopt; });
  weir::sink("compare", weir::zip(numbers, weir::unpack(weir::pack(numbers, 8), 8)),
             [](int, int) { support::spend(1); });
  const weir::Trace detour = simulate(weir::compile(job));
  CHECK(detour.whatif({.depths = {{"count", 8}}}).speedup == Approx(1));
  CHECK_THROWS_WITH_AS(detour.whatif({.depths = {{"count", 7}}}), Contains("deadlock"), weir::Error);
}
