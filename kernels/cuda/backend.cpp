#include <weir_cuda_version.hpp>

#include <map>
#include <mutex>
#include <numeric>
#include <optional>

#include <weir/kernels/cuda/check.hpp>
#include <weir/kernels/cuda/device_guard.hpp>
#include <weir/kernels/cuda/event.hpp>
#include <weir/kernels/cuda/factories.hpp>
#include <weir/kernels/cuda/gate.hpp>
#include <weir/kernels/cuda/plugin.hpp>
#include <weir/kernels/cuda/stream.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::cuda_kernels {
namespace {

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return 0;
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    int version = 0;
    cudaDriverGetVersion(&version);
    if (version == 0 || status == cudaErrorStubLibrary)
      throw RunError("this machine has no NVIDIA driver; install one, or place the job on the CPU");
    fail<RunError>("the NVIDIA driver is for CUDA {}.{}, but weir's plug-in needs CUDA {}; update the driver",
                   version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
  }
  check(status, "count the GPUs");
  return count;
}

// Copies work without it, only more slowly, so a refusal is no failure. It may also be on already.
void try_peer_access(int from, int to) {
  const DeviceGuard guard(from);
  int is_possible = 0;
  if (cudaDeviceCanAccessPeer(&is_possible, from, to) == cudaSuccess && is_possible != 0)
    cudaDeviceEnablePeerAccess(to, 0);
  cudaGetLastError();
}

class CudaBackend final : public GpuBackend {
 public:
  CudaBackend() : ordinals_(count_gpus()) { std::iota(ordinals_.begin(), ordinals_.end(), 0); }

  std::vector<std::string> identities() const override {
    std::vector<std::string> identities;
    for (int ordinal = 0; ordinal < count_gpus(); ++ordinal) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, ordinal), "identify a GPU");
      std::string& identity = identities.emplace_back();
      for (const char byte : properties.uuid.bytes)
        identity += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    }
    return identities;
  }

  void renumber(int first, std::vector<int> ordinals) override {
    first_ = first;
    ordinals_ = std::move(ordinals);
  }

  const std::vector<int>& ordinals() const override { return ordinals_; }
  bool is_elsewhere(Device device) const override { return first_ && !has(device); }

  int ordinal_of(Device device) const override {
    if (device.is_cpu()) fail("the CUDA back end cannot run anything on {}", to_string(device));
    if (is_elsewhere(device)) fail<RunError>("{} belongs to another process", to_string(device));
    if (!has(device)) {
      fail<RunError>("too few GPUs: {} is needed, but this process sees {}; check CUDA_VISIBLE_DEVICES",
                     to_string(device), ordinals_.size());
    }
    return ordinals_[device.index - first_.value_or(0)];
  }

  std::string name_of(Device device) const override {
    if (!first_ || !has(device)) return to_string(device);
    return fmt::format("{} (GPU {} of this process)", to_string(device), ordinal_of(device));
  }

  std::unique_ptr<Kernel> make_kernel(const KernelSpec& spec) const override {
    Gpu& gpu = open(spec.device);
    const DriverTurn turn(gpu.index());
    const DeviceGuard guard(gpu.index());
    return make_gpu_kernel(spec, gpu);
  }

  std::unique_ptr<Stream> make_stream(Device device) override { return make_gpu_stream(open(device)); }

  std::unique_ptr<Event> make_event(Device device, Timing timing) override {
    return std::make_unique<GpuEvent>(open(device), timing);
  }

  std::shared_ptr<std::byte> allocate(Device device, std::size_t bytes) override {
    if (device.is_cpu()) return allocate_pinned(bytes);
    try {
      return open(device).allocate(bytes);
    } catch (const RunError& error) {
      if (!first_) throw;
      fail<RunError>("{}; that is this process's number for the job's {}", error.what(), to_string(device));
    }
  }

  std::shared_ptr<std::byte> allocate_pinned(std::size_t bytes) override {
    std::unique_lock lock(mutex_);
    const int in_use = gpus_.empty() ? first_.value_or(0) : gpus_.begin()->first;
    lock.unlock();
    return open({Device::Kind::cuda, in_use}).allocate_pinned(bytes);
  }

  std::size_t capacity_bytes(Device device) const override {
    const DeviceGuard guard(open(device).index());
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "tell how much memory is free");
    return free;
  }

  std::shared_ptr<void> watch(const std::function<void()>& check) override { return monitor_.watch(check); }

 private:
  bool has(Device device) const {
    const int first = first_.value_or(0);
    return device.index >= first && device.index - first < std::ssize(ordinals_);
  }

  // A GPU is left alone until it is first named: a context takes time and memory.
  Gpu& open(Device device) const {
    const int ordinal = ordinal_of(device);
    const DriverTurn turn(ordinal);
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = gpus_.try_emplace(device.index, ordinal, monitor_);
    for (const auto& [number, other] : gpus_) {
      if (!is_new || number == device.index) continue;
      try_peer_access(other.index(), ordinal);
      try_peer_access(ordinal, other.index());
    }
    return entry->second;
  }

  std::optional<int> first_;  // None if the job has no other process.
  std::vector<int> ordinals_;
  mutable Monitor monitor_;
  mutable std::mutex mutex_;
  mutable std::map<int, Gpu> gpus_;  // By the job's numbers.
};

}  // namespace
}  // namespace weir::detail::cuda_kernels

const char* weir_cuda_version() { return weir::detail::cuda_plugin_version; }

weir::detail::GpuBackend* weir_cuda_make_backend() { return new weir::detail::cuda_kernels::CudaBackend; }
