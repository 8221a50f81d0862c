#include <algorithm>

#include <weir/graph/extents.hpp>
#include <weir/graph/operators/batch_norm.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/split_choice.hpp>

namespace weir::detail {
namespace {

// An axis along which a value's rows follow the batch.
struct Lead {
  Layout layout;
  Extent rows;
  bool is_whole = false;  // The value is computed whole, so using it whole costs nothing.
};

bool fits(const std::vector<Layout>& layouts, const std::vector<Type>& types) {
  return std::ranges::equal(layouts, types, [](const Layout& layout, const Type& type) {
    return !layout.is_split() || layout.axis < type.rank();
  });
}

// Partial sums are added up as they come, and a result that every piece repeats is better computed once.
bool suits_time(const Signature& signature) {
  return std::ranges::count(signature.inputs, Layout::partial()) +
             std::ranges::count(signature.outputs, Layout::broadcast()) ==
         0;
}

bool divides(const std::vector<Layout>& layouts, const std::vector<Type>& types, const Extent& rows) {
  for (std::size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i].is_split() && !exact_ratio(types[i].axes[layouts[i].axis], rows)) return false;
  }
  return true;
}

class Chooser {
 public:
  explicit Chooser(const Graph& graph) : graph_(graph), leads_(graph), splits_(graph.nodes().size()) {}

  std::vector<std::optional<Split>> run() {
    for (std::uint32_t index = 0; index < splits_.size(); ++index) {
      splits_[index] = best_split(graph_.nodes()[index]);
      record_leads(index);
    }
    hoist();
    return std::move(splits_);
  }

 private:
  bool follows(Ref input, Layout layout, const Extent& rows) const {
    return leads_[input] && leads_[input]->layout == layout && leads_[input]->rows == rows;
  }

  // Of the signatures that follow some input's lead, the one that has to pack the fewest inputs first.
  std::optional<Split> best_split(const Node& node) const {
    const auto has_lead = [&](Ref input) { return leads_[input].has_value(); };
    if (!node.op->splits || node.site.role == Role::update || std::ranges::none_of(node.inputs, has_lead))
      return {};
    const Call call = graph_.call(node);
    std::optional<Split> best;
    for (const Signature& signature : signatures_of(graph_, node)) {
      if (!suits_time(signature)) continue;
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const std::optional<Lead>& lead = leads_[node.inputs[input]];
        if (!lead || lead->layout != signature.inputs[input]) continue;
        if (input != input_that_sets_pieces(*node.op).value_or(input)) continue;
        if (!divides(signature.inputs, call.inputs, lead->rows)) continue;
        if (!divides(signature.outputs, node.outputs, lead->rows)) continue;
        const Split split{signature, lead->rows};
        if (!best || packs_needed(node, split) < packs_needed(node, *best)) best = split;
      }
    }
    return best;
  }

  int packs_needed(const Node& node, const Split& split) const {
    int packs = 0;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Ref ref = node.inputs[input];
      const bool in_pieces = node.reads(input) && leads_[ref] && !leads_[ref]->is_whole;
      if (in_pieces && !follows(ref, split.signature.inputs[input], split.rows)) ++packs;
    }
    return packs;
  }

  // The first axis of a whole value leads if it is the batch, or the user's own piece of it.
  bool starts_lead(const Node& node, const Type& type) const {
    if (type.rank() == 0) return false;
    if (type.axes[0].batch || is_batch_source(node)) return true;
    return node.op->form == Form::spread && leads_[node.inputs[0]] &&
           leads_[node.inputs[0]]->layout == Layout::split(0);
  }

  void record_leads(std::uint32_t index) {
    const Node& node = graph_.nodes()[index];
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
      if (const std::optional<Split>& split = splits_[index]) {
        const Layout layout = split->signature.outputs[output];
        if (layout.is_split()) leads_[{index, output}] = Lead{layout, split->rows};
      } else if (starts_lead(node, node.outputs[output])) {
        Extent rows = node.outputs[output].axes[0];
        if (!rows.is_fixed()) rows.unit = 1;
        leads_[{index, output}] = Lead{Layout::split(0), rows, /*is_whole=*/true};
      }
    }
  }

  std::vector<bool> depends_on_variables() const {
    std::vector<bool> depends(splits_.size());
    for (std::size_t index = 0; index < depends.size(); ++index) {
      const Node& node = graph_.nodes()[index];
      depends[index] = node.is(op::variable());
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        if (node.reads(input) && depends[node.inputs[input].node]) depends[index] = true;
      }
    }
    return depends;
  }

  // A piece that needs something whole, such as the sum of a mask, would wait for all the other pieces.
  // Where that depends only on feeds, it is computed whole before the first piece instead.
  void hoist() {
    const std::vector<bool> has_variables = depends_on_variables();
    std::vector<bool> needed_first(splits_.size());
    for (std::size_t index = splits_.size(); index-- > 0;) {
      std::optional<Split>& split = splits_[index];
      if (needed_first[index] && !has_variables[index]) split.reset();
      if (!split && !needed_first[index]) continue;
      const Node& node = graph_.nodes()[index];
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const Ref ref = node.inputs[input];
        const bool takes_pieces =
            split && splits_[ref.node] && follows(ref, split->signature.inputs[input], split->rows);
        if (node.reads(input) && !takes_pieces) needed_first[ref.node] = true;
      }
    }
  }

  const Graph& graph_;
  ValueMap<std::optional<Lead>> leads_;
  std::vector<std::optional<Split>> splits_;
};

}  // namespace

std::vector<Signature> signatures_of(const Graph& graph, const Node& node) {
  if (!node.op->splits) return {};
  const Call call = graph.call(node);
  std::vector<Signature> signatures = node.op->splits(call);
  for (const Signature& signature : signatures) {
    if (fits(signature.inputs, call.inputs) && fits(signature.outputs, node.outputs)) continue;
    fail_at(node.site.where, "{}: a split needs one layout for each input and output, on an axis that it has",
            node.op->name);
  }
  return signatures;
}

std::vector<std::optional<Split>> choose_splits(const Graph& graph) { return Chooser(graph).run(); }

}  // namespace weir::detail
