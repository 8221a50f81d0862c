#pragma once

namespace weir {

/// A process's place in its job.
struct Process {
  /// From 0 to `count` - 1.
  int rank = 0;
  int count = 1;
  /// The same, among the job's processes on this host.
  int local_rank = 0;
  int local_count = 1;

  bool operator==(const Process&) const = default;
};

/// Reads the environment that `weir launch`, `torchrun`, `mpirun` or `srun` set; the first of them that is
/// found counts. A program that none of them started is rank 0 of 1. Throws `Error` for a bad value.
Process this_process();

}  // namespace weir
