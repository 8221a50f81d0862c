#pragma once

#include <functional>
#include <string>

#include <weir/boxing/communicator.hpp>

namespace weir::detail {

/// Moves shards among GPUs. It does the share of those that its back end has; the others are in other
/// processes, which must run the same exchanges in the same order.
class GpuCommunicator : public Communicator {
 public:
  /// What one process of a clique makes, and all of them pass to `join`.
  virtual std::string make_clique_id() = 0;
  /// Connects to the other processes of a clique, which must all join their cliques in one order. Calls
  /// `check` now and then while it waits for them, and gives up if that throws. Throws `RunError`.
  virtual void join(const std::vector<Device>& clique, const std::string& id,
                    const std::function<void()>& check) = 0;
  /// Throws `RunError` if NCCL or one of the back end's GPUs has failed. Never waits.
  virtual void check_health() = 0;
  /// Has all the back end's communicators fail with `cause`, and returns once their GPUs are idle.
  virtual void abort(const std::string& cause) noexcept = 0;
};

/// `devices` are distinct GPUs, and `backend` is the CUDA back end, which must outlive the communicator. Each
/// of its GPUs that holds a source or a target is a party to a call.
///
/// A *clique* is the devices, or one of the `nccl_teams` of a conversion. One that reaches into another
/// process must be joined before it is used, and destroying the communicator then aborts it.
///
/// Once NCCL or one of the GPUs has failed, all the back end's communicators are aborted, and until they are
/// destroyed their calls and every wait on the back end throw `RunError`.
std::unique_ptr<GpuCommunicator> make_nccl_communicator(Backend& backend, const std::vector<Device>& devices);

/// The devices that may call one of NCCL's collectives together, whatever the shape. Needs no plug-in.
std::vector<std::vector<Device>> nccl_teams(const Conversion& conversion, DType dtype);

/// What the communicator needs on each target, for any shape up to `largest`. Needs no plug-in.
std::size_t exchange_workspace_bytes(const Conversion& conversion, const Whole& largest, DType dtype);

}  // namespace weir::detail

/// Exported by the plug-in. The caller owns the result.
extern "C" weir::detail::GpuCommunicator* weir_cuda_make_communicator(
    weir::detail::Backend& backend, const std::vector<weir::Device>& devices);
