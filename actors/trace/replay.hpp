#pragma once

#include <optional>
#include <vector>

#include <weir/actors/trace/script.hpp>

namespace weir::detail::trace {

/// Plays a script on a network, with the runtime's firing rule, runs and threads, in simulated time. `speeds`
/// divide each node's costs, and `latency` replaces the script's. Returns the time, or nothing if the network
/// deadlocks.
std::optional<double> replay(const Script& script, const Header& network, const std::vector<double>& speeds,
                             double latency);

}  // namespace weir::detail::trace
