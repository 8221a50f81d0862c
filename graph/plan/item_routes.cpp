#include <algorithm>
#include <string>
#include <utility>

#include <weir/graph/plan/callables.hpp>
#include <weir/graph/plan/item_routes.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

[[noreturn]] void refuse_route(const proto::Plan& plan, const ItemRoute& route, const Sites& sites,
                               const std::string& type) {
  const proto::Stage& writer = plan.stages(route.stage);
  const int to = route.readers.begin()->first;
  const proto::Stage& reader = *std::ranges::find_if(plan.stages(), [&](const proto::Stage& stage) {
    return runs_in(stage, to, sites) && std::ranges::count(stage.inputs(), route.stage) > 0;
  });
  const bool is_outlet = reader.kind() == proto::Stage::OUTLET;
  fail<CompileError>(
      R"({}: the items of "{}" must go from rank {} to {}"{}" ({}) in rank {}, but their type, {}, cannot )"
      "cross processes; specialize weir::Serializer for it or for what it holds, or {}",
      writer.where(), writer.name(), route.from, is_outlet ? "the outlet " : "", reader.name(),
      reader.where(), to, type,
      is_outlet ? "use a sink, since every process gets an outlet's items"
                : "place both stages in one process (one without a placement is in rank 0)");
}

}  // namespace

bool runs_in(const proto::Stage& stage, int process, const Sites& sites) {
  return stage.kind() == proto::Stage::OUTLET || sites.process_of(stage) == process;
}

std::vector<ItemRoute> item_routes(const proto::Plan& plan, const Sites& sites) {
  std::vector<ItemRoute> routes;
  for (const proto::Stage& stage : plan.stages())
    routes.push_back({.stage = static_cast<int>(routes.size()), .from = sites.process_of(stage)});
  for (const proto::Stage& stage : plan.stages()) {
    for (const int input : stage.inputs()) {
      for (int process = 0; process < sites.processes(); ++process) {
        if (process != routes[input].from && runs_in(stage, process, sites))
          routes[input].readers[process] += stage.replicas();
      }
    }
  }
  std::erase_if(routes, [](const ItemRoute& route) { return route.readers.empty(); });
  return routes;
}

void expect_items_to_cross(const Plan& plan, const Sites& sites) {
  // A saved plan has no types, and is refused for its lack of functions.
  if (callables_of(plan).stages.empty()) return;
  for (const ItemRoute& route : item_routes(proto_of(plan), sites)) {
    const ItemType& type = *callables_of(plan).stages[route.stage]->code.gives;
    if (!type.can_cross()) refuse_route(proto_of(plan), route, sites, type.name());
  }
}

}  // namespace weir::detail
