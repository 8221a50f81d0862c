#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <weir/graph/graph.hpp>

namespace weir::detail {

/// What makes a value change, from the rarest cause to the most frequent.
enum class Dependence : std::uint8_t {
  constant,  ///< Only a change, from outside the job, to a variable that the job does not write.
  weights,   ///< The job's own updates.
  feeds,
};

/// For each node.
std::vector<Dependence> dependence_of(const Graph& graph);

/// For each node, whether it is made of a step's samples, be they fed or drawn at random, and not of weights
/// alone.
std::vector<bool> activations_in(const Graph& graph);

/// The second operand of a product or a convolution, from before its repeats, if the node reads each version
/// of it several times.
std::optional<Ref> reused_weight(const Graph& graph, const std::vector<Dependence>& dependence,
                                 const Node& node);

bool is_written_variable(const Graph& graph, const Node& node);

}  // namespace weir::detail
