#pragma once

#include <weir/actors/cluster/options.hpp>
#include <weir/register/launcher.hpp>

namespace weir::detail {

/// Fills in what was left open, from the environment or else with its default. Only `own_address`,
/// `devices_per_process` and, on loopback, `secret` may stay open. For one process it settles `processes` and
/// `rank` alone. Throws `Error` for a bad value, or if the processes could not meet safely.
ClusterOptions resolve(ClusterOptions options, const Variables& variables = environment);

}  // namespace weir::detail
