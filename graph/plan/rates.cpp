#include <boost/rational.hpp>

#include <numeric>
#include <set>

#include <weir/graph/plan/bridges.hpp>
#include <weir/graph/plan/lowering.hpp>

// The balance equations: how often each stage fires in one period, after which every register is as it was.
//
// A circle of waits that crosses a bridge, an edge that is on no cycle in either direction, has only that
// edge in it. So each bridge is proved by itself, and so is each domain between bridges, which keeps periods
// short. The edge into a stage that flattens has no rate, and must be a bridge.

namespace weir::detail {
namespace {

using Ratio = boost::rational<std::int64_t>;

Ratio per_firing(const proto::Stage::Rate& rate) { return {rate.tokens(), rate.phases()}; }

// From a writer to a reader.
using Edges = std::vector<std::pair<int, int>>;

Edges edges_of(const proto::Plan& plan) {
  Edges edges;
  for (int reader = 0; reader < plan.stages_size(); ++reader) {
    for (const int writer : plan.stages(reader).inputs()) edges.emplace_back(writer, reader);
  }
  return edges;
}

void expect_rate(const proto::Stage& reader) {
  if (reader.kind() != proto::Stage::FLATTEN) return;
  fail<CompileError>(
      "{}: how many items \"{}\" gives depends on the data, so its flow cannot meet one from before it, or "
      "be part of a loop: no depth would be safe. Use map instead, and give a std::optional or a vector "
      "for each item",
      reader.where(), reader.name());
}

class Balance {
 public:
  Balance(const proto::Plan& plan, const Edges& edges)
      : plan_(plan), links_(plan.stages_size()), firings_(plan.stages_size()) {
    for (const auto& [writer, reader] : edges) {
      expect_rate(plan.stages(reader));
      const Ratio ratio = per_firing(plan.stages(writer).give()) / per_firing(plan.stages(reader).take());
      links_[writer].push_back({reader, limited(ratio, reader)});
      links_[reader].push_back({writer, 1 / ratio});
    }
    for (int stage = 0; stage < plan.stages_size(); ++stage) {
      if (firings_[stage].numerator() == 0 && !links_[stage].empty()) make_whole(solve_domain(stage));
    }
    for (const auto& [writer, reader] : edges) check(writer, reader);
  }

  // None for a stage that has only bridges.
  std::int64_t firings(int stage) const { return firings_[stage].numerator(); }

 private:
  // `stage` fires `ratio` times as often as the one that has the link.
  struct Link {
    int stage = 0;
    Ratio ratio;
  };

  // With both parts within the limit, no product of two ratios overflows.
  Ratio limited(const Ratio& ratio, int stage) const {
    if (std::max(ratio.numerator(), ratio.denominator()) <= max_rate) return ratio;
    fail<CompileError>("{}: the rates up to \"{}\" repeat only after more than the limit of 2^30 firings",
                       plan_.stages(stage).where(), plan_.stages(stage).name());
  }

  // Earlier stages first, so that a conflict is left for the stage where two flows meet.
  std::vector<int> solve_domain(int first) {
    std::vector<int> members;
    firings_[first] = 1;
    for (std::set<int> open{first}; !open.empty();) {
      const int stage = members.emplace_back(open.extract(open.begin()).value());
      for (const Link& link : links_[stage]) {
        if (firings_[link.stage].numerator() != 0) continue;
        firings_[link.stage] = limited(firings_[stage] * link.ratio, link.stage);
        open.insert(link.stage);
      }
    }
    return members;
  }

  void make_whole(const std::vector<int>& members) {
    std::int64_t scale = 1;
    for (const int index : members) {
      const proto::Stage& stage = plan_.stages(index);
      const Ratio cycles =
          limited(firings_[index] / std::max(stage.take().phases(), stage.give().phases()), index);
      scale = limited(std::lcm(scale, cycles.denominator()), index).numerator();
    }
    for (const int index : members) firings_[index] = limited(firings_[index] * scale, index);
  }

  std::int64_t items_of(int stage) const {
    return firings(stage) / plan_.stages(stage).give().phases() * plan_.stages(stage).give().tokens();
  }

  void check(int writer, int reader) const {
    const proto::Stage& stage = plan_.stages(reader);
    const std::int64_t taken = firings(reader) / stage.take().phases() * stage.take().tokens();
    if (items_of(writer) == taken) return;
    const Ratio ratio(items_of(writer), taken);
    fail<CompileError>(
        R"({}: the rates do not balance: "{}" gives {} items for every {} that "{}" takes, given its other connections, )"
        "so one register would grow without end; repeat, pack or unpack to make them equal",
        stage.where(), plan_.stages(writer).name(), ratio.numerator(), ratio.denominator(), stage.name());
  }

  const proto::Plan& plan_;
  std::vector<std::vector<Link>> links_;
  std::vector<Ratio> firings_;
};

void add_bridge(Net& net, const proto::Plan& plan, int writer, int reader) {
  const std::int64_t gives = plan.stages(writer).give().tokens();
  const std::int64_t takes = plan.stages(reader).take().tokens();
  if (gives == 1 && takes == 1) return;  // Any depth will do.
  const int first = static_cast<int>(net.tasks.size());
  net.tasks.push_back({.name = plan.stages(writer).name(), .firings = takes / std::gcd(gives, takes)});
  net.tasks.push_back({.name = plan.stages(reader).name(), .firings = gives / std::gcd(gives, takes)});
  net.registers[writer].lone_edges.emplace_back(Endpoint{first, 1, gives}, Endpoint{first + 1, 1, takes});
}

}  // namespace

Net net_of_stages(const proto::Plan& plan) {
  const Edges edges = edges_of(plan);
  const std::vector<bool> is_bridge = bridges_of(plan.stages_size(), edges);
  Edges on_cycles;
  for (std::size_t edge = 0; edge < edges.size(); ++edge) {
    if (!is_bridge[edge]) on_cycles.push_back(edges[edge]);
  }
  const Balance balance(plan, on_cycles);
  Net net;
  for (int index = 0; index < plan.stages_size(); ++index) {
    const proto::Stage& stage = plan.stages(index);
    net.tasks.push_back({.name = stage.name(), .firings = balance.firings(index)});
    net.registers.push_back({.name = stage.name(),
                             .where = stage.where(),
                             .slot_bytes = stage.slot_bytes(),
                             .depth = stage.depth(),
                             .rule = stage.depth_is_pinned() ? Net::Depth::pinned : Net::Depth::free,
                             .initial_tokens = stage.initial_tokens(),
                             .producer = Endpoint{index, stage.give().phases(), stage.give().tokens()}});
  }
  for (std::size_t edge = 0; const auto& [writer, reader] : edges) {
    const proto::Stage::Rate& take = plan.stages(reader).take();
    if (is_bridge[edge++]) {
      add_bridge(net, plan, writer, reader);
    } else {
      net.registers[writer].consumers.push_back({reader, take.phases(), take.tokens()});
    }
  }
  return net;
}

}  // namespace weir::detail
