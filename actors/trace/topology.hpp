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

/// A session's nodes, registers and hosts, without the saved plans and the starts. For each job there are its
/// tasks, then its stages, and then, if it has tasks and no `step_stages`, the program's submit and await.
Header topology_of(const std::vector<Plan>& plans, int cores, const Sites& sites = {});

}  // namespace weir::detail::trace
