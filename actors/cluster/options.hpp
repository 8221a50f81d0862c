#pragma once

#include <chrono>
#include <string>

namespace weir {

/// How a session finds the other processes of its job. Whatever is left empty or 0 comes from the
/// environment, as `weir launch`, `torchrun`, `mpirun` and `srun` set it, or else has its default.
struct ClusterOptions {
  /// 1 keeps a session to this process, whatever started it.
  int processes = 0;
  /// This process's number, from 0. It counts only if `processes` is set too.
  int rank = 0;
  /// Where rank 0 listens, and the others look for it. The default is loopback.
  std::string address{};
  int port = 0;
  /// Where this process listens for the others. The default is the address by which it reached rank 0.
  std::string own_address{};
  /// The same in every process, and needed beyond loopback. It is never sent.
  std::string secret{};
  /// How long to wait for all the processes to start.
  std::chrono::milliseconds start_timeout{0};
  /// How long a process may be silent before it counts as lost. Its kernels may take any time.
  std::chrono::milliseconds timeout{0};
  /// How many devices of each kind a process has. With 0, those that the plans number are shared out evenly.
  int devices_per_process = 0;
  /// Whether a step fails if the processes feed it different data. Without the check, a process needs to
  /// fill in only the parts of a feed that its own devices read.
  bool compare_feeds = true;
};

}  // namespace weir
