#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include <weir/kernels/cuda/check.hpp>
#include <weir/kernels/cuda/cublas.hpp>
#include <weir/kernels/cuda/event.hpp>
#include <weir/kernels/cuda/factories.hpp>
#include <weir/kernels/cuda/gate.hpp>
#include <weir/kernels/cuda/gpu.hpp>

namespace weir::detail::cuda_kernels {
namespace {

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "ask a stream");
  return status != cudaStreamCaptureStatusNone;
}

std::byte* aligned_for_cublas(std::byte* address) {
  return address + (-reinterpret_cast<std::uintptr_t>(address) & (cublas_alignment - 1));
}

class Matmul final : public CatalogKernel {
 public:
  Matmul(const KernelSpec& spec, Gpu& gpu)
      : CatalogKernel(spec),
        gpu_(gpu),
        handle_(is_floating(spec.outputs[0].dtype) ? &gpu.shared<CublasHandle>() : nullptr),
        cublas_bytes_(cublas_workspace_bytes(spec)),
        transposes_a_(flag(spec.attributes, "transpose_a")),
        transposes_b_(flag(spec.attributes, "transpose_b")),
        allows_tf32_(flag(spec.attributes, "tf32")),
        times_algorithms_(flag(spec.attributes, "time_algorithms")) {
    // cuBLASLt's own is max(x, 0), which may turn NaN into 0 and hide that training has diverged.
    if (flag(spec.attributes, "relu")) relu_ = make_formula({"relu", {}, spec.outputs, spec.outputs}, gpu);
  }

  void run(const Launch& launch) override {
    if (launch.outputs[0].shape.elements() == 0) return;
    const DriverTurn turn(gpu_.index());
    Product product{.a = launch.inputs[0],
                    .b = launch.inputs[1],
                    .output = launch.outputs[0],
                    .bias = launch.inputs.size() > 2 ? launch.inputs[2].data : nullptr,
                    .transposes_a = transposes_a_,
                    .transposes_b = transposes_b_,
                    .accumulates = launch.accumulate,
                    .stream = stream_of(launch)};
    if (!multiply_in_cublas(product, launch.workspace)) {
      product = start_from_bias(product);
      if (!multiply_in_cublas(product, launch.workspace)) multiply_plainly(product);
    }
    if (relu_) relu_->run({.inputs = launch.outputs, .outputs = launch.outputs, .stream = launch.stream});
  }

 private:
  using Algorithm = cublasLtMatmulAlgo_t;

  // Enqueues nothing, and says so, if cuBLASLt has no algorithm for it.
  bool multiply_in_cublas(const Product& product, std::byte* workspace) {
    if (handle_ == nullptr || product.inner() == 0 || !std::in_range<std::int32_t>(product.matrices()))
      return false;
    workspace = aligned_for_cublas(workspace);
    CublasProduct call(*handle_, product, allows_tf32_, {workspace, cublas_bytes_});
    auto known = algorithms_.find(call.key());
    if (known == algorithms_.end())
      known = algorithms_.emplace(call.key(), choose(call, product, workspace + cublas_bytes_)).first;
    if (known->second) call.enqueue(*known->second, product.output.data);
    return known->second.has_value();
  }

  // Trials of a product that accumulates write to `spare`, which has room for an output.
  std::optional<Algorithm> choose(CublasProduct& call, const Product& product, std::byte* spare) const {
    constexpr int most_trials = 8;
    const bool times = times_algorithms_ && !is_capturing(product.stream);
    const std::vector<Algorithm> candidates = call.algorithms(times ? most_trials : 1);
    if (candidates.empty()) return std::nullopt;
    if (candidates.size() == 1) return candidates[0];

    std::byte* output = product.accumulates ? spare : product.output.data;
    GpuEvent start(gpu_, Backend::Timing::on);
    GpuEvent end(gpu_, Backend::Timing::on);
    std::vector<std::chrono::nanoseconds> durations;
    for (const Algorithm& candidate : candidates) {
      constexpr int repeats = 3;
      call.enqueue(candidate, output);  // The first run also loads its code.
      start.record(product.stream);
      for (int repeat = 0; repeat < repeats; ++repeat) call.enqueue(candidate, output);
      end.record(product.stream);
      end.synchronize();
      durations.push_back(end.since(start));
    }
    return candidates[std::ranges::min_element(durations) - durations.begin()];
  }

  Gpu& gpu_;
  const CublasHandle* handle_;  // Null for integers.
  std::size_t cublas_bytes_;
  bool transposes_a_;
  bool transposes_b_;
  bool allows_tf32_;
  bool times_algorithms_;
  KernelPointer relu_;
  std::map<CublasProduct::Key, std::optional<Algorithm>> algorithms_;
};

}  // namespace

KernelPointer make_matmul(const KernelSpec& spec, Gpu& gpu) { return std::make_unique<Matmul>(spec, gpu); }

}  // namespace weir::detail::cuda_kernels
