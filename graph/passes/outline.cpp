#include <algorithm>
#include <limits>

#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/dependence.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/passes/outline.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/plan/costs.hpp>

namespace weir::detail {
namespace {

// A product does about this many operations while a sweep, or a transfer, gets through one element.
constexpr double operations_per_element = 16;
constexpr std::size_t no_entry = std::numeric_limits<std::size_t>::max();

bool computes(const Node& node) { return node.op->form == Form::kernel && !node.inputs.empty(); }

class Outliner {
 public:
  explicit Outliner(const Graph& graph) : graph_(graph), is_in_row_(activations_in(graph)) {
    bool has_samples = false;
    for (std::size_t index = 0; index < is_in_row_.size(); ++index)
      has_samples |= computes(graph.nodes()[index]) && is_in_row_[index];
    for (std::size_t index = 0; index < is_in_row_.size(); ++index)
      is_in_row_[index] = !graph.nodes()[index].inputs.empty() && (!has_samples || is_in_row_[index]);
    list_entries();
  }

  Outline run(const Costs& costs, const Lowering& lower) {
    if (outline_.entries.empty()) return outline_;
    const GraphPtr lowered =
        lower(*Rewriter::run(graph_, [](Rewriter& to, const Node& node, std::uint32_t index) {
          to.graph().site.origin = index;
          return to.copy(node);
        }));
    find_owners(*lowered);
    const double operations = add_times(*lowered, costs);
    add_memory(*lowered);
    double time = 0;
    for (const Outline::Entry& entry : outline_.entries) time += entry.time;
    add_crossings(operations > 0 ? time / operations : 1);
    return std::move(outline_);
  }

 private:
  void list_entries() {
    std::vector<std::size_t>& entry_of = outline_.entry_of;
    for (std::size_t index = 0; const Node& node : graph_.nodes()) {
      const bool is_fixed = is_in_row_[index++];
      if (is_fixed && computes(node))
        outline_.entries.push_back({.stage = node.site.stage, .is_heavy = static_cast<bool>(node.op->cost)});
      const bool stays_behind = is_fixed && !outline_.entries.empty();
      entry_of.push_back(stays_behind ? outline_.entries.size() - 1 : no_entry);
    }
    for (std::size_t index = entry_of.size(); index-- > 0;) {
      if (entry_of[index] == no_entry)
        entry_of[index] = std::max<std::size_t>(outline_.entries.size(), 1) - 1;
      for (const Ref input : graph_.nodes()[index].inputs)
        entry_of[input.node] = std::min(entry_of[input.node], entry_of[index]);
    }
  }

  // Updates and their state come from no node of the user's, so they go with a neighbour that does.
  void find_owners(const Graph& lowered) {
    for (const Node& node : lowered.nodes()) {
      std::size_t owner = node.site.origin ? outline_.entry_of[*node.site.origin] : no_entry;
      for (const Ref input : node.inputs) owner = owner == no_entry ? owners_[input.node] : owner;
      owners_.push_back(owner);
    }
    for (std::size_t index = owners_.size(); index-- > 0;) {
      if (owners_[index] == no_entry) owners_[index] = outline_.entries.size() - 1;
      for (const Ref input : lowered.nodes()[index].inputs)
        owners_[input.node] = owners_[input.node] == no_entry ? owners_[index] : owners_[input.node];
    }
  }

  // Returns what the times would add up to without measurements.
  double add_times(const Graph& lowered, const Costs& costs) {
    const KernelTimes measured(costs);
    const std::vector<Dependence> dependence = dependence_of(lowered);
    double total = 0;
    for (std::size_t index = 0; index < owners_.size(); ++index) {
      const Node& node = lowered.nodes()[index];
      if (node.op->form != Form::kernel || dependence[index] == Dependence::constant) continue;
      const double operations = operations_of(lowered, node);
      const double estimate = operations * (node.op->cost ? 1 : operations_per_element);
      const double time = costs.kernels.empty()
                              ? estimate
                              : measured.of(signature_of(kernel_spec(lowered, node)), operations);
      outline_.entries[owners_[index]].time += time * static_cast<double>(node.rate);
      total += estimate * static_cast<double>(node.rate);
    }
    return total;
  }

  void add_memory(const Graph& lowered) {
    const std::vector<bool> activations = activations_in(lowered);
    ValueMap<bool> is_counted(lowered);
    const auto count = [&](Ref ref) {
      if (std::exchange(is_counted[ref], true)) return;
      Outline::Entry& entry = outline_.entries[owners_[ref.node]];
      const bool is_activation =
          activations[ref.node] && computes(lowered[ref]) && lowered[ref].site.role == Role::forward;
      (is_activation ? entry.kept_bytes : entry.resident_bytes) +=
          static_cast<double>(lowered.type(ref).largest_bytes());
    };
    for (const Node& node : lowered.nodes()) {
      for (std::size_t input = 0; input < node.inputs.size() && computes(node); ++input) {
        const Ref ref = viewed_value(lowered, node.inputs[input]);
        const bool outlasts_task = !computes(lowered[ref]) || lowered[ref].rate != node.rate ||
                                   lowered[ref].site.role < node.site.role;
        if (node.reads(input) && outlasts_task) count(ref);
      }
    }
  }

  void add_crossings(double time_per_operation) {
    ValueMap<std::size_t> last_use(graph_);
    for (std::size_t index = 0; const Node& node : graph_.nodes()) {
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        std::size_t& last = last_use[viewed_value(graph_, node.inputs[input])];
        if (node.reads(input)) last = std::max(last, outline_.entry_of[index]);
      }
      ++index;
    }
    // Each value adds its bytes where it begins to cross, and takes them off where it stops.
    std::vector<double> changes(outline_.entries.size() + 1);
    for (std::uint32_t index = 0; index < graph_.nodes().size(); ++index) {
      const Node& node = graph_.nodes()[index];
      for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
        const std::size_t last = last_use[{index, output}];
        if (last <= outline_.entry_of[index]) continue;
        const auto bytes =
            static_cast<double>(node.outputs[output].largest_bytes()) * static_cast<double>(node.rate);
        changes[outline_.entry_of[index] + 1] += bytes;
        changes[last + 1] -= bytes;
      }
    }
    double bytes = 0;
    for (std::size_t index = 0; Outline::Entry & entry : outline_.entries) {
      entry.crossing_bytes = bytes += changes[index++];
      // A cut before a light kernel may keep it from being fused with the one before, which is another sweep.
      const double sweeps = entry.is_heavy ? 1 : 2;
      entry.crossing_time = sweeps * bytes / sizeof(float) * operations_per_element * time_per_operation;
    }
  }

  const Graph& graph_;
  std::vector<bool> is_in_row_;
  Outline outline_;
  std::vector<std::size_t> owners_;  // The entry of each lowered node.
};

}  // namespace

Outline outline_of(const Graph& graph, const Costs& costs, const Lowering& lower) {
  return Outliner(graph).run(costs, lower);
}

}  // namespace weir::detail
