#include <fmt/format.h>

#include <algorithm>

#include <weir/actors/job_names.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

std::string job_names(const std::vector<Plan>& plans) {
  std::vector<std::string_view> names;
  names.reserve(plans.size());
  for (const Plan& plan : plans) names.emplace_back(plan.name());
  return fmt::format("\"{}\"", fmt::join(names, "\", \""));
}

std::size_t find_job(const std::vector<Plan>& plans, std::string_view name) {
  const auto found = std::ranges::find(plans, name, &Plan::name);
  if (found == plans.end()) fail("there is no job \"{}\"; the session has {}", name, job_names(plans));
  return found - plans.begin();
}

}  // namespace weir::detail
