// The proof skips what repeats. Here it meets a game that skips nothing.
#include <array>
#include <numeric>

#include <weir/graph/plan/intervals.hpp>
#include <weir/graph/plan/lowering.hpp>
#include <weir/graph/plan/token_game.hpp>

#include "support/tensors.hpp"

namespace proto = weir::detail::proto;

namespace {

void flatten(const proto::Loop& loop, std::vector<int>& firings) {
  for (std::int64_t round = 0; round < loop.times(); ++round) {
    if (loop.body().empty()) firings.push_back(loop.task());
    for (const proto::Loop& inner : loop.body()) flatten(inner, firings);
  }
}

bool can_fire(const proto::Plan& plan, const std::vector<weir::detail::Wiring>& wiring,
              const std::vector<std::int64_t>& fired, int task) {
  for (int reg = 0; reg < plan.registers_size(); ++reg) {
    if (!wiring[reg].producer) continue;
    const auto [producer, gathered, one_given] = *wiring[reg].producer;
    const std::int64_t given = plan.registers(reg).initial_tokens() + fired[producer] / gathered;
    for (const auto [consumer, held, one_taken] : wiring[reg].consumers) {
      if (task == consumer && fired[consumer] / held >= given) return false;
      if (task == producer && given - fired[consumer] / held >= plan.registers(reg).depth()) return false;
    }
  }
  return true;
}

bool ends_when_played_plainly(const proto::Plan& plan) {
  const std::vector<weir::detail::Wiring> wiring = weir::detail::wiring_of(plan);
  std::vector<std::vector<int>> orders;
  for (const proto::Stream& stream : plan.streams()) {
    flatten(stream.order(), orders.emplace_back());
    std::ranges::reverse(orders.back());
  }
  std::vector<std::int64_t> fired(plan.tasks_size());
  for (bool moved = true; std::exchange(moved, false);) {
    for (std::vector<int>& order : orders) {
      for (; !order.empty() && can_fire(plan, wiring, fired, order.back()); order.pop_back(), moved = true)
        ++fired[order.back()];
    }
  }
  return std::ranges::all_of(orders, &std::vector<int>::empty);
}

// Branches that spread and gather again at random rates, on random devices.
weir::Job multi_rate_job(std::mt19937_64& random) {
  weir::Job job("rates");
  const auto count = [&] { return std::array<std::int64_t, 5>{2, 3, 4, 12, 20}[random() % 5]; };
  const auto at_rate = [](const weir::Value& x, std::int64_t rate) {
    const std::int64_t common = std::lcm(x.rate(), rate);
    return weir::acc(weir::repeat(x, common / x.rate()), common / rate);
  };
  std::vector<weir::Value> values{job.input("x", {})};
  for (int node = 0; node < 6; ++node) {
    job.on(weir::cpu(static_cast<int>(random() % 3)));
    const std::int64_t rate = random() % 2 == 0 ? count() : count() * count();
    values.push_back(at_rate(values.back(), rate) + at_rate(values[random() % values.size()], rate));
  }
  job.output("y", at_rate(values.back(), 1));
  return job;
}

}  // namespace

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("property: the proof agrees with plain play on shallow and deep registers") {
  int accepted = 0;
  int refused = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(60); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    const proto::Plan sized =
        weir::detail::proto_of(weir::compile(multi_rate_job(random), {.buffers = weir::Buffers::smallest}));
    REQUIRE(ends_when_played_plainly(sized));
    for (int trial = 0; trial < 6; ++trial) {
      proto::Plan plan = sized;
      for (proto::Register& reg : *plan.mutable_registers()) {
        if (random() % 6 == 0) reg.set_depth(std::max<std::int64_t>(1, reg.depth() - 1));
        if (random() % 6 == 0) reg.set_depth(static_cast<std::int64_t>(1 + random() % 40));
      }
      const bool ends = weir::detail::TokenGame(weir::detail::net_of_tasks(plan)).play().empty();
      REQUIRE(ends == ends_when_played_plainly(plan));
      ++(ends ? accepted : refused);
    }
  }
  CHECK(accepted > 30);
  CHECK(refused > 30);
}

TEST_CASE("property: buffers that are in use together never overlap") {
  for (std::uint64_t seed = 0; seed < support::seeds(100); ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](std::uint64_t limit) { return static_cast<std::int64_t>(random() % limit); };
    std::vector<weir::detail::Lease> leases(40);
    std::int64_t sum = 0;
    for (weir::detail::Lease& lease : leases) {
      lease = {.bytes = 1 + below(100), .first = below(30)};
      lease.last = lease.first + below(8);
      sum += lease.bytes;
    }
    const std::int64_t total = assign_offsets(leases);
    int faults = 0;
    for (const auto& a : leases) {
      faults += a.offset < 0 || a.offset + a.bytes > total ? 1 : 0;
      for (const auto& b : leases) {
        const bool together = &a != &b && a.first <= b.last && b.first <= a.last;
        faults += together && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes ? 1 : 0;
      }
    }
    REQUIRE(faults == 0);
    REQUIRE(total < sum * 2 / 3);
  }
}

TEST_SUITE_END();
