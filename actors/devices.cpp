#include <exception>

#include <weir/actors/devices.hpp>
#include <weir/kernels/cuda/plugin.hpp>

namespace weir::detail {

Backend& Devices::backend(Device device) { return device.is_cpu() ? *cpu_ : gpus(); }

GpuBackend& Devices::gpus() {
  if (!cuda_) cuda_ = make_cuda_backend();
  return *cuda_;
}

std::shared_ptr<std::byte> Devices::allocate(Device device, std::size_t bytes, bool pinned) {
  return pinned && pins_ && device.is_cpu() ? gpus().allocate_pinned(bytes)
                                            : backend(device).allocate(device, bytes);
}

Stream& Devices::new_stream(Device device) {
  return *streams_.emplace_back(backend(device).make_stream(device));
}

void Devices::copy(Device device, std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  Stream*& stream = for_copies_[device];
  if (stream == nullptr) stream = &new_stream(device);
  stream->copy(to, from, bytes);
  stream->synchronize();
}

void Devices::drop_streams() {
  const std::lock_guard lock(mutex_);
  for_copies_.clear();
  streams_.clear();
}

// A device that has failed must not leave the others at work.
void Devices::synchronize() {
  const std::lock_guard lock(mutex_);
  std::exception_ptr first;
  for (const std::unique_ptr<Stream>& stream : streams_) {
    try {
      stream->synchronize();
    } catch (...) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace weir::detail
