#pragma once

#include <map>
#include <vector>

#include <weir/graph/plan.hpp>
#include <weir/graph/plan/sites.hpp>

namespace weir::detail {

/// The way of a stage's items to the other processes that read them.
struct ItemRoute {
  bool touches(int process) const { return process == from || readers.contains(process); }

  int stage = 0;
  int from = 0;
  /// For each of those processes, the inputs of its tasks that take the items.
  std::map<int, int> readers;
};

/// Whether the stage has tasks in the process. An outlet has one in each.
bool runs_in(const proto::Stage& stage, int process, const Sites& sites);

/// In the order of the stages, and the same in every process.
std::vector<ItemRoute> item_routes(const proto::Plan& plan, const Sites& sites);

/// Throws `CompileError` if a route carries a type that has no serializer.
void expect_items_to_cross(const Plan& plan, const Sites& sites);

}  // namespace weir::detail
