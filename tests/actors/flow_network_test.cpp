// The real firing rule of flows, without CAF or threads, on random graphs and in seeded orders of delivery.
#include <set>

#include <weir/actors/flow_network.hpp>
#include <weir/graph/plan/callables.hpp>
#include <weir/graph/plan/message.hpp>

#include "support/random_flows.hpp"
#include "support/tensors.hpp"

using support::RandomFlows;
using weir::detail::Network;

namespace proto = weir::detail::proto;

namespace {

enum class End : std::uint8_t { finished, stuck, still_running };

class Simulation final : public Network::Listener {
 public:
  explicit Simulation(const weir::Plan& plan)
      : network_(plan, *this, stopping_, nullptr), finished_(network_.size()) {}

  // Only tasks that have been woken are looked at, so a lost wake-up shows as being stuck.
  End run(std::uint64_t seed, std::int64_t most_turns) {
    std::mt19937_64 random(seed);
    network_.start();
    for (; !woken_.empty() && most_turns > 0; --most_turns) {
      const auto task = std::next(woken_.begin(), static_cast<std::ptrdiff_t>(random() % woken_.size()));
      const Network::Outcome outcome = network_.advance(*task);
      finished_[*task] = outcome == Network::Outcome::finished ? 1 : 0;
      if (outcome != Network::Outcome::fired) woken_.erase(task);
    }
    if (!woken_.empty()) return End::still_running;
    return std::ranges::count(finished_, 0) == 0 ? End::finished : End::stuck;
  }

  void wake(std::size_t task) override {
    if (finished_[task] == 0) woken_.insert(task);
  }

 private:
  std::atomic<bool> stopping_ = false;
  weir::detail::FlowNetwork network_;
  std::vector<int> finished_;
  std::set<std::size_t> woken_;
};

// The plan with other depths, and without any proof of them.
weir::Plan forced(const weir::Plan& plan, const std::function<std::int64_t(const proto::Stage&)>& depth_of) {
  auto message = std::make_shared<proto::Plan>(weir::detail::proto_of(plan));
  for (proto::Stage& stage : *message->mutable_stages()) stage.set_depth(depth_of(stage));
  return weir::detail::make_plan(message,
                                 std::make_shared<weir::detail::Callables>(weir::detail::callables_of(plan)));
}

std::optional<weir::Plan> compiled(const RandomFlows& graph, weir::Buffers buffers) {
  try {
    return weir::compile(graph.job, {.buffers = buffers});
  } catch (const weir::CompileError& error) {
    REQUIRE(support::occurrences(error.what(), "is pinned at") > 0);
    return std::nullopt;
  }
}

// Whether the plan can run with some way of spending at most `bytes_left` on the stages from `stage` on.
bool cheaper_depths_work(const weir::Plan& plan, std::vector<std::int64_t>& depths, int stage,
                         std::int64_t bytes_left) {
  const proto::Plan& message = weir::detail::proto_of(plan);
  if (stage == message.stages_size()) {
    std::size_t next = 0;
    return Simulation(forced(plan, [&](const proto::Stage&) { return depths[next++]; })).run(0, 3000) !=
           End::stuck;
  }
  const std::int64_t slot = message.stages(stage).slot_bytes();
  const std::int64_t floor = depths[stage];
  bool works = false;
  for (std::int64_t extra = 0; !works && extra * slot <= bytes_left && (extra == 0 || slot > 0); ++extra) {
    depths[stage] = floor + extra;
    works = cheaper_depths_work(plan, depths, stage + 1, bytes_left - extra * slot);
  }
  depths[stage] = floor;
  return works;
}

}  // namespace

TEST_CASE("property: every accepted graph ends with the same items in every order") {
  int accepted = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(2000); ++seed) {
    CAPTURE(seed);
    RandomFlows graph(seed, {.pins = seed % 2 == 0});
    const std::optional<weir::Plan> plan =
        compiled(graph, seed % 3 == 0 ? weir::Buffers::fastest : weir::Buffers::smallest);
    for (std::uint64_t order = 0; plan && order < 2; ++order) {
      for (RandomFlows::Items& items : graph.seen) items.clear();
      REQUIRE(Simulation(*plan).run(order, 100'000'000) == End::finished);
      REQUIRE(graph.seen == graph.expected);
    }
    accepted += plan ? 1 : 0;
  }
  CHECK(accepted > 1200);
}

TEST_CASE("property: every graph that is refused for its depths does deadlock") {
  int refused = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(1500); ++seed) {
    CAPTURE(seed);
    if (compiled(RandomFlows(seed, {.pins = true}), weir::Buffers::fastest)) continue;
    ++refused;
    // The pinned depths, with all the others deeper than the compiler would make them.
    const RandomFlows graph(seed, {.is_endless = true});
    const weir::Plan plan = forced(weir::compile(graph.job), [&](const proto::Stage& stage) {
      return graph.pins.contains(stage.name()) ? graph.pins.at(stage.name()) : 2 * stage.depth();
    });
    REQUIRE(Simulation(plan).run(seed, 10'000'000) == End::stuck);
  }
  CHECK(refused > 100);
}

TEST_CASE("property: no depths that take less memory than the smallest can run") {
  int searched = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(300); ++seed) {
    CAPTURE(seed);
    const RandomFlows graph(seed, {.size = 3, .is_endless = true});
    const weir::Plan plan = weir::compile(graph.job, {.buffers = weir::Buffers::smallest});
    REQUIRE(weir::detail::proto_of(plan).notes().empty());
    std::vector<std::int64_t> floors;
    auto spare = static_cast<std::int64_t>(plan.memory_bytes());
    for (const proto::Stage& stage : weir::detail::proto_of(plan).stages()) {
      floors.push_back(std::max(stage.initial_tokens(), stage.give().tokens()));
      spare -= floors.back() * stage.slot_bytes();
    }
    if (spare == 0 || spare > 100) continue;  // Nothing to search, or too much.
    ++searched;
    REQUIRE_FALSE(cheaper_depths_work(plan, floors, 0, spare - 1));
    REQUIRE(cheaper_depths_work(plan, floors, 0, spare));
  }
  CHECK(searched > 50);
}

TEST_CASE("property: random graphs give their items on real threads too") {
  for (std::uint64_t seed = 0; seed < support::seeds(300); ++seed) {
    CAPTURE(seed);
    const RandomFlows graph(seed, {});
    weir::Session(weir::compile(graph.job, {.buffers = seed % 2 == 0 ? weir::Buffers::fastest
                                                                     : weir::Buffers::smallest}))
        .run_to_end();
    REQUIRE(graph.seen == graph.expected);
  }
}
