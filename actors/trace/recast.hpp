#pragma once

#include <weir/actors/trace/script.hpp>

/// Moves a traced run to other processes, or to other links. Each throws `Error` where it cannot.
namespace weir::detail::trace {

/// The network that the traced plans would have.
Header network_on(int processes, const Recording& recording);

/// The same work, on another network of the same plans. What only passes data on there costs nothing.
Script recast(const Script& script, const Header& traced, const Header& network);

/// Makes each send cost its bytes at that many a second. Items of flows get sends too, since they take their
/// turns on the same links.
void set_bandwidth(Header& network, Script& script, double bandwidth);

}  // namespace weir::detail::trace
