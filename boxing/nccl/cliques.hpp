#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <weir/kernels/cuda/gpu_backend.hpp>

namespace weir::detail {

/// Throws `RunError` unless the call succeeded or is in progress. `action` completes "NCCL could not ...".
void check_nccl(ncclResult_t status, std::string_view action);

/// GPUs that communicate, with NCCL's communicator for each that is in this process.
struct Clique {
  std::vector<Device> devices;
  std::vector<ncclComm_t> ranks;  ///< Null for the others.
  bool spans_processes = false;
};

/// All of a back end's cliques. Any thread may call it.
///
/// They have one owner for two reasons. Groups are enqueued one at a time, so every GPU gets them in the same
/// order. And they are aborted together, since an abort waits for the GPU, where another clique may be stuck.
class Cliques {
 public:
  /// The same object for as long as anyone holds it.
  static std::shared_ptr<Cliques> of(Backend& backend);

  explicit Cliques(GpuBackend& backend);

  const GpuBackend& backend() const { return backend_; }
  ncclUniqueId make_id();
  /// Calls `check`, if any, while it waits. Throws `RunError` if NCCL cannot join the devices, and after any
  /// failure.
  const Clique& open(const std::vector<Device>& devices, const ncclUniqueId& id,
                     const std::function<void()>& check = {});
  /// Returns once the `calls`, as one group, are on their streams. Throws as `open` does.
  void enqueue(const std::function<void()>& calls);
  /// Waits for the clique's work, or aborts it. It never waits for another process.
  void close(const Clique& clique) noexcept;
  /// These two are as `GpuCommunicator` has them.
  void check_health();
  void abort(const std::string& cause) noexcept;

 private:
  enum class Patience : std::uint8_t { limited, endless };

  void guarded(const std::function<void()>& body);
  void settle(std::string_view action, Patience patience, const std::function<void()>& check = {});
  bool poll(std::string_view action);
  void probe_gpus();
  void abort_all();
  void await_gpus() noexcept;

  GpuBackend& backend_;
  std::mutex mutex_;  // Over every call of NCCL's: not even its polls may run in parallel.
  std::list<Clique> cliques_;
  std::map<Device, std::unique_ptr<Stream>> probes_;  // Idle, and only asked whether their GPUs still work.
  std::chrono::steady_clock::time_point next_probe_;
  std::string failure_;  // Written once, before the flag.
  std::atomic<bool> has_failed_ = false;
  std::once_flag abort_asked_;
  std::string abort_cause_;  // Likewise.
  std::atomic<bool> must_abort_ = false;
  std::shared_ptr<void> watch_;  // Last, so that it ends first.
};

}  // namespace weir::detail
