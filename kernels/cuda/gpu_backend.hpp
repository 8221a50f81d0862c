#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <weir/kernels/backend.hpp>

namespace weir::detail {

/// The CUDA back end. A `Device` has the job's number for a GPU, and CUDA has its own, the *ordinal*. The two
/// are equal unless the job has several processes.
class GpuBackend : public Backend {
 public:
  /// What tells each GPU that this process sees, by ordinal, from every other GPU on any host.
  virtual std::vector<std::string> identities() const = 0;
  /// For before any other use. Leaves the back end only these GPUs, as `cuda:first` and those that follow.
  virtual void renumber(int first, std::vector<int> ordinals) = 0;

  /// Of all its GPUs.
  virtual const std::vector<int>& ordinals() const = 0;
  virtual bool is_elsewhere(Device device) const = 0;
  /// Throws `RunError` for a GPU that it does not have.
  virtual int ordinal_of(Device device) const = 0;
  /// Such as "cuda:1", or "cuda:5 (GPU 1 of this process)".
  virtual std::string name_of(Device device) const = 0;

  /// Where its communicators find the state that they share.
  std::mutex collectives_mutex;
  std::weak_ptr<void> collectives;
};

}  // namespace weir::detail
