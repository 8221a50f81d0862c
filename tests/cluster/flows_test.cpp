// Flows whose stages are in several processes. Threads stand in for those, and process n has cpu:n.

#include "support/flows.hpp"

#include <doctest/doctest.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include <weir/weir.hpp>

#include "support/process.hpp"
#include "support/random_flows.hpp"
#include "support/ranks.hpp"
#include "support/tensors.hpp"

namespace {

using namespace std::chrono_literals;
using support::count_to;
using support::one_to;

struct Point {
  float x = 0;
  std::int64_t y = 0;

  bool operator==(const Point&) const = default;
};

struct Owned {
  std::unique_ptr<int> number;
};

enum class Flaw : std::uint8_t { throws_in_write, throws_in_read, reads_less, reads_more };

struct Flawed {
  Flaw flaw{};
};

}  // namespace

template <>
struct weir::Serializer<Owned> {
  static void write(ByteWriter& out, const Owned& owned) { out.write(*owned.number); }
  static Owned read(ByteReader& in) { return {std::make_unique<int>(in.read<int>())}; }
};

template <>
struct weir::Serializer<Flawed> {
  static void write(ByteWriter& out, const Flawed& item) {
    if (item.flaw == Flaw::throws_in_write) throw std::runtime_error("no ink");
    out.write(item.flaw, 'x');
  }
  static Flawed read(ByteReader& in) {
    const auto flaw = in.read<Flaw>();
    if (flaw == Flaw::throws_in_read) throw std::runtime_error("no glasses");
    if (flaw == Flaw::reads_more) in.read<double>();
    return {flaw};
  }
};

namespace {

weir::StageOptions in_rank(int rank, int depth = 0) { return {.depth = depth, .placement = weir::cpu(rank)}; }

weir::Session session_of(const weir::Job& job, weir::ClusterOptions cluster,
                         const weir::CompileOptions& options = {}) {
  cluster.devices_per_process = 1;
  return weir::Session(weir::compile(job, options), {.cluster = cluster});
}

// Runs a job that `build` makes in each rank, and gives what each failed with.
std::vector<std::string> failures_of(int ranks, const std::function<void(weir::Job&)>& build) {
  std::vector<std::string> failures(ranks);
  support::on_ranks(ranks, [&](const weir::ClusterOptions& cluster) {
    weir::Job job("across");
    build(job);
    try {
      session_of(job, cluster).run_to_end();
    } catch (const weir::RunError& error) {
      failures[cluster.rank] = error.what();
    }
  });
  return failures;
}

void run_across(int ranks, const std::function<void(weir::Job&)>& build) {
  for (const std::string& failure : failures_of(ranks, build)) REQUIRE(failure == "");
}

template <class T>
weir::Flow<T> flow_of(weir::Job& job, const std::vector<T>& items, const weir::StageOptions& options = {}) {
  const auto next = [&items, at = std::size_t{0}]() mutable {
    return at < items.size() ? std::optional<T>(items[at++]) : std::nullopt;
  };
  return job.source("give", next, options);
}

// What arrives in rank 1 of the items that rank 0 gives.
template <class T>
std::vector<T> after_crossing(const std::vector<T>& items) {
  std::vector<T> arrived;
  run_across(2, [&](weir::Job& job) {
    weir::sink("keep", flow_of(job, items), [&](T item) { arrived.push_back(std::move(item)); }, in_rank(1));
  });
  return arrived;
}

std::string refusal_of(const weir::Job& job, int rank) {
  try {
    // No other process is there, so a session that went on to join would time out.
    session_of(job, {.processes = 3, .rank = rank, .port = support::free_port(), .start_timeout = 1s});
  } catch (const weir::CompileError& error) {
    return error.what();
  }
  return "";
}

// What each sink saw, in whichever rank it ran.
std::deque<support::RandomFlows::Items> seen_across(std::uint64_t seed,
                                                    support::RandomFlows::Options options) {
  const int ranks = options.devices = 2 + static_cast<int>(seed % 3);
  const weir::Buffers buffers = seed % 2 == 0 ? weir::Buffers::smallest : weir::Buffers::fastest;
  std::vector<std::deque<support::RandomFlows::Items>> seen(ranks);
  support::on_ranks(ranks, [&](const weir::ClusterOptions& cluster) {
    support::RandomFlows flows(seed, options);
    session_of(flows.job, cluster, {.buffers = buffers}).run_to_end();
    seen[cluster.rank] = flows.seen;
  });
  for (int rank = 1; rank < ranks; ++rank) {
    for (std::size_t sink = 0; sink < seen[0].size(); ++sink)
      seen[0][sink].insert(seen[0][sink].end(), seen[rank][sink].begin(), seen[rank][sink].end());
  }
  return seen[0];
}

}  // namespace

TEST_CASE("plain items cross in order") {
  CHECK(after_crossing(one_to(20'000)) == one_to(20'000));
  const std::vector<Point> points{{1.5F, -2}, {0, 1LL << 40}};
  CHECK(after_crossing(points) == points);
  CHECK(after_crossing(std::vector<int>()).empty());
}

TEST_CASE("strings and containers cross at any size") {
  using Mixed = std::tuple<std::string, std::vector<int>, std::map<std::string, std::optional<Point>>>;
  const std::vector<Mixed> items{{"", {}, {}},
                                 {std::string(3'000'000, 'a'), one_to(100'000), {}},
                                 {"b", {1}, {{"some", Point{1, 2}}, {"none", std::nullopt}}}};
  CHECK((after_crossing(items) == items));
}

TEST_CASE("small and large tensors cross together") {
  std::vector<weir::Tensors> items;
  items.reserve(6);
  for (int n = 0; n < 6; ++n) {
    items.push_back({{"large", support::counting({n, 20'000}, n)},
                     {"other", support::counting({9'000 + n}, -n, weir::DType::i64)},
                     {"small", support::counting({n}, 1, weir::DType::u8)}});
  }
  const std::vector<weir::Tensors> arrived = after_crossing(items);
  REQUIRE(arrived.size() == items.size());
  for (std::size_t n = 0; n < items.size(); ++n) CHECK(support::distance(arrived[n], items[n]) == 0);
}

TEST_CASE("samples cross with all their fields") {
  const weir::data::Sample sent{.features = {{"text", std::vector<std::string>{"a", "b"}}},
                                .tensors = {{"x", weir::Tensor({2}, {1, 2})}},
                                .origin = "file:3",
                                .damage = "torn",
                                .seed = 4,
                                .reader = "read",
                                .position = {5, 6}};
  const weir::data::Sample got = after_crossing(std::vector{sent}).at(0);
  CHECK(got.features == sent.features);
  CHECK(support::distance(got.tensors, sent.tensors) == 0);
  CHECK(std::tie(got.origin, got.damage, got.seed, got.reader, got.position) ==
        std::tie(sent.origin, sent.damage, sent.seed, sent.reader, sent.position));
}

TEST_CASE("rank 0 feeds an inlet and every rank pulls every item even if it cannot be copied") {
  support::on_ranks(3, [](const weir::ClusterOptions& cluster) {
    weir::Job job("doors");
    const weir::Inlet<int> in = job.inlet<int>("in");
    const auto own = [](int n) { return Owned{std::make_unique<int>(n)}; };
    const weir::Outlet<Owned> out = weir::outlet("out", weir::map("own", in, own, in_rank(1, 2)));
    weir::Session session = session_of(job, cluster);
    for (int n = 1; n <= 50; ++n) {
      CHECK(session.push(in, cluster.rank == 0 ? n : -1));
      CHECK(*session.pull(out).value().number == n);
    }
    session.close(in);
    session.run_to_end();
    CHECK_FALSE(session.pull(out).has_value());
  });
}

TEST_CASE("a push in any rank says when nothing reads the inlet any more") {
  std::vector<int> sums;
  support::on_ranks(3, [&](const weir::ClusterOptions& cluster) {
    weir::Job job("enough");
    const weir::Inlet<int> in = job.inlet<int>("in");
    weir::sink(
        "add", weir::zip(in, count_to(job, 3)), [&](int a, int b) { sums.push_back(a + b); }, in_rank(1));
    weir::Session session = session_of(job, cluster);
    while (session.push(in, 10)) std::this_thread::sleep_for(1ms);
    session.run_to_end();
  });
  CHECK(sums == std::vector{11, 12, 13});
}

TEST_CASE("a flow feeds steps in another rank and takes their results to a third") {
  std::vector<float> doubled;
  run_across(3, [&](weir::Job& job) {
    const auto feed = [](int n) { return weir::Tensors{{"x", weir::Tensor({1}, {static_cast<float>(n)})}}; };
    const weir::Flow<weir::Tensors> feeds = weir::map("feed", count_to(job, 5), feed, in_rank(1));
    job.on(weir::cpu(1));
    const weir::Value x = job.input("x", {1});
    job.output("y", x + x);
    const auto keep = [&](const weir::Tensors& results) { doubled.push_back(results.at("y").item<float>()); };
    weir::sink("keep", job.steps(feeds), keep, in_rank(2));
  });
  CHECK(doubled == std::vector<float>{2, 4, 6, 8, 10});
}

TEST_CASE("a type that cannot cross is refused before the session joins") {
  weir::Job job("pointers");
  const auto share = [](int n) { return std::make_shared<int>(n); };
  const std::string line = "flows_test.cpp:" + std::to_string(__LINE__ + 1);
  const auto shared = weir::map("share", count_to(job, 3), share, in_rank(1));

  SUBCASE("for a stage") {
    weir::sink("use", shared, [](const std::shared_ptr<int>&) {}, in_rank(2));
    for (const int rank : {0, 2}) {
      const std::string refusal = refusal_of(job, rank);
      CAPTURE(refusal);
      CHECK(refusal.starts_with(line + R"(: the items of "share" must go from rank 1 to "use")"));
      for (const char* part : {"in rank 2", "std::shared_ptr<int>", "weir::Serializer", "place both stages"})
        CHECK(support::occurrences(refusal, part) == 1);
    }
  }
  SUBCASE("for an outlet") {
    weir::outlet("out", shared);
    CHECK(support::occurrences(refusal_of(job, 1), "every process gets an outlet's items") == 1);
  }
}

TEST_CASE("a type that cannot cross may flow within a process") {
  int sum = 0;
  run_across(2, [&](weir::Job& job) {
    const auto owned =
        weir::map("own", count_to(job, 4), [](int n) { return std::make_unique<int>(n); }, in_rank(1));
    weir::sink("add", owned, [&](std::unique_ptr<int> n) { sum += *n; }, in_rank(1));
  });
  CHECK(sum == 10);
}

TEST_CASE("random flows on random ranks give what they give on whole vectors") {
  for (std::uint64_t seed = 0; seed < support::seeds(24); ++seed) {
    CAPTURE(seed);
    REQUIRE(seen_across(seed, {}) == support::RandomFlows(seed, {}).expected);
  }
}

TEST_CASE("endless random flows on random ranks stop with their readers as in one process") {
  for (std::uint64_t seed = 100; seed < 100 + support::seeds(12); ++seed) {
    CAPTURE(seed);
    const support::RandomFlows::Options options{.is_endless = true, .most_kept = 20};
    support::RandomFlows alone(seed, options);
    weir::Session(weir::compile(alone.job)).run_to_end();
    REQUIRE(alone.seen.front().size() == 20);
    REQUIRE(seen_across(seed, options) == alone.seen);
  }
}

TEST_CASE("an endless loop through three ranks stops when its last reader does") {
  std::vector<int> seen;
  run_across(3, [&](weir::Job& job) {
    const weir::Feedback<int> last = job.feedback("last", std::vector{0}, in_rank(1));
    const weir::Flow<int> next = weir::map("next", last.flow(), [](int n) { return n + 1; }, in_rank(2));
    last.close(next);
    weir::sink("keep", weir::zip(next, count_to(job, 30)), [&](int n, int) { seen.push_back(n); });
  });
  CHECK(seen == one_to(30));
}

TEST_CASE("a reader that leaves does not hold up one in another rank") {
  std::vector<int> few;
  std::vector<int> all;
  run_across(3, [&](weir::Job& job) {
    const weir::Flow<int> numbers = count_to(job, 100, {.depth = 2});
    weir::sink(
        "few", weir::zip(numbers, count_to(job, 3)), [&](int n, int) { few.push_back(n); }, in_rank(1));
    weir::sink("all", numbers, [&](int n) { all.push_back(n); }, in_rank(2));
  });
  CHECK(few == one_to(3));
  CHECK(all == one_to(100));
}

TEST_CASE("an exception in a stage reaches every rank with its text") {
  const std::vector<std::string> failures = failures_of(3, [](weir::Job& job) {
    const auto check = [](int n) { return n < 40 ? n : throw std::runtime_error("forty is too many"); };
    weir::sink(
        "drop", weir::map("check", count_to(job, 1'000'000), check, in_rank(1)), [](int) {}, in_rank(2));
  });
  for (const std::string& failure : failures) {
    CAPTURE(failure);
    CHECK(failure.ends_with(R"(the stage "check" of the job "across" failed: forty is too many)"));
  }
}

TEST_CASE("a serializer that fails stops every rank and names the stage") {
  const std::map<Flaw, std::string> causes{{Flaw::throws_in_write, "serialized: no ink"},
                                           {Flaw::throws_in_read, "deserialized: no glasses"},
                                           {Flaw::reads_less, "reads less than it writes"},
                                           {Flaw::reads_more, "8 bytes were to be read, but only 1"}};
  for (const auto& [flaw, cause] : causes) {
    const std::vector<Flawed> items{{flaw}};
    const auto build = [&](weir::Job& job) {
      weir::sink("drop", flow_of(job, items), [](Flawed) {}, in_rank(1));
    };
    for (const std::string& failure : failures_of(2, build)) {
      CAPTURE(failure);
      CHECK(support::occurrences(failure, R"(an item of the stage "give")") == 1);
      CHECK(support::occurrences(failure, cause) == 1);
    }
  }
}

TEST_CASE("sessions end while large items are still crossing") {
  support::on_ranks(2, [](const weir::ClusterOptions& cluster) {
    weir::Job job("endless");
    const auto make = [] { return std::optional(weir::Tensor({512, 512})); };
    const weir::Outlet<weir::Tensor> out = weir::outlet("out", job.source("make", make, in_rank(1)));
    weir::Session session = session_of(job, cluster);
    for (int n = 0; n < 3; ++n) CHECK(session.pull(out).value().shape() == weir::Shape{512, 512});
  });
}

TEST_CASE("a producer gets ahead of a slow reader in another rank by exactly its depth") {
  constexpr int depth = 5;
  constexpr int count = 40;
  std::atomic<int> made = 0;
  std::vector<int> leads;
  const auto make = [&] { return made < count ? std::optional(made++) : std::nullopt; };
  const auto dawdle = [&](int n) {
    if (n + depth > count) return;
    while (made < n + depth) std::this_thread::sleep_for(100us);
    std::this_thread::sleep_for(2ms);
    leads.push_back(made - n);
  };
  run_across(2, [&](weir::Job& job) {
    weir::sink("dawdle", job.source("make", make, {.depth = depth}), dawdle, in_rank(1));
  });
  CHECK(leads == std::vector(count - depth + 1, depth));
}

TEST_CASE("a slow reader in another process leaves the memory of both flat") {
#ifdef WEIR_THREAD_SANITIZER
  constexpr int with_shadow = 5;  // It keeps four bytes for each one that is touched.
#else
  constexpr int with_shadow = 1;
#endif
  const std::string port = std::to_string(support::free_port());
  const auto run = [&](const char* rank) {
    // The address sanitizer would hold on to freed memory.
    return support::run_program(
        {"/usr/bin/env", "ASAN_OPTIONS=quarantine_size_mb=1", WEIR_FLOOD, rank, port});
  };
  std::future<support::Outcome> reader = std::async(std::launch::async, run, "1");
  for (const support::Outcome& outcome : {run("0"), reader.get()}) {
    CAPTURE(outcome.err);
    REQUIRE(outcome.status == 0);
    int passed_mib = 0;
    int growth_mib = 0;
    std::istringstream(outcome.out) >> passed_mib >> growth_mib;
    CHECK(passed_mib == 400);
    CHECK(growth_mib < 32 * with_shadow);
  }
}
