#pragma once

#include <functional>
#include <span>

// NCCL starts a group's kernels one GPU after another, and the first wait for the last. If another thread
// meanwhile allocates, frees or loads a kernel, the driver may wait for the first and keep the last from
// starting, for ever. So such calls and groups take turns. The gate is the process's, as the driver is.
//
// A group closes it for all its back end's GPUs. That leaves out only those of a job's other ranks, which
// the group may be waiting for, and which may be threads of this process.
namespace weir::detail::cuda_kernels {

/// Held over calls that may make the driver wait for a GPU. Any number of threads may, and they may nest.
class DriverTurn {
 public:
  explicit DriverTurn(int ordinal);
  /// For the thread's current GPU.
  DriverTurn();
  ~DriverTurn();
  DriverTurn(const DriverTurn&) = delete;
  DriverTurn& operator=(const DriverTurn&) = delete;

 private:
  int ordinal_;
};

/// Held until a group is on all its streams, by one thread, which has and takes no `DriverTurn`.
class GroupTurn {
 public:
  /// Calls `check` now and then while it waits, since the driver may be waiting for a group that has failed.
  /// The ordinals must outlive it.
  GroupTurn(std::span<const int> ordinals, const std::function<void()>& check);
  ~GroupTurn();
  GroupTurn(const GroupTurn&) = delete;
  GroupTurn& operator=(const GroupTurn&) = delete;

 private:
  std::span<const int> ordinals_;
};

}  // namespace weir::detail::cuda_kernels
