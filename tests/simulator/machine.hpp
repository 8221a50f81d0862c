#pragma once

// The simulator's own state. One lock guards all of it, and is held while simulated work runs.

#include <deque>
#include <memory>
#include <mutex>
#include <random>
#include <set>

#include "simulator/memory.hpp"
#include "simulator/scheduler.hpp"

namespace weir::simulator {

struct State {
  State();

  std::recursive_mutex mutex;
  Machine machine;
  std::mt19937_64 random;
  Counters counters;
  Memory memory;
  Scheduler scheduler;
  std::set<const void*> handles;  ///< Of all live objects but allocations.

  cudaError_t sticky = cudaSuccess;
  const char* explanation = nullptr;  ///< Of `sticky`, if a violation caused it.
  std::vector<std::string> violations;
  bool has_unread_violations = false;
  bool has_dropped_violations = false;  ///< By a reset, unread.
  std::int64_t work_until_error = 0;
  cudaError_t injected_error = cudaSuccess;
  std::int64_t groups_until_error = 0;
  std::vector<int> processes;  ///< By device. Those beyond its end are in process 0.
  /// By process. Shared by each NCCL group that has ended, and is not on its streams yet.
  std::map<int, std::shared_ptr<void>> starting_groups;
  std::map<int, Point> last_nccl_launches;  ///< By device.

  /// A copy that lasts as long as the process.
  const char* intern(const std::string& text) { return texts_.insert(text).first->c_str(); }
  std::size_t draw(std::size_t count) { return random() % count; }
  bool has_device(int device) const { return device >= 0 && device < machine.devices; }
  int process_of(int device) const { return device < std::ssize(processes) ? processes[device] : 0; }

 private:
  std::set<std::string> texts_;
};

State& state();

/// What CUDA keeps for each host thread.
struct HostThread {
  int device = 0;
  /// The runtime binds one when it needs it. The libraries launch through the driver, which does not.
  bool has_context = false;
  cudaError_t last_error = cudaSuccess;
  Queue* capturing = nullptr;
};

HostThread& host_thread();

/// Whether this is the last of the events that were `left`. At 0 nothing is being counted.
inline bool count_down(std::int64_t& left) {
  if (left <= 0) return false;
  return --left == 0;
}

/// Records a violation, and gives the error that it causes.
cudaError_t violate(const std::string& what);
/// Whether an injected error is due, in which case it is now sticky. Called once for each work that runs.
bool fails_now();

/// Runs the body of a call that must work even after a sticky error, such as one that destroys something.
template <class F>
cudaError_t call_despite_failure(F body) {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  cudaError_t status = all.machine.has_driver ? body(all) : cudaErrorInsufficientDriver;
  if (all.sticky != cudaSuccess) status = all.sticky;
  if (status != cudaSuccess && status != cudaErrorNotReady) host_thread().last_error = status;
  return status;
}

/// Runs the body of a call of the CUDA runtime.
template <class F>
cudaError_t call(F body) {
  return call_despite_failure([&](State& all) -> cudaError_t {
    if (all.machine.devices == 0) return cudaErrorNoDevice;
    host_thread().has_context = true;
    return all.sticky == cudaSuccess ? body(all) : all.sticky;
  });
}

/// The queue of a stream, where null is the current device's own. A dead stream is a violation, and null.
Queue* queue_of(cudaStream_t stream);
/// For calls that a capturing thread may not make: whether this one captures, which spoils the capture.
bool spoils_capture();
/// For calls that may wait for a GPU and block launches meanwhile: a violation if NCCL is starting a group.
void expect_no_starting_group(const std::string& what);
/// Enqueues the work, or captures it.
cudaError_t submit(Queue& queue, Work work);

}  // namespace weir::simulator
