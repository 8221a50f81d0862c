#pragma once

#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/graph/plan.hpp>

namespace weir::detail {

/// Throws the same `RunError` in every process, which says what differs, unless they all have the same plans
/// and deal out the devices alike. Threads, and the memory that depends on them, are each process's own
/// affair.
void expect_same_plans(Links& links, const std::vector<Plan>& plans, const ClusterOptions& options);

}  // namespace weir::detail
