#pragma once

#include <cstddef>
#include <limits>
#include <string>
#include <string_view>

namespace weir::detail::cpu_kernels {

/// How much of the machine a process may use.
struct Allowance {
  int cores = std::numeric_limits<int>::max();
  std::size_t memory_bytes = std::numeric_limits<std::size_t>::max();
};

/// The tightest limits of the control groups, v1 or v2, that the file `membership` lists, and of their
/// ancestors under `mount`. Part of a core counts as one. What cannot be read sets no limit.
Allowance cgroup_allowance(const std::string& membership, const std::string& mount);

/// The cores of whatever started this process's rank: its nearest ancestor, from `parent` up, whose
/// environment lacks `rank_variable`. `proc` is where procfs is mounted. 0 if that cannot be told.
int launcher_cores(const std::string& proc, int parent, std::string_view rank_variable);

/// What each of `processes` may use, of `own` cores that it is bound to. Launchers bind them to parts of
/// their own cores, which may overlap, or not at all. They share the `quota`.
int share_of_cores(int own, int launcher, int quota, int processes);

/// This process's: its control groups, the calling thread's affinity mask and the physical memory. The cores
/// are shared with its job's other processes on this host.
Allowance machine_allowance();

}  // namespace weir::detail::cpu_kernels
