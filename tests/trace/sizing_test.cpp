// Predictions for several hosts from the trace of one process, against closed forms.
#include "support/flows.hpp"
#include "support/process.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Approx;
using doctest::Contains;
using support::simulate;
using support::steady;
using support::tick;
using weir::Trace;

namespace {

constexpr double int_slot_bytes = sizeof(std::optional<int>);

// On two hosts, between which `bytes` take `sending` ticks.
double ticks_on_two(const Trace& trace, double bytes, double sending, double latency) {
  return trace.whatif({.processes = 2, .bandwidth = bytes / (sending * tick), .latency = latency * tick})
             .seconds /
         tick;
}

Trace two_stages(int count, int depth) {
  return simulate(support::chain(count, {{steady(1), {.depth = depth, .placement = weir::cpu(0)}},
                                         {steady(1), {.placement = weir::cpu(1)}}}));
}

}  // namespace

TEST_CASE("a micro-batch pays for the link once each way") {
  constexpr double bytes = 24.0 * 2 * sizeof(float);
  const Trace trace = simulate(support::pipeline({2, 2}, 1));
  REQUIRE(trace.summary().wall_seconds / tick == Approx(8));
  CHECK(ticks_on_two(trace, bytes, 3, 0) == Approx(8 + 2 * 3));
  CHECK(ticks_on_two(trace, bytes, 3, 5) == Approx(8 + 2 * (3 + 5)));
  CHECK(trace.whatif({.processes = 1}).speedup == 1);
}

TEST_CASE("devices in one process need no link") {
  constexpr double bytes = 24.0 * 2 * sizeof(float);
  const Trace trace = simulate(support::pipeline({1, 1, 1, 1}, 1), {.steps = 3});
  for (const auto& [processes, cuts] : {std::pair(2, 1), {3, 2}, {4, 3}, {9, 3}}) {
    const weir::WhatIf change{.processes = processes, .bandwidth = bytes / (2 * tick), .latency = 0};
    CHECK(trace.whatif(change).seconds / tick == Approx(3 * (8 + 2 * cuts * 2)));
  }
}

TEST_CASE("a flow goes at the pace of its link or of its round trip") {
  CHECK(ticks_on_two(two_stages(20, 16), int_slot_bytes, 0.5, 2) == Approx(20 + 0.5 + 2 + 1));
  CHECK(ticks_on_two(two_stages(20, 16), int_slot_bytes, 3, 2) == Approx(1 + 20 * 3 + 2 + 1));
  CHECK(ticks_on_two(two_stages(20, 1), int_slot_bytes, 3, 2) == Approx(20 * (1 + 3 + 2 + 1 + 2) - 2));
}

TEST_CASE("transfers on one link take turns and those to two readers are one") {
  weir::Job job("pair");
  const auto numbers = support::count_to(job, 10, {.depth = 16});
  const auto copies = weir::map("copy", numbers, [](int n) { return n; }, {.depth = 16});
  weir::sink("both", weir::zip(numbers, copies), [](int, int) { support::spend(1); },
             {.placement = weir::cpu(1)});
  weir::sink("one", numbers, [](int) {}, {.placement = weir::cpu(1)});
  CHECK(ticks_on_two(simulate(weir::compile(job)), int_slot_bytes, 10, 0) ==
        Approx(2 * 10 * 10 + 1).epsilon(0.05));
}

TEST_CASE("items that hold memory need their size") {
  weir::Job job("texts");
  const auto texts =
      weir::map("text", support::count_to(job, 10), [](int n) { return std::to_string(n); }, {.depth = 16});
  weir::sink("read", texts, [](const std::string&) { support::spend(1); }, {.placement = weir::cpu(1)});
  const Trace trace = simulate(weir::compile(job));
  weir::WhatIf change{.processes = 2, .bandwidth = 1000 / tick};
  CHECK_THROWS_WITH_AS(trace.whatif(change), Contains("the items of \"text\" cross"), weir::Error);
  change.item_bytes["text"] = 4000;
  CHECK(trace.whatif(change).seconds / tick == Approx(10 * 4 + 1));
}

TEST_CASE("links that cannot be are refused") {
  const Trace trace = two_stages(2, 2);
  const std::vector<std::pair<weir::WhatIf, const char*>> cases{
      {{.processes = 2}, "needs the bandwidth"},
      {{.bandwidth = 1e9}, "say how many processes"},
      {{.latency = 1}, "say how many processes"},
      {{.processes = -1}, "from 1 to 4096"},
      {{.processes = 2, .bandwidth = NAN}, "at least 1 byte"},
      {{.processes = 2, .bandwidth = 1, .latency = -1}, "latency must be"},
      {{.processes = 2, .bandwidth = 1, .item_bytes = {{"s9", 1}}}, "no register \"s9\""}};
  for (const auto& refused : cases)
    CHECK_THROWS_WITH_AS(trace.whatif(refused.first), Contains(refused.second), weir::Error);
}

TEST_CASE("the command tells bits from bytes and guesses no unit") {
  const support::TempFolder folder;
  const std::string path = folder.path() / "lone.trace";
  two_stages(20, 1).save(path);
  const auto run = [&](const std::string& bandwidth, const std::string& latency,
                       const std::string& size = "3kB") {
    return support::run_program({"weir", "trace", "whatif", path, "--processes", "2", "--bandwidth",
                                 bandwidth, "--latency", latency, "--item-size", "s0=" + size});
  };
  for (const auto& [bandwidth, latency] : {std::pair("8Mb/s", "2ms"),
                                           {"1MB/s", "2000us"},
                                           {"0.008Gbit/s", "0.002s"},
                                           {"8000 kbps", "2000µs"},
                                           {"976.5625KiB/s", "2e6ns"}})
    CHECK(run(bandwidth, latency).out.starts_with("Predicted: 178 ms instead of 40 ms"));
  for (const char* bandwidth : {"10", "10G", "10Gb", "10gb/s", "10mB/s", "0B/s", "-1B/s", "infB/s", "Gb/s"})
    CHECK(support::occurrences(run(bandwidth, "0s").err, "in bits, or") == 1);
  for (const char* latency : {"50", "50m", "-1ms", "nans"}) CHECK(run("1GB/s", latency).status == 2);
  CHECK(run("1GB/s", "1ms", "3kb").status == 2);
}
