// A chain grows backwards from its last node, and runs in that node's place. Outside the forward pass, the
// other nodes of a chain have no reader but the chain. Each then leads to just what the last one leads to, so
// work for a variable's gradient alone is never tied to work for an activation's.

#include <algorithm>
#include <map>
#include <set>

#include <weir/graph/operators/elementwise.hpp>
#include <weir/graph/operators/fused.hpp>
#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/passes/chains.hpp>
#include <weir/graph/passes/phase.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/kernels/sweep_program.hpp>

namespace weir::detail {
namespace {

struct Chain {
  std::uint32_t last() const { return *nodes.rbegin(); }

  std::set<std::uint32_t> nodes;
  std::vector<std::uint32_t> results;  // The nodes that others read, from the last one back.
};

class ChainFinder {
 public:
  explicit ChainFinder(const Graph& graph)
      : graph_(graph),
        readers_(readers_of(graph)),
        phases_(phases_of(graph)),
        last_use_(graph),
        is_taken_(graph.nodes().size()),
        tensors_before_(1) {
    for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
      tensors_before_.push_back(tensors_before_.back() + (makes_tensor(index) ? 1 : 0));
      for (const Ref input : node(index).inputs) last_use_[behind_views(graph_, input)] = index;
    }
    for (auto index = static_cast<std::uint32_t>(graph.nodes().size()); index-- > 0;) {
      if (is_taken_[index] || !type_in_sweep(index)) continue;
      Chain chain = grown_from(index);
      if (chain.nodes.size() == 1 && !widens_a_term(index)) continue;
      for (const std::uint32_t member : chain.nodes) is_taken_[member] = true;
      chains_.emplace(index, std::move(chain));
    }
  }

  GraphPtr rewrite() const {
    ValueMap<Value> results(graph_);
    const auto value_of = [&](const Rewriter& to, Ref ref) { return results[ref] ? results[ref] : to[ref]; };
    return Rewriter::run(
        graph_, [&](Rewriter& to, const Node& old, std::uint32_t index) -> std::vector<Value> {
          const auto chain = chains_.find(index);
          if (is_taken_[index] && chain == chains_.end()) return {};
          const std::vector<Ref> sources = is_taken_[index] ? inputs_of(chain->second) : old.inputs;
          std::vector<Value> inputs(sources.size());
          std::ranges::transform(sources, inputs.begin(), [&](Ref ref) { return value_of(to, ref); });
          if (!is_taken_[index]) return to.copy(old, inputs);

          const std::vector<Value> outputs =
              apply_all(op::sweep(inputs.size()), inputs, {{"program", program_of(chain->second).text()}});
          for (std::size_t at = 0; at < outputs.size(); ++at)
            results[{chain->second.results[at]}] = outputs[at];
          return {};
        });
  }

 private:
  const Node& node(std::uint32_t index) const { return graph_.nodes()[index]; }

  // A scalar constant becomes a part of the program.
  std::optional<double> number_at(Ref ref) const {
    const std::optional<double> value = scalar_constant(graph_, ref);
    if (!value || !is_floating(graph_.type(ref).dtype)) return std::nullopt;
    return rounded_to_half(*value, graph_.type(ref).dtype);
  }

  std::optional<DType> type_in_sweep(std::uint32_t index) const {
    const Node& own = node(index);
    const auto is_number = [&](Ref input) { return number_at(input).has_value(); };
    if (own.outputs.size() != 1 || std::ranges::all_of(own.inputs, is_number)) return std::nullopt;
    return sweep_type(*own.op, graph_.type(own.inputs[0]).dtype, own.outputs[0].dtype);
  }

  bool makes_tensor(std::uint32_t index) const {
    const Node& own = node(index);
    return own.op->form == Form::kernel && (own.outputs.empty() || own.outputs[0].rank() > 0);
  }

  bool is_read_by(std::uint32_t index, const Operator& op) const {
    return std::ranges::any_of(readers_[{index}], [&](std::uint32_t reader) { return node(reader).is(op); });
  }

  // Even alone it gains from being a sweep, which adds straight into the sum.
  bool widens_a_term(std::uint32_t index) const {
    return node(index).is(op::cast()) && readers_[{index}].size() == 1 && is_read_by(index, op::acc());
  }

  // Later nodes come first, so that each is judged when its readers have been.
  Chain grown_from(std::uint32_t last) const {
    Chain chain{{last}, {last}};
    std::set<std::uint32_t, std::greater<>> candidates;
    for (const Ref input : node(last).inputs) candidates.insert(input.node);
    while (!candidates.empty()) {
      const std::uint32_t index = candidates.extract(candidates.begin()).value();
      if (!can_join(index, chain) || !keeps_no_more_alive(index, chain)) continue;
      Chain longer = chain;
      longer.nodes.insert(index);
      if (!std::ranges::all_of(readers_[{index}],
                               [&](auto reader) { return chain.nodes.contains(reader); })) {
        if (!can_be_a_result(index, chain)) continue;
        longer.results.push_back(index);
      }
      if (!is_within_limits(longer)) continue;
      chain = std::move(longer);
      for (const Ref input : node(index).inputs) candidates.insert(input.node);
    }
    return chain;
  }

  // A node of a smaller shape would be computed again for each element that it is broadcast to.
  bool can_join(std::uint32_t index, const Chain& chain) const {
    const std::uint32_t last = chain.last();
    return !is_taken_[index] && type_in_sweep(index) == type_in_sweep(last) &&
           phases_[index] == phases_[last] && node(index).outputs[0].axes == node(last).outputs[0].axes;
  }

  // A kernel that writes a variable in place can have no other result.
  bool can_be_a_result(std::uint32_t index, const Chain& chain) const {
    const auto can_wait = [&](std::uint32_t reader) {
      return reader > chain.last() || chain.nodes.contains(reader);
    };
    return phases_[index].latest_role == Role::forward && std::ranges::all_of(readers_[{index}], can_wait) &&
           !is_read_by(index, op::assign()) && !is_read_by(chain.last(), op::assign());
  }

  // A node that joins runs later, so its inputs wait in place of its result. That matters if anything else
  // runs meanwhile, as much does before a variable is written.
  bool keeps_no_more_alive(std::uint32_t index, const Chain& chain) const {
    const std::uint32_t last = chain.last();
    const auto own =
        std::ranges::count_if(chain.nodes, [&](std::uint32_t member) { return makes_tensor(member); });
    const bool is_written = is_read_by(last, op::assign());
    if (!is_written && tensors_before_[last + 1] - tensors_before_[index + 1] == own) return true;

    std::set<Ref> waiting;
    for (const Ref input : node(index).inputs) {
      const Ref stored = behind_views(graph_, input);
      const Form form = graph_[stored].op->form;
      if (form != Form::source && form != Form::spread && graph_.type(stored).rank() > 0 &&
          (is_written || last_use_[stored] < last)) {
        waiting.insert(stored);
      }
    }
    std::int64_t bytes = 0;
    for (const Ref ref : waiting) bytes += graph_.type(ref).largest_bytes();
    return bytes <= node(index).outputs[0].largest_bytes();
  }

  bool is_within_limits(const Chain& chain) const {
    std::size_t numbers = 0;
    for (const std::uint32_t index : chain.nodes)
      numbers +=
          std::ranges::count_if(node(index).inputs, [&](Ref input) { return number_at(input).has_value(); });
    return chain.nodes.size() <= SweepProgram::most_steps &&
           chain.results.size() <= SweepProgram::most_results && numbers <= SweepProgram::most_numbers &&
           inputs_of(chain).size() <= SweepProgram::most_inputs;
  }

  std::vector<Ref> inputs_of(const Chain& chain) const {
    std::vector<Ref> inputs;
    for (const std::uint32_t index : chain.nodes) {
      for (const Ref input : node(index).inputs) {
        if (!chain.nodes.contains(input.node) && !number_at(input) && std::ranges::count(inputs, input) == 0)
          inputs.push_back(input);
      }
    }
    return inputs;
  }

  SweepProgram program_of(const Chain& chain) const {
    using Argument = SweepProgram::Argument;
    std::map<Ref, Argument> known;
    for (std::size_t at = 0; const Ref input : inputs_of(chain)) known[input] = {Argument::Kind::input, at++};
    SweepProgram program;
    for (const std::uint32_t index : chain.nodes) {
      SweepProgram::Step step{node(index).op->name, node(index).outputs[0].dtype};
      for (const Ref input : node(index).inputs)
        step.arguments.push_back(known.contains(input) ? known[input]
                                                       : Argument{.number = *number_at(input)});
      known[{index}] = {Argument::Kind::step, program.steps.size()};
      program.steps.push_back(std::move(step));
    }
    for (const std::uint32_t index : chain.results) program.results.push_back(known[{index}].index);
    return program;
  }

  const Graph& graph_;
  ValueMap<std::vector<std::uint32_t>> readers_;
  std::vector<Phase> phases_;
  ValueMap<std::uint32_t> last_use_;
  std::vector<bool> is_taken_;
  std::vector<std::int64_t> tensors_before_;  // How many of the nodes before each one make a tensor.
  std::map<std::uint32_t, Chain> chains_;     // By their last nodes.
};

}  // namespace

GraphPtr fuse_chains(const Graph& graph) { return ChainFinder(graph).rewrite(); }

}  // namespace weir::detail
