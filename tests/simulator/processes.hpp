#pragma once

#include <vector>

namespace weir::simulator {

/// Has threads stand for processes, until the next `reset`: `processes` gives the one that has each device.
/// A thread belongs to the process of its current device. Work may use only the memory of its own process,
/// pinned memory included, and one process's allocations and frees do not disturb another.
void split_into_processes(std::vector<int> processes);

}  // namespace weir::simulator
