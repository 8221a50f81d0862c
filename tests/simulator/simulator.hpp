#pragma once

// A simulated CUDA machine. It defines the CUDA runtime's own functions; this header has what the stand-ins
// for NVIDIA's libraries build on, and what tests control it with. Any thread may call any of it.
//
// Streams are queues that run late, in a seeded order, on whichever thread waits or polls. A device address
// is not a host address, so host code that dereferences one crashes. Each access is checked when it is
// enqueued: it must lie in one allocation that the device can reach, and be ordered after every conflicting
// access by a stream, an event or a host synchronization. Breaking a rule is a *violation*: it is recorded
// and printed, and from then on every call fails with an error whose string explains it.

#include <cuda_runtime_api.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace weir::simulator {

// For stand-ins.

struct Access {
  enum class Mode : std::uint8_t { read, write, unordered };

  const void* address = nullptr;
  std::size_t bytes = 0;
  Mode mode = Mode::read;
};

inline Access reads(const void* address, std::size_t bytes) { return {address, bytes, Access::Mode::read}; }
/// Allows reading too.
inline Access writes(const void* address, std::size_t bytes) { return {address, bytes, Access::Mode::write}; }

/// Enqueues `work`, or captures it, as a launch on a stream of the current device. It runs later, once for
/// each replay, so it owns all that it uses; it calls nothing of CUDA's. Empty accesses are ignored.
cudaError_t enqueue(cudaStream_t stream, std::string name, std::vector<Access> accesses,
                    std::function<void()> work);

/// Only inside `work`: the memory behind an address in one of its accesses, or null for an empty access.
void* resolve_address(const void* address);
template <class T>
T* resolve(T* address) {
  return static_cast<T*>(resolve_address(address));
}

/// Records a violation, from inside `work` or outside it.
void report_violation(const std::string& what);
/// A violation unless the thread has selected a device, or has used one through the runtime.
void expect_context(const std::string& library);
/// Adds one to `Counters::calls[name]`.
void count_call(const std::string& name);

// For tests.

struct Machine {
  /// Negative: WEIR_SIMULATOR_DEVICES, or else 8.
  int devices = -1;
  bool has_driver = true;
  bool has_peer_access = true;
  /// Without one, NCCL's communicators fail to start.
  bool has_nccl_transport = true;
  std::size_t memory_bytes = std::size_t{16} << 30;  ///< Of each device.
  int multiprocessors = 2;
  /// Of the order of streams, blocks and threads. Negative: WEIR_SIMULATOR_SEED, or else 0.
  std::int64_t seed = -1;
  /// How long a wait may be stuck on something that another host thread could still do.
  std::chrono::milliseconds patience{10'000};
};

/// Drops queued work, errors, violations, injected failures and counters. Streams, events and memory that
/// are still alive stay valid. No other thread may be using the simulator.
void reset(const Machine& machine = {});

struct Counters {
  /// Calls that block on a device: the three `Synchronize`s, frees, and copies with pageable memory.
  std::int64_t host_synchronizations = 0;
  /// Of events and streams. One that never had work can tell only whether its device has failed, and is left
  /// out.
  std::int64_t event_queries = 0;
  std::int64_t device_allocations = 0;
  std::int64_t pinned_allocations = 0;
  std::int64_t launches = 0;  ///< Kernels and library calls, neither captured nor replayed.
  std::int64_t graph_launches = 0;
  std::int64_t copies_to_device = 0;
  std::int64_t copies_to_host = 0;
  std::int64_t copies_on_device = 0;
  std::int64_t copies_between_devices = 0;
  /// By name: kernels and library calls as they are enqueued or captured, such as "ncclAllReduce".
  std::map<std::string, std::int64_t> calls;
};

Counters counters();
/// A violation that is not read here, before any reset, makes the process exit with status 1.
std::vector<std::string> violations();
/// Allocations, streams, events, graphs and communicators that have not been destroyed.
std::int64_t live_objects();

/// The `nth` launch, copy or collective to run from now, counting from 1, fails with a sticky `error`.
void inject_cuda_error(std::int64_t nth, cudaError_t error = cudaErrorLaunchFailure);
/// The `nth` NCCL group to be enqueued from now never ends until it is aborted, and one of its communicators
/// reports an asynchronous error.
void inject_nccl_error(std::int64_t nth);

}  // namespace weir::simulator
