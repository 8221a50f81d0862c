#pragma once

#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {

/// Rewires the actors that read another process's rings, so that afterwards only a send touches two
/// processes. An exchange gets parcels of just the boxes that it needs, and any other reader a mirror of the
/// whole ring. The rings and actors that were there keep their numbers.
void add_crossings(const proto::Plan& plan, Deployment& deployment);

}  // namespace weir::detail
