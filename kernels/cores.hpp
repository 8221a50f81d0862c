#pragma once

namespace weir {

/// The cores that the calling thread's affinity mask and the process's CPU quota allow, or its share of them
/// if its job has other processes on this host. At least 1. A session divides these among its CPU devices.
int available_cores();

}  // namespace weir
