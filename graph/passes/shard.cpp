// Sharding in space. The new graph is one program for all the devices of a mesh: its types are those of the
// shards, and every change of layout or placement is a `convert` node.

#include <algorithm>
#include <set>

#include <weir/boxing/route.hpp>
#include <weir/graph/operators/batch_norm.hpp>
#include <weir/graph/operators/boxing.hpp>
#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/losses.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/dependence.hpp>
#include <weir/graph/passes/layout_choice.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/split_choice.hpp>
#include <weir/graph/passes/split_classes.hpp>

namespace weir::detail {
namespace {

bool is_box(const Node& node) { return node.is(op::box()) || node.is(op::box_like()); }

bool splits_classes(const Node& node, const Spread& spread) {
  return node.is(op::cross_entropy()) && std::ranges::count(spread.inputs[0].layouts, Layout::split(1)) > 0;
}

class Sharder {
 public:
  Sharder(const Graph& graph, const ShardOptions& options)
      : graph_(graph),
        options_(options),
        book_(graph),
        readers_(readers_of(graph)),
        dependence_(dependence_of(graph)),
        awaits_unpack_(graph.nodes().size()) {
    for (std::size_t index = graph.nodes().size(); index-- > 0;) {
      const Node& node = graph.nodes()[index];
      for (const Ref input : node.inputs) {
        if (node.is(op::unpack()) || (awaits_unpack_[index] && graph[input].rate == node.rate))
          awaits_unpack_[input.node] = true;
        if (node.site.role == Role::update && graph[input].is(op::variable())) trained_.insert(input.node);
      }
    }
  }

  std::vector<Value> rewrite(Rewriter& rewriter, const Node& node, std::uint32_t index) {
    to_ = &rewriter.graph();
    index_ = index;
    Placement& placement = to_->header.stages[node.site.stage];
    placement = Distribution::normal(placement, {}).placement;
    if (node.is(op::fill()) || node.is(op::iota()) || node.is(op::shape())) {
      book_[{index}] = {.origin = Origin::anywhere, .stated = Distribution::broadcast(placement)};
    } else if (node.is(op::input())) {
      add_input(node);
    } else if (node.is(op::variable())) {
      add_variable(node);
    } else if (node.is(op::output())) {
      add_output(node);
    } else if (node.is(op::assign()) || node.is(op::ssp())) {
      add_beside_variable(node);
    } else if (is_box(node)) {
      add_box(node);
    } else if (node.op->form == Form::kernel) {
      add_kernel(node);
    } else if (!node.is(op::repeat())) {
      add_rearrangement(node);
    }
    return {};
  }

 private:
  using Origin = ShardBook::Entry::Origin;

  Placement here() const { return to_->header.stages[to_->site.stage]; }
  void go_to(const Placement& placement) { to_->site.stage = stage_for(*to_, placement); }
  std::vector<Value> copy(const Node& node, const std::vector<Value>& inputs) {
    return add_node(*to_, node, inputs, node.site.where);
  }

  ShardBook::Entry& record(std::uint32_t output, const Distribution& distribution, const Value& value) {
    const Ref ref{index_, output};
    return book_[ref] = {.stated = distribution,
                         .forms = {{distribution, value, to_->site.stage}},
                         .has_samples = graph_.type(ref).rank() > 0 &&
                                        dependence_[index_] == Dependence::feeds && !awaits_unpack_[index_],
                         .is_fleeting = !options_.shares_conversions};
  }

  void add_input(const Node& node) {
    if (!is_host(here())) go_to(Device{});
    ShardBook::Entry& entry = record(0, {here()}, copy(node, {}).front());
    entry.origin = Origin::feed;
    if (!flag(node.attributes, "batch")) whole_feeds_.insert(index_);
    entry.has_samples &= !whole_feeds_.contains(index_);
  }

  void add_variable(const Node& node) {
    const Distribution stated = Distribution::normal(here(), layouts_in(node.attributes, "sbp"));
    std::vector<std::size_t> replicated;
    for (std::size_t level = 0;
         level < stated.layouts.size() && options_.zero > 0 && trained_.contains(index_); ++level) {
      if (stated.layouts[level] == Layout::broadcast() && here().shape()[level] > 1)
        replicated.push_back(level);
    }
    const Distribution stored = shared_out(stated, replicated, node.outputs[0].largest());
    Node shard = node;
    shard.outputs = {shard_of(node.outputs[0], stored)};
    shard.transfer = std::make_shared<const Transfer>(Transfer{{{Device{}}, stored}, node.outputs[0]});
    ShardBook::Entry& entry = record(0, stored, copy(shard, {}).front());
    entry.stated = stated;
    entry.is_fleeting |= options_.zero == 3 && stored != stated;
  }

  void add_output(const Node& node) {
    const ShardBook::Entry& entry = book_[node.inputs[0]];
    const Device holder = entry.stated.placement.devices().front();
    if (flag(node.attributes, "on_device") || is_host(here())) {
      go_to(here().devices().front());
    } else {
      go_to(holder.is_cpu() ? holder : Device{});
    }
    copy(node, {book_.get(*to_, node.inputs[0], {here()}).value});
  }

  void add_beside_variable(const Node& node) {
    const ShardBook::Entry variable = book_[node.inputs[0]];
    const Shards& stored = variable.forms[0];
    if (!is_host(here()) || !is_host(stored.distribution.placement)) to_->site.stage = stored.stage;
    if (node.is(op::assign())) {
      copy(node, {stored.value, book_.get(*to_, node.inputs[1], stored.distribution).value});
      return;
    }
    ShardBook::Entry& entry = record(0, stored.distribution, copy(node, {stored.value}).front());
    entry.stated = variable.stated;
    entry.is_fleeting = variable.is_fleeting;
  }

  Distribution target_of_box(const Node& node) {
    if (node.is(op::box())) return Distribution::normal(here(), layouts_in(node.attributes, "sbp"));
    const ShardBook::Entry& like = book_[node.inputs[1]];
    if (node.site.role == Role::update) return like.forms[0].distribution;
    // A gradient is partial where its value is broadcast, or the reverse, and may stay so.
    const Distribution& now = book_[node.inputs[0]].stated;
    if (like.origin != Origin::placed) return now;
    Distribution target = like.stated;
    for (std::size_t level = 0; level < target.layouts.size(); ++level) {
      if (target.layouts[level].is_split()) continue;
      const bool stays_partial = now.placement == target.placement && now.layouts[level] == Layout::partial();
      target.layouts[level] = stays_partial ? Layout::partial() : Layout::broadcast();
    }
    return target;
  }

  void add_box(const Node& node) {
    const Distribution target = target_of_box(node);
    go_to(target.placement);
    Transfer::Timing timing = Transfer::Timing::early;
    if (node.site.role == Role::update)
      timing = options_.zero >= 2 ? Transfer::Timing::prompt : Transfer::Timing::overlapped;
    const Shards shards = book_.get(*to_, node.inputs[0], target, timing);
    const ShardBook::Entry& source = book_[node.inputs[0]];
    ShardBook::Entry& entry = record(0, target, shards.value);
    if (source.origin != Origin::placed || graph_[node.inputs[0]].is(op::repeat())) return;
    entry.earlier = source.forms;
    entry.earlier.insert(entry.earlier.end(), source.earlier.begin(), source.earlier.end());
  }

  // A view or a rate primitive runs no kernel, so it stays where its input is.
  void add_rearrangement(const Node& node) {
    const Ref input = node.inputs[0];
    const ShardBook::Entry source = book_[input];
    if (source.origin != Origin::anywhere) go_to(source.stated.placement);
    if (node.op->form == Form::view && source.origin == Origin::placed) {
      add_spread(node, choose(node));
      return;
    }
    Distribution distribution =
        source.origin == Origin::anywhere ? Distribution::broadcast(here()) : source.stated;
    if (!node.is(op::acc()))
      std::ranges::replace(distribution.layouts, Layout::split(0), Layout::broadcast());
    ShardBook::Entry& entry =
        record(0, distribution, copy(node, {book_.get(*to_, input, distribution).value}).front());
    if (source.origin != Origin::feed || node.op->form == Form::gather) return;
    entry.origin = Origin::feed;
    if (whole_feeds_.contains(input.node) || graph_[input].is(op::repeat())) whole_feeds_.insert(index_);
    entry.has_samples &= !whole_feeds_.contains(index_);
  }

  void add_kernel(const Node& node) {
    if (is_custom(*node.op) && !factory_of(*node.op, here().devices().front())) {
      if (is_on_cpu(here()))
        fail_at(node.site.where, "{} has only a kernel for GPUs, but is placed on {}", node.op->name,
                to_string(here()));
      to_->note(fmt::format("{} has no kernel for GPUs, so it runs on cpu:0", describe(node)));
      go_to(Device{});
    }
    Spread spread = choose(node);
    if (node.has_effects() && is_redundant(spread)) {
      go_to(here().devices().front());
      spread = choose(node);
    }
    add_spread(node, spread);
  }

  // Whether some devices would do the very same work.
  bool is_redundant(const Spread& spread) const {
    for (std::size_t level = 0; level < here().shape().size(); ++level) {
      const auto is_whole = [&](const Distribution& input) {
        return input.layouts[level] == Layout::broadcast();
      };
      if (here().shape()[level] > 1 && std::ranges::all_of(spread.inputs, is_whole)) return true;
    }
    return false;
  }

  Spread choose(const Node& node) {
    LayoutQuestion question{.placement = here(),
                            .is_possible = [&](const Spread& spread) { return gives_shards(node, spread); }};
    if (here().size() > 1) question.signatures = signatures_of(graph_, node);
    if (node.is(op::cross_entropy())) question.signatures.push_back(split_classes_signature());
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      Standing& standing = question.inputs.emplace_back(
          book_.standing(node.inputs[input], question.placement, node.site.role));
      if (!node.reads(input)) standing.sources.clear();
      standing.is_fixed = input == input_that_sets_pieces(*node.op);
    }
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
      const std::vector<std::uint32_t>& readers = readers_[{index_, output}];
      const Node& last =
          readers.size() == 1 && graph_.nodes()[readers[0]].is(op::acc()) ? graph_.nodes()[readers[0]] : node;
      question.output_bytes.push_back(static_cast<double>(node.outputs[output].largest_bytes()) *
                                      static_cast<double>(last.rate));
      question.destinations.push_back(destination_of({index_, output}));
    }
    return choose_layouts(question);
  }

  // A table's gradient may be far larger than what it is computed from, so it matters where it has to go.
  std::vector<Layout> destination_of(Ref ref) {
    while (graph_[ref].site.role == Role::backward && readers_[ref].size() == 1) {
      const std::uint32_t index = readers_[ref][0];
      const Node& reader = graph_.nodes()[index];
      if (reader.is(op::box_like()) && reader.site.role == Role::update) {
        const Distribution& stated = book_[reader.inputs[1]].stated;
        if (stated.placement.shape() == here().shape()) return stated.layouts;
      }
      if ((!reader.is(op::acc()) && !reader.is(op::add())) || reader.outputs[0] != graph_.type(ref)) break;
      ref = {index};
    }
    return Distribution::broadcast(here()).layouts;
  }

  // A reshape, for one, may cut its result in other places than a split of that result would.
  bool gives_shards(const Node& node, const Spread& spread) const {
    if (splits_classes(node, spread)) return true;
    Call call = graph_.call(node);
    for (std::size_t input = 0; input < call.inputs.size(); ++input)
      call.inputs[input] = shard_of(call.inputs[input], spread.inputs[input]);
    std::vector<Type> expected = node.outputs;
    for (std::size_t output = 0; output < expected.size(); ++output)
      expected[output] = shard_of(expected[output], spread.outputs[output]);
    try {
      return node.op->infer(call) == expected;
    } catch (const std::exception&) {
      return false;
    }
  }

  void add_spread(const Node& node, const Spread& spread) {
    std::vector<Value> inputs;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Ref ref = node.inputs[input];
      inputs.push_back(node.reads(input) ? book_.get(*to_, ref, spread.inputs[input]).value
                                         : shape_only(*to_, shard_of(graph_.type(ref), spread.inputs[input]),
                                                      graph_[ref].rate));
    }
    const std::vector<Value> outputs =
        splits_classes(node, spread) ? cross_entropy_of_split_classes({spread.inputs[0], inputs[0]},
                                                                      graph_.type(node.inputs[0]), inputs[1])
                                     : copy(node, inputs);
    for (std::uint32_t output = 0; output < outputs.size(); ++output)
      record(output, spread.outputs[output], outputs[output]);
  }

  const Graph& graph_;
  const ShardOptions& options_;
  ShardBook book_;
  ValueMap<std::vector<std::uint32_t>> readers_;
  std::vector<Dependence> dependence_;
  std::vector<bool> awaits_unpack_;  // Sharing out their rows would only have to be undone.
  std::set<std::uint32_t> trained_;  // With their optimizer state.
  std::set<std::uint32_t> whole_feeds_;

  Graph* to_ = nullptr;
  std::uint32_t index_ = 0;
};

}  // namespace

GraphPtr shard(const Graph& graph, const ShardOptions& options) {
  const auto needs_gpu = [](const Node& node) { return node.op->cuda_kernel && !node.op->kernel; };
  const auto is_lone_cpu = [](const Placement& placement) {
    return placement == Placement(Device{.index = placement.devices()[0].index});
  };
  // Lone CPUs read each other's registers where they are, so a pipeline of them has nothing to convert.
  if (std::ranges::all_of(graph.header.stages, is_lone_cpu) &&
      std::ranges::none_of(graph.nodes(), needs_gpu)) {
    return Rewriter::run(graph, [](Rewriter& to, const Node& node, std::uint32_t) {
      return is_box(node) ? std::vector{to[node.inputs[0]]} : to.copy(node);
    });
  }
  Sharder sharder(graph, options);
  return Rewriter::run(graph, std::bind_front(&Sharder::rewrite, &sharder));
}

}  // namespace weir::detail
