#include <algorithm>

#include <weir/kernels/cuda/check.hpp>
#include <weir/kernels/cuda/device_guard.hpp>
#include <weir/kernels/cuda/gate.hpp>
#include <weir/kernels/cuda/gpu.hpp>
#include <weir/kernels/cuda/stream.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::cuda_kernels {

Gpu::Gpu(int index, Monitor& monitor) : index_(index), monitor_(monitor) {
  const DeviceGuard guard(index_);
  const std::shared_ptr<std::byte> memory = allocate_pinned(sizeof(Fault));
  void* mapped = nullptr;
  check(cudaHostGetDevicePointer(&mapped, memory.get(), 0), "map host memory");
  fault_ = static_cast<Fault*>(mapped);
  monitor.add({memory, new (memory.get()) Fault});
}

Gpu::~Gpu() {
  const DriverTurn turn(index_);  // Handles and plans free memory and unload code.
  const DeviceGuard guard(index_, std::nothrow);
  shared_.clear();
}

std::shared_ptr<std::byte> Gpu::allocate(std::size_t bytes) const {
  const DriverTurn turn(index_);
  const DeviceGuard guard(index_);
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, std::max<std::size_t>(bytes, 1));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    std::size_t free = 0;
    std::size_t total = 0;
    cudaMemGetInfo(&free, &total);
    fail<RunError>("cuda:{} cannot get {} bytes of memory: {} of its {} are free", index_, bytes, free,
                   total);
  }
  check(status, "allocate memory");
  return {static_cast<std::byte*>(memory), [index = index_](std::byte* start) {
            const DriverTurn waiting(index);
            const DeviceGuard freeing(index, std::nothrow);
            cudaFree(start);
          }};
}

std::shared_ptr<std::byte> Gpu::allocate_pinned(std::size_t bytes) const {
  const DriverTurn turn(index_);
  const DeviceGuard guard(index_);
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, std::max<std::size_t>(bytes, 1), cudaHostAllocPortable | cudaHostAllocMapped),
        fmt::format("pin {} bytes of host memory", bytes));
  return {static_cast<std::byte*>(memory), [index = index_](std::byte* start) {
            const DriverTurn waiting(index);
            const DeviceGuard freeing(index, std::nothrow);
            cudaFreeHost(start);
          }};
}

std::shared_ptr<std::byte> Gpu::upload(std::span<const std::byte> bytes) {
  std::shared_ptr<std::byte> memory = allocate(bytes.size());
  const std::unique_ptr<Stream> stream = make_gpu_stream(*this);
  stream->copy(memory.get(), bytes.data(), bytes.size());
  stream->synchronize();
  return memory;
}

}  // namespace weir::detail::cuda_kernels
