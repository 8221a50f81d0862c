#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <weir/graph/plan.hpp>

namespace weir::detail {

/// The number of the plan of this name. Throws `Error` if there is none.
std::size_t find_job(const std::vector<Plan>& plans, std::string_view name);
/// Such as `"train", "test"`.
std::string job_names(const std::vector<Plan>& plans);

}  // namespace weir::detail
