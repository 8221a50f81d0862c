#include <algorithm>

#include <weir/boxing/route.hpp>
#include <weir/graph/operators/boxing.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/layout_choice.hpp>
#include <weir/graph/passes/shards.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

using Origin = ShardBook::Entry::Origin;

bool serves(const Distribution& held, const Distribution& wanted) {
  return held == wanted || (is_host(held.placement) && is_host(wanted.placement));
}

// For choosing among the forms of one value.
double distance_between(const Distribution& from, const Distribution& to) {
  const auto devices = static_cast<double>(from.placement.size() + to.placement.size());
  if (from.placement != to.placement) return (from.has(Layout::Kind::partial) ? 8 : 4) * devices;
  double total = 0;
  for (std::size_t level = 0; level < to.layouts.size(); ++level)
    total += traffic_share(from.layouts[level], to.layouts[level], to.placement.shape()[level]);
  return total;
}

}  // namespace

std::size_t stage_for(Graph& graph, const Placement& placement) {
  std::vector<Placement>& stages = graph.header.stages;
  if (stages[graph.site.stage] == placement) return graph.site.stage;
  const auto stage = static_cast<std::size_t>(std::ranges::find(stages, placement) - stages.begin());
  if (stage == stages.size()) stages.push_back(placement);
  return stage;
}

std::vector<Shards> convert_shards(Shards from, const Type& whole, const Distribution& to,
                                   Transfer::Timing timing) {
  Graph& graph = graph_of(from.value);
  const Site site = graph.site;
  std::vector<Shards> forms;
  for (const Distribution& stop : route(from.distribution, to, whole.largest())) {
    if (serves(from.distribution, stop)) continue;
    const bool stays =
        stop.placement == from.distribution.placement && stop.placement != graph.header.stages[site.stage];
    const std::size_t stage = stays ? from.stage : stage_for(graph, stop.placement);
    const auto transfer = std::make_shared<const Transfer>(
        Transfer{{from.distribution, stop}, whole, from.stage, stage, timing});
    // The host cannot read a GPU's memory, so that copy is the GPU's work.
    const bool leaves_gpu = is_on_cpu(stop.placement) && !is_on_cpu(from.distribution.placement);
    graph.site.stage = leaves_gpu ? from.stage : stage;
    const Node node{.op = &op::convert(), .outputs = {shard_of(whole, stop)}, .transfer = transfer};
    from = forms.emplace_back(Shards{stop, add_node(graph, node, {from.value}, site.where).front(), stage});
    graph.site = site;
  }
  if (forms.empty()) forms.push_back(std::move(from));
  return forms;
}

Standing ShardBook::standing(Ref ref, const Placement& placement, Role reader) {
  ref = unrepeated(graph_, ref);
  const Entry& entry = entries_[ref];
  Standing standing{
      .stated = Distribution::broadcast(placement).layouts,
      .bytes = static_cast<double>(graph_.type(ref).largest_bytes()) * static_cast<double>(graph_[ref].rate)};
  if (entry.origin == Origin::placed && entry.stated.placement.shape() == placement.shape()) {
    standing.stated = reader == Role::update ? entry.forms[0].distribution.layouts : entry.stated.layouts;
    standing.sources = {standing.stated};
    for (const Shards& form : std::span(entry.forms).subspan(1)) {
      if (form.distribution.placement == placement) standing.sources.push_back(form.distribution.layouts);
    }
  } else if (const auto used = first_uses_.find({ref, placement}); used != first_uses_.end()) {
    standing.stated = used->second;  // So that the backward pass goes the way of the forward pass.
  } else if (entry.has_samples) {
    standing.stated[0] = Layout::split(0);
  }
  return standing;
}

Shards ShardBook::get(Graph& to, Ref ref, const Distribution& distribution, Transfer::Timing timing) {
  const Ref root = unrepeated(graph_, ref);
  if (root == ref && timing == Transfer::Timing::early && entries_[root].is_fleeting)
    timing = Transfer::Timing::late;
  Shards shards = get_root(to, root, distribution, timing);
  const Site site = to.site;
  to.site.stage = shards.stage;
  shards.value = repeat(shards.value, graph_[ref].rate / graph_[root].rate);
  to.site = site;
  return shards;
}

Shards ShardBook::get_root(Graph& to, Ref ref, const Distribution& distribution, Transfer::Timing timing) {
  Entry& entry = entries_[ref];
  first_uses_.try_emplace({ref, distribution.placement}, distribution.layouts);
  for (const std::vector<Shards>* forms : {&entry.forms, &entry.earlier}) {
    for (const Shards& form : *forms) {
      if (serves(form.distribution, distribution)) return form;
    }
  }
  const std::vector<Shards> made =
      convert_shards(source_for(to, ref, distribution), graph_.type(ref), distribution, timing);
  if (timing != Transfer::Timing::late) entry.forms.insert(entry.forms.end(), made.begin(), made.end());
  return made.back();
}

Shards ShardBook::source_for(Graph& to, Ref ref, const Distribution& distribution) {
  const Entry& entry = entries_[ref];
  const Placement& placement = distribution.placement;
  const Distribution copies = Distribution::broadcast(placement);
  if (entry.origin == Origin::feed && is_on_cpu(placement))
    return {copies, entry.forms[0].value, stage_for(to, placement)};
  if (entry.origin != Origin::anywhere) {
    return std::ranges::min(entry.forms, {}, [&](const Shards& form) {
      return distance_between(form.distribution, distribution);
    });
  }
  const Site site = to.site;
  Node node = graph_[ref];
  const Distribution& made =
      node.is(op::fill()) && !distribution.has(Layout::Kind::partial) ? distribution : copies;
  node.outputs = {shard_of(node.outputs[0], made)};
  const std::size_t stage = to.site.stage = stage_for(to, placement);
  const Value value = add_node(to, node, {}, site.where).front();
  to.site = site;
  return {made, value, stage};
}

}  // namespace weir::detail
