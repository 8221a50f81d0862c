#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/phase.hpp>
#include <weir/graph/plan/grouping.hpp>
#include <weir/graph/plan/segments.hpp>
#include <weir/graph/schedule_rules.hpp>

namespace weir::detail {
namespace {

using Kind = proto::Task::Kind;

// Nodes share a task only if they agree in all of this.
struct Key {
  // The most gathers on a path to the node. Were nodes from both sides of a gather to share a task, the
  // earlier ones would wait for every piece, and the pipeline would stall.
  int gathers = 0;
  Kind kind = proto::Task::FORWARD;
  std::size_t stage = 0;
  std::int64_t rate = 1;
  int segment = 0;
  proto::Stream::Kind stream = proto::Stream::COMPUTE;
  std::optional<std::size_t> exchange_from{};  // The stage that a conversion between devices reads.

  auto operator<=>(const Key&) const = default;
};

bool runs(const Node& node) { return node.op->form == Form::kernel || node.is(op::output()); }

proto::Stream::Kind stream_for(const Transfer& transfer, const CompileOptions& options) {
  const Placement& from = transfer.conversion.from().placement;
  const Placement& to = transfer.conversion.to().placement;
  if (is_on_cpu(to) && !is_on_cpu(from)) return proto::Stream::COPY_OUT;
  if (!is_on_cpu(to) && (is_on_cpu(from) || (options.cuda.peer_copies && from != to)))
    return proto::Stream::COPY_IN;
  // A CPU device has one thread for all its streams, so only work that nothing is waiting for gains by
  // another.
  const bool overlaps = transfer.timing == Transfer::Timing::overlapped ||
                        (transfer.timing == Transfer::Timing::early && !is_on_cpu(to));
  return overlaps && options.collectives.streams > 0 ? proto::Stream::COLLECTIVE : proto::Stream::COMPUTE;
}

class Classifier {
 public:
  Classifier(const Graph& graph, const CompileOptions& options)
      : graph_(graph), options_(options), phases_(phases_of(graph)), writes_(size()), feeds_pieces_(size()) {
    for (std::size_t index = size(); index-- > 0;) {
      const Node& node = graph.nodes()[index];
      if (node.is(op::assign())) writes_[node.inputs[1].node] = true;
      if (node.op->form != Form::spread && !feeds_pieces_[index]) continue;
      for (const Ref input : node.inputs) feeds_pieces_[input.node] = true;
    }
  }

  std::vector<Key> keys() const {
    std::vector<Key> keys(size());
    for (std::size_t index = 0; index < size(); ++index) {
      const Node& node = graph_.nodes()[index];
      const Phase& phase = phases_[index];
      const Kind kind = kind_of(index);
      const int gathers = kind == proto::Task::UPDATE ? std::numeric_limits<int>::max() : phase.gathers;
      keys[index] = {.gathers = gathers, .kind = kind, .stage = node.site.stage, .rate = node.rate};
      // A count of draws needs nothing from the step. In the task of the weights' updates it would wait for
      // the backward pass, and hold up the next step's forward pass under ssp.
      if (kind == proto::Task::UPDATE && phase.latest_role == Role::forward &&
          phase.dependence != Dependence::feeds)
        keys[index].segment = -1;
    }
    delay_backward_work(keys);
    separate_exchanges(keys);
    if (splits_backward()) separate_weight_gradients(keys);
    return keys;
  }

 private:
  // A lone device has no bubble to fill, unless the user's own order says so.
  bool splits_backward() const {
    const ScheduleRules& rules = rules_of(options_.schedule);
    return rules.splits_backward && (graph_.header.owners.size() > 1 || rules.micro_batches > 0);
  }

  // A heavy kernel whose result goes to a variable, through light ones alone, can wait. Other light kernels
  // would keep their inputs alive for little gain.
  void separate_weight_gradients(std::vector<Key>& keys) const {
    std::vector<bool> is_awaited(size());
    for (std::size_t index = size(); index-- > 0;) {
      const Node& node = graph_.nodes()[index];
      if (node.is(op::acc()) || node.site.role == Role::update || is_reduction(node)) continue;
      for (const Ref input : node.inputs) {
        if (is_awaited[index] || node.op->cost || keys[index].kind != proto::Task::BACKWARD ||
            (runs(node) && node.site.stage != graph_[input].site.stage))
          is_awaited[input.node] = true;
      }
    }
    for (std::size_t index = 0; index < size(); ++index) {
      const Node& node = graph_.nodes()[index];
      const auto waits = [&](Ref input) { return keys[input.node].kind == proto::Task::WEIGHT_GRADIENT; };
      if (keys[index].kind == proto::Task::BACKWARD &&
          ((node.op->cost && !is_awaited[index]) || std::ranges::any_of(node.inputs, waits)))
        keys[index].kind = proto::Task::WEIGHT_GRADIENT;
    }
  }

  void separate_exchanges(std::vector<Key>& keys) const {
    const std::vector<int> segments = segments_of(graph_, options_.collectives);
    for (std::size_t index = 0; index < size(); ++index) {
      const Node& node = graph_.nodes()[index];
      Key& key = keys[index];
      if (key.kind == proto::Task::FORWARD || key.kind == proto::Task::BACKWARD || is_reduction(node))
        key.segment = segments[index];
      if (!is_exchange(node)) continue;
      key.stream = stream_for(*node.transfer, options_);
      key.exchange_from = node.transfer->from_stage;
      if (node.transfer->timing == Transfer::Timing::prompt && key.gathers == 0 &&
          key.kind == proto::Task::FINISH)
        key.kind = proto::Task::BACKWARD;
    }
  }
  // A part of a derivative may need only the forward pass. Done that early, it would be one more activation
  // to keep, so it joins its first reader.
  void delay_backward_work(std::vector<Key>& keys) const {
    std::vector<std::optional<int>> latest(size());
    for (std::size_t index = size(); index-- > 0;) {
      const Node& node = graph_.nodes()[index];
      Key& key = keys[index];
      if (key.kind == proto::Task::BACKWARD && node.rate > 1)
        key.gathers = latest[index].value_or(key.gathers);
      const int needed = key.gathers - (node.op->form == Form::gather ? 1 : 0);
      for (const Ref input : node.inputs)
        latest[input.node] = std::min(latest[input.node].value_or(needed), needed);
    }
  }
  std::size_t size() const { return graph_.nodes().size(); }

  Kind kind_of(std::size_t index) const {
    const Node& node = graph_.nodes()[index];
    const Phase& phase = phases_[index];
    if (writes_[index]) return proto::Task::UPDATE;
    if (node.is(op::ssp())) return proto::Task::SNAPSHOT;
    if (node.rate == 1) {
      const bool is_constant = phase.dependence == Dependence::constant && node.op->form == Form::kernel;
      if (is_constant && phase.gathers == 0) return proto::Task::CONSTANTS;
      if (feeds_pieces_[index]) return proto::Task::PREPARE;
      if (phase.gathers > 0 || phase.latest_role == Role::update) return proto::Task::FINISH;
    }
    return phase.latest_role == Role::forward ? proto::Task::FORWARD : proto::Task::BACKWARD;
  }

  const Graph& graph_;
  const CompileOptions& options_;
  std::vector<Phase> phases_;
  std::vector<bool> writes_;
  std::vector<bool> feeds_pieces_;
};

// A topological sort that stays with one key for as long as any node of that key is ready.
class Sorter {
 public:
  Sorter(const Graph& graph, const CompileOptions& options)
      : graph_(graph),
        limits_(options.collectives),
        keys_(Classifier(graph, options).keys()),
        waiting_(keys_.size()),
        dependents_(keys_.size()) {
    for (std::uint32_t index = 0; index < keys_.size(); ++index) {
      if (!runs(graph.nodes()[index])) continue;
      for (Ref input : graph.nodes()[index].inputs) {
        while (!runs(graph[input]) && !graph[input].inputs.empty()) input = graph[input].inputs[0];
        if (!runs(graph[input])) continue;
        dependents_[input.node].push_back(index);
        ++waiting_[index];
      }
      if (waiting_[index] == 0) make_ready(index);
    }
  }

  std::vector<Group> run() {
    std::vector<Group> groups;
    while (!by_priority_.empty()) {
      const Key key = keys_[std::get<std::uint32_t>(*by_priority_.begin())];
      Group& group = groups.emplace_back(
          Group{.kind = key.kind, .stage = key.stage, .rate = key.rate, .stream = key.stream});
      std::set<std::uint32_t>& ready = by_key_[key];
      if (key.exchange_from) {
        group.nodes = fill_bucket(ready);
        for (const std::uint32_t index : group.nodes) take(index);
      } else {
        while (!ready.empty()) take(group.nodes.emplace_back(*ready.begin()));
      }
    }
    return groups;
  }

 private:
  using Priority = std::tuple<int, Kind, bool, int, std::uint32_t>;

  Priority priority_of(std::uint32_t index) const {
    const Key& key = keys_[index];
    const bool can_wait = key.kind == proto::Task::WEIGHT_GRADIENT;
    return {key.gathers, can_wait ? proto::Task::BACKWARD : key.kind, can_wait, key.segment, index};
  }

  // Those that are ready together do not need each other.
  std::vector<std::uint32_t> fill_bucket(const std::set<std::uint32_t>& ready) const {
    std::vector<std::uint32_t> nodes;
    Bucket bucket(limits_);
    for (const std::uint32_t index : ready) {
      if (!bucket.try_add(graph_, graph_.nodes()[index])) break;
      nodes.push_back(index);
    }
    return nodes;
  }

  void take(std::uint32_t index) {
    by_key_[keys_[index]].erase(index);
    by_priority_.erase(priority_of(index));
    for (const std::uint32_t dependent : dependents_[index]) {
      if (--waiting_[dependent] == 0) make_ready(dependent);
    }
  }

  void make_ready(std::uint32_t index) {
    by_key_[keys_[index]].insert(index);
    by_priority_.insert(priority_of(index));
  }

  const Graph& graph_;
  CollectiveOptions limits_;
  std::vector<Key> keys_;
  std::vector<int> waiting_;
  std::vector<std::vector<std::uint32_t>> dependents_;
  std::map<Key, std::set<std::uint32_t>> by_key_;
  std::set<Priority> by_priority_;
};

}  // namespace

std::vector<Group> group_nodes(const Graph& graph, const CompileOptions& options) {
  return Sorter(graph, options).run();
}

}  // namespace weir::detail
