#include <algorithm>
#include <map>
#include <tuple>

#include <weir/graph/extents.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/passes/split_choice.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

// `pack` and `unpack` work on the first axis, where a piece is contiguous. This is its own inverse.
Value swap_with_first(const Value& x, std::size_t axis) {
  Integers permutation = all_axes(x.shape().rank());
  std::swap(permutation[0], permutation[axis]);
  return transpose(x, permutation);
}

// Sharding in time: split is `unpack`, broadcast is `repeat`, and back again, split is `pack` and partial
// `acc`.
class MicroBatcher {
 public:
  MicroBatcher(const Graph& graph, std::int64_t count)
      : graph_(graph), count_(count), splits_(choose_splits(graph)), wholes_(graph) {}

  bool splits_anything() const {
    return std::ranges::any_of(splits_, [](const auto& split) { return split.has_value(); });
  }

  std::vector<Value> rewrite(Rewriter& to, const Node& node, std::uint32_t index) {
    const std::optional<Split>& split = splits_[index];
    std::vector<Value> inputs;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Ref ref = node.inputs[input];
      if (split && has_pieces(ref, split->signature.inputs[input], split->rows)) {
        inputs.push_back(to[ref]);
        continue;
      }
      if (splits_[ref.node] && !node.reads(input) && !node.op->splits) {
        inputs.push_back(shape_only(to.graph(), graph_.type(ref), graph_[ref].rate));
        continue;
      }
      if (node.reads(input)) note_packing(to.graph(), node, ref);
      to.graph().site = graph_[ref].site;
      inputs.push_back(split ? pieces(to, ref, split->signature.inputs[input], split->rows) : whole(to, ref));
    }
    to.graph().site = node.site;
    return to.copy(node, inputs);
  }

 private:
  Layout layout_of(Ref ref) const { return splits_[ref.node]->signature.outputs[ref.output]; }

  bool has_pieces(Ref ref, Layout layout, const Extent& rows) const {
    return splits_[ref.node] && layout_of(ref) == layout && splits_[ref.node]->rows == rows;
  }

  void note_packing(Graph& graph, const Node& reader, Ref ref) const {
    if (!splits_[ref.node] || !layout_of(ref).is_split()) return;
    if (reader.outputs.empty() || reader.site.role == Role::update) return;
    graph.note(fmt::format("{} needs the whole batch, so the micro-batches of {} are packed for it",
                           describe(reader), describe(graph_[ref])));
  }

  Value whole(Rewriter& to, Ref ref) {
    if (!splits_[ref.node]) return to[ref];
    Value& known = wholes_[ref];
    if (known) return known;
    const Layout layout = layout_of(ref);
    known = layout.is_split()
                ? swap_with_first(pack(swap_with_first(to[ref], layout.axis), count_), layout.axis)
                : acc(to[ref], count_);
    return known;
  }

  Value pieces(Rewriter& to, Ref ref, Layout layout, const Extent& rows) {
    const std::int64_t group =
        layout.is_split() ? exact_ratio(graph_.type(ref).axes[layout.axis], rows).value() : 0;
    Value& known = pieces_[{ref, layout.axis, group}];
    if (known) return known;
    const Value all = whole(to, ref);
    known =
        layout.is_split()
            ? swap_with_first(unpack_groups(swap_with_first(all, layout.axis), count_, group), layout.axis)
            : repeat(all, count_);
    return known;
  }

  const Graph& graph_;
  std::int64_t count_;
  std::vector<std::optional<Split>> splits_;
  ValueMap<Value> wholes_;
  std::map<std::tuple<Ref, std::size_t, std::int64_t>, Value> pieces_;
};

}  // namespace

GraphPtr micro_batch(const Graph& graph, std::int64_t count) {
  if (count == 1) return prune(graph);
  MicroBatcher batcher(graph, count);
  GraphPtr result = Rewriter::run(graph, std::bind_front(&MicroBatcher::rewrite, &batcher));
  if (!batcher.splits_anything())
    result->note("nothing can be split along a batch, so there are no micro-batches");
  return result;
}

}  // namespace weir::detail
