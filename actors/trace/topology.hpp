#pragma once

#include <optional>
#include <vector>

#include <weir/graph/plan.hpp>
#include <weir/graph/plan/sites.hpp>

namespace weir::detail::trace {

class Header;

/// The stages of a job's only `job.steps`, which then stand for the program's side of its steps.
struct StepStages {
  int submit = 0;
  int await = 0;
};
std::optional<StepStages> step_stages(const Plan& plan);

/// Whether any stage submits steps. In the other ranks, a deputy then does, and nothing waits for them.
bool has_steps_in_flows(const Plan& plan);

/// A session's nodes, registers and hosts, in all its processes, without the saved plans and the starts. Each
/// job has, in this order: its tasks; a receive for each send among those; its stages; and if it has tasks,
/// for each rank the program's submit and await, except where stages or a deputy take their place.
Header topology_of(const std::vector<Plan>& plans, int cores, const Sites& sites = {});

}  // namespace weir::detail::trace
