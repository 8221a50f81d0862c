#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <weir/kernels/cuda/gpu_backend.hpp>

namespace weir::detail {

/// A session's back ends, and all the streams that it has made on them.
class Devices {
 public:
  explicit Devices(std::unique_ptr<Backend> cpu) : cpu_(std::move(cpu)) {}

  /// The first call for a GPU opens the CUDA plug-in, or throws `RunError`. After that, any thread may call.
  Backend& backend(Device device);
  GpuBackend& gpus();
  bool has_gpus() const { return cuda_ != nullptr; }
  /// Says that any GPUs are other processes', so nothing needs to be pinned here.
  void forgo_gpus() { pins_ = false; }
  /// Host memory that GPUs copy to or from is `pinned`.
  std::shared_ptr<std::byte> allocate(Device device, std::size_t bytes, bool pinned);

  Stream& new_stream(Device device);
  /// These two are for times when no step is running. The copy is complete when it returns.
  void copy(Device device, std::byte* to, const std::byte* from, std::size_t bytes);
  void synchronize();
  /// For when no network is left to use them.
  void drop_streams();

 private:
  std::unique_ptr<Backend> cpu_;
  std::unique_ptr<GpuBackend> cuda_;
  bool pins_ = true;
  std::vector<std::unique_ptr<Stream>> streams_;
  std::map<Device, Stream*> for_copies_;
  std::mutex mutex_;  // The session may stop in the middle of a copy.
};

}  // namespace weir::detail
