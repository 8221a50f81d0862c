#pragma once

#include <exception>
#include <functional>
#include <thread>

#include <weir/boxing/nccl/nccl.hpp>

namespace weir::detail {

/// Looks after a process's exchanges with the GPUs of others. A failure of NCCL or of a GPU shows only to
/// whoever asks, and a process that has enqueued its steps asks no more, while the others wait for its parts.
class GpuSentry {
 public:
  /// The communicator must outlive it.
  explicit GpuSentry(GpuCommunicator& communicator) : communicator_(communicator) {}

  /// Calls `on_failure` at most once, on a thread of its own.
  void start(std::function<void(const std::exception_ptr&)> on_failure);
  /// Ends the exchanges for good, and every wait for this process's GPUs. Returns once those are idle.
  void abort(const std::exception_ptr& cause);

 private:
  GpuCommunicator& communicator_;
  std::jthread thread_;
};

}  // namespace weir::detail
