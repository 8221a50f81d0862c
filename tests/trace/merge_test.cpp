// Merging, on pieces that are written by hand, with clocks that are off.
#include <algorithm>
#include <cmath>
#include <map>

#include <weir/actors/trace/pieces.hpp>
#include <weir/actors/trace/writer.hpp>

#include "support/process.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Approx;
using doctest::Contains;
using support::actor;
using support::tick;
using support::waited;
using weir::FormatError;
using weir::Trace;
using weir::TraceSummary;
using weir::WaitCause;

namespace trace = weir::detail::trace;

namespace {

// Rank 0 makes regions of 1000 bytes and sends them to rank 1, which has room for one. In each round of 10
// ticks, the send takes 2, the flight 3, the use 2, and the word that there is room again 3.
enum Part : std::uint8_t { make, send, receive, use };

trace::Header relay_network() {
  trace::Header header;
  header.set_cores(1);
  header.add_jobs()->set_name("relay");
  const auto add_register = [&](const char* name, trace::Register::Kind kind, int process) {
    trace::Register& reg = *header.add_registers();
    reg.set_name(name);
    reg.set_kind(kind);
    reg.set_depth(1);
    reg.set_slot_bytes(1000);
    reg.set_process(process);
    if (process > 0) reg.set_original(0);
  };
  add_register("made", trace::Register::TENSORS, 0);
  add_register("wire", trace::Register::WIRE, 1);
  add_register("mirror", trace::Register::TENSORS, 1);
  const auto add_node = [&](const char* name, trace::Node::Kind kind, const char* thread, int process,
                            const std::vector<int>& inputs, const std::vector<int>& outputs) {
    trace::Node& node = *header.add_nodes();
    node.set_name(name);
    node.set_kind(kind);
    node.set_host(header.hosts_size());
    node.set_replicas(1);
    node.set_firings_per_step(1);
    trace::Host& host = *header.add_hosts();
    host.set_name(thread);
    host.set_kind(kind == trace::Node::TASK ? trace::Host::DEVICE : trace::Host::LINK);
    host.set_threads(1);
    host.set_process(process);
    const auto connect = [](trace::Port& port, int reg) {
      port.set_reg(reg);
      port.set_tokens(1);
      port.set_phases(1);
    };
    for (const int reg : inputs) connect(*node.add_inputs(), reg);
    for (const int reg : outputs) connect(*node.add_outputs(), reg);
    header.add_starts();
  };
  add_node("make", trace::Node::TASK, "cpu:0", 0, {}, {0});
  add_node("send", trace::Node::SEND, "link 0 to 1", 0, {0}, {1, 2});
  add_node("receive", trace::Node::RECEIVE, "link 0 to 1 in flight", 1, {1}, {2});
  add_node("use", trace::Node::TASK, "cpu:1", 1, {2}, {});
  return header;
}

struct Firing {
  Part part = make;
  std::uint64_t round = 0;
  double begin = 0;
  double ticks = 0;
};

struct Relay {
  explicit Relay(int rounds) {
    for (std::uint64_t round = 0; std::cmp_less(round, rounds); ++round) {
      const double start = 10 * static_cast<double>(round);
      firings.insert(firings.end(), {{make, round, std::max(start - 7, 0.0), 1},
                                     {send, round, start + 1, 2},
                                     {receive, round, start + 6, 0},
                                     {use, round, start + 6, 2}});
    }
  }

  static trace::Nanoseconds nanoseconds(double ticks) { return std::llround(1e9 * tick * ticks); }

  // Rank 0's session began 100 ticks before the first firing, and rank 1's 40.
  std::filesystem::path write(int rank) {
    const double age = rank == 0 ? 100 : 40;
    const auto own_time = [&](double time) { return nanoseconds(age + time * (rank == 0 ? 1 : pace)); };
    std::ranges::sort(firings, {}, [](const Firing& firing) { return firing.begin + firing.ticks; });
    trace::Header header = relay_network();
    for (const int process : {0, 1}) header.add_processes()->set_is_absent(process != rank);
    header.mutable_piece()->set_rank(rank);
    header.mutable_piece()->set_session(session);
    header.mutable_piece()->set_origin(nanoseconds(5000 - age + (rank == 0 ? 0 : clock_error)));
    header.mutable_piece()->set_has_own_clock(rank > 0 && has_two_clocks);
    const double from = rank == 0 ? 0 : traced_from;
    for (const Firing& firing : firings) {
      if (firing.begin >= from) continue;
      header.mutable_starts(firing.part)->set_takes(firing.round + 1);
      header.mutable_starts(firing.part)->set_gives(firing.round + 1);
    }

    const std::filesystem::path path = trace::path_for_rank(folder.path() / "run.trace", rank);
    trace::TraceWriter writer(trace::OutputFile(path), header, own_time(from));
    double last = from;
    for (const Firing& firing : firings) {
      if ((firing.part >= receive) != (rank == 1) || firing.begin < from ||
          (rank == 1 && firing.begin > killed_at))
        continue;
      const trace::Nanoseconds duration = own_time(firing.begin + firing.ticks) - own_time(firing.begin);
      std::string laps;
      trace::append_lap(laps, {duration, true, true});
      writer.add({.actor = firing.part,
                  .thread = firing.part % 2U,
                  .begin = own_time(firing.begin),
                  .duration = duration,
                  .firings = 1,
                  .takes_before = firing.round,
                  .gives_before = firing.round,
                  .takes = 1,
                  .gives = 1,
                  .laps = laps});
      last = firing.begin + firing.ticks;
    }
    writer.flush(own_time(last), {}, 0, /*is_last=*/rank == 0 || std::isinf(killed_at));
    return path;
  }

  std::filesystem::path write_both() {
    write(1);
    return write(0);
  }

  std::vector<Firing> firings;
  std::string session = "one";
  bool has_two_clocks = true;
  // These are rank 1's.
  double clock_error = 0;
  double pace = 1;
  double traced_from = 0;
  double killed_at = INFINITY;
  support::TempFolder folder;
};

double link_ticks(const TraceSummary& summary, const std::string& name) {
  const auto found = std::ranges::find(summary.critical_path.links, name, &TraceSummary::Share::name);
  return found == summary.critical_path.links.end() ? 0 : found->seconds / tick;
}

}  // namespace

TEST_CASE("the critical path of merged pieces crosses both ways and names the links") {
  Relay relay(5);
  const TraceSummary summary = Trace::load(relay.write_both()).summary();
  CHECK(summary.defect == "");
  CHECK(summary.wall_seconds / tick == Approx(48));
  CHECK(support::unexplained(summary) < 1e-9);
  CHECK(link_ticks(summary, "link 0 to 1") == Approx(5 * (2 + 3)));
  CHECK(link_ticks(summary, "link 1 to 0") == Approx(4 * 3));
  CHECK(actor(summary, "receive").transfer_seconds / tick == Approx(5 * 3));
  CHECK(waited(actor(summary, "use"), WaitCause::link, "link 0 to 1") / tick == Approx(5 * (2 + 3)));
  CHECK(waited(actor(summary, "use"), WaitCause::input, "mirror") / tick == Approx(1 + 4 * 3));
  CHECK(waited(actor(summary, "send"), WaitCause::room, "mirror") / tick == Approx(4 * 4));
  CHECK(waited(actor(summary, "send"), WaitCause::link, "link 1 to 0") / tick == Approx(4 * 3));

  CHECK(summary.limit == TraceSummary::Limit::link);
  CHECK(summary.verdict.find("77% of the critical path") != std::string::npos);
  const auto faster = std::ranges::find_if(
      summary.advice, [](const TraceSummary::Advice& advice) { return advice.change.latency.has_value(); });
  REQUIRE(faster != summary.advice.end());
  CHECK(faster->prediction.seconds / tick == Approx(48 - 37.0 / 2));
}

TEST_CASE("a merged trace predicts other links") {
  Relay relay(5);
  const Trace merged = Trace::load(relay.write_both());
  // A round is the send, the latency, the use and the latency again, which the last does not need.
  const auto expected = [](double sending, double latency) {
    return 1 + 5 * (sending + 2 * latency + 2) - latency;
  };
  CHECK(merged.whatif({.bandwidth = 1000 / tick, .latency = tick / 2}).seconds / tick ==
        Approx(expected(1, 0.5)));
  CHECK(merged.whatif({.bandwidth = 250 / tick}).seconds / tick == Approx(expected(4, 3)));
  CHECK(merged.whatif({.latency = 0}).seconds / tick == Approx(expected(2, 0)));
  // With room for all five, the sends and the uses overlap.
  CHECK(merged.whatif({.depths = {{"made", 5}}}).seconds / tick == Approx(1 + 5 * 2 + 3 + 2));
}

TEST_CASE("a clock that is off is corrected by as little as causality needs") {
  Relay relay(5);
  SUBCASE("behind") {
    relay.clock_error = -20;
    const TraceSummary summary = Trace::load(relay.write_both()).summary();
    CHECK(summary.wall_seconds / tick == Approx(48 - 3));
    CHECK(link_ticks(summary, "link 0 to 1") == Approx(5 * 2));
    CHECK(link_ticks(summary, "link 1 to 0") == Approx(4 * 6));
  }
  SUBCASE("ahead") {
    relay.clock_error = 20;
    const TraceSummary summary = Trace::load(relay.write_both()).summary();
    CHECK(summary.wall_seconds / tick == Approx(48 + 20));
    CHECK(link_ticks(summary, "link 0 to 1") == Approx(25 + 4 * 8));
    CHECK(link_ticks(summary, "link 1 to 0") == Approx(0));
  }
}

TEST_CASE("clocks that drift never put an effect before its cause") {
  for (const double pace : {0.9, 1.1}) {
    CAPTURE(pace);
    Relay relay(200);
    relay.pace = pace;
    const std::filesystem::path path = relay.write_both();
    std::map<std::pair<std::uint32_t, std::uint64_t>, trace::Run> runs;
    trace::read_with_siblings(path).for_each_run(
        [&](const trace::Run& run) { runs[{run.actor, run.takes_before}] = run; });
    REQUIRE(runs.size() == 800);
    for (std::uint64_t round = 0; round < 200; ++round) {
      CHECK(runs.at({send, round}).duration == Relay::nanoseconds(2));
      CHECK(runs.at({send, round}).end() <= runs.at({use, round}).begin);
      if (round > 0) CHECK(runs.at({use, round - 1}).end() <= runs.at({send, round}).begin);
    }
    CHECK(Trace::load(path).summary().wall_seconds / tick ==
          Approx(2000 * std::max(pace, 1.0)).epsilon(0.005));
  }
}

TEST_CASE("a send that ends after its region has arrived is cut short and moves no clock") {
  Relay relay(3);
  relay.has_two_clocks = false;
  relay.firings[4 * 2 + send].ticks = 6.5;
  const TraceSummary summary = Trace::load(relay.write_both()).summary();
  CHECK(summary.wall_seconds / tick == Approx(28));
  CHECK(actor(summary, "send").busy_seconds / tick == Approx(2 + 2 + 5));
  CHECK(actor(summary, "receive").busy_seconds / tick == Approx(3 + 3 + 0));
}

TEST_CASE("what a piece lacks counts as not recorded and moves no clock") {
  Relay relay(5);
  SUBCASE("a late start") {
    relay.traced_from = 20;
    const TraceSummary summary = Trace::load(relay.write_both()).summary();
    CHECK(summary.wall_seconds / tick == Approx(48));
    CHECK(waited(actor(summary, "use"), WaitCause::unrecorded) / tick == Approx(20));
    CHECK(support::unexplained(summary) < 1e-9);
  }
  SUBCASE("a killed rank") {
    relay.killed_at = 20;
    const TraceSummary summary = Trace::load(relay.write_both()).summary();
    CHECK(summary.defect.starts_with("for rank 1, the trace is cut off"));
    CHECK(summary.wall_seconds / tick == Approx(43));
    CHECK(waited(actor(summary, "use"), WaitCause::unrecorded) / tick == Approx(43 - 18));
    CHECK(support::unexplained(summary) < 1e-9);
  }
  SUBCASE("dropped firings") {
    std::erase_if(relay.firings,
                  [](const Firing& firing) { return firing.part == use && firing.round == 2; });
    const TraceSummary summary = Trace::load(relay.write_both()).summary();
    CHECK(summary.wall_seconds / tick == Approx(48));
    CHECK(waited(actor(summary, "use"), WaitCause::unrecorded) / tick == Approx(36 - 18));
  }
  SUBCASE("a missing rank") {
    const TraceSummary summary = Trace::merge({relay.write(0)}).summary();
    CHECK(summary.defect == "for rank 1, the trace is missing");
    CHECK(actor(summary, "send").firings == 5);
    CHECK(waited(actor(summary, "use"), WaitCause::unrecorded) / tick == Approx(43));
  }
}

TEST_CASE("pieces are found from any rank and refused if they do not belong together") {
  Relay relay(2);
  const std::filesystem::path first = relay.write(0);
  CHECK_THROWS_WITH_AS(Trace::load(first), Contains("needs rank 1's run.rank1.trace beside it"), FormatError);
  const std::filesystem::path second = relay.write(1);
  const std::string expected = to_json(Trace::load(first).summary());
  CHECK(to_json(Trace::load(second).summary()) == expected);
  CHECK(to_json(Trace::merge({second, first}).summary()) == expected);
  std::filesystem::rename(second, second.string() + ".gz");
  CHECK(to_json(Trace::load(first).summary()) == expected);

  CHECK_THROWS_WITH_AS(Trace::merge({first, first}), Contains("is rank 0's, and so is"), FormatError);
  CHECK_THROWS_WITH_AS(Trace::merge({first, WEIR_TEST_DATA "/mixed_v1.trace"}), Contains("is whole"),
                       FormatError);
  CHECK_THROWS_WITH_AS(Trace::merge({}), Contains("no traces"), weir::Error);
  relay.session = "another";
  relay.write(1);
  CHECK_THROWS_WITH_AS(Trace::load(first), Contains("run.rank1.trace: the trace is from another run"),
                       FormatError);
}

TEST_CASE("a gzipped piece asks for the others by the names that they were written under") {
  Relay relay(2);
  const std::filesystem::path first = relay.write(0);
  const std::filesystem::path packed = first.string() + ".gz";
  std::filesystem::rename(first, packed);
  CHECK_THROWS_WITH_AS(Trace::load(packed), Contains("needs rank 1's run.rank1.trace beside it"),
                       FormatError);
}

TEST_CASE("weir trace merge writes one file that reads as its pieces do") {
  Relay relay(5);
  relay.killed_at = 30;
  const std::string first = relay.write_both();
  const std::string merged = relay.folder.path() / "run.merged.trace";
  CHECK(support::run_program({"weir", "trace", "merge", first}).out == merged + "\n");
  CHECK(to_json(Trace::load(merged).summary()) == to_json(Trace::load(first).summary()));

  const std::string second = relay.folder.path() / "run.rank1.trace";
  const support::Outcome refused = support::run_program({"weir", "trace", "merge", first, "-o", second});
  CHECK(refused.status == 1);
  CHECK(support::occurrences(refused.err, "the trace itself") == 1);
  CHECK(support::run_program({"weir", "trace", "merge", "--alone", second, "-o", merged}).status == 0);
  CHECK(Trace::load(merged).summary().defect.find("for rank 0, the trace is missing") != std::string::npos);
}
