#pragma once

#include <functional>

#include <weir/actors/cluster/options.hpp>

namespace support {

/// A loopback port for a job. The system gives it to nobody else for the next minute.
int free_port();

/// Complete options for rank 0 of a job on loopback, with a port and a secret of its own.
weir::ClusterOptions loopback_cluster(int processes);

/// Runs the function as each rank of a job, on a thread each, and rethrows the first exception.
void on_ranks(int processes, const std::function<void(const weir::ClusterOptions&)>& function);

}  // namespace support
