#include <nvtx3/nvToolsExt.h>

#include <exception>
#include <mutex>
#include <type_traits>
#include <utility>

#include <weir/kernels/cuda/blocks.hpp>
#include <weir/kernels/cuda/check.hpp>
#include <weir/kernels/cuda/device_guard.hpp>
#include <weir/kernels/cuda/event.hpp>
#include <weir/kernels/cuda/gate.hpp>
#include <weir/kernels/cuda/stream.hpp>

namespace weir::detail::cuda_kernels {
namespace {

class GpuStream final : public Stream {
 public:
  explicit GpuStream(Gpu& gpu) : gpu_(gpu) {
    const DeviceGuard guard(gpu_.index());
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "make a stream");
  }

  ~GpuStream() override {
    const DeviceGuard guard(gpu_.index(), std::nothrow);
    cudaStreamDestroy(stream_);
  }

  GpuStream(const GpuStream&) = delete;
  GpuStream& operator=(const GpuStream&) = delete;

  void launch(Kernel& kernel, const Launch& launch) override {
    const DeviceGuard guard = begin_work();
    Launch on_stream = launch;
    on_stream.stream = stream_;
    kernel.run(on_stream);
  }

  // The runtime tells from the addresses where they are, and goes through the host if two GPUs are not peers.
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes == 0 || to == from) return;
    const DeviceGuard guard = begin_work();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy");
  }

  void sum(const BlockSum& blocks) override {
    const DriverTurn turn(gpu_.index());
    const DeviceGuard guard = begin_work();
    sum_blocks(blocks, stream_);
  }

  void record(Event& event) override {
    const DeviceGuard guard = begin_work();
    dynamic_cast<GpuEvent&>(event).record(stream_, stamp_);
  }

  void wait(Event& event) override {
    const DeviceGuard guard = begin_work();
    if (const auto* own = dynamic_cast<GpuEvent*>(&event)) {
      check(cudaStreamWaitEvent(stream_, own->handle(), 0), "have a stream wait");
    } else {
      event.synchronize();
    }
  }

  void synchronize() override {
    const DeviceGuard guard = begin_work();
    gpu_.monitor().wait([this] { return cudaStreamQuery(stream_); },
                        std::exchange(stamp_, Monitor::unconcerned));
  }

  std::unique_ptr<Recording> capture(const std::function<void()>& enqueue) override;
  void begin_range(const std::string& name) override { nvtxRangePushA(name.c_str()); }
  void end_range() override { nvtxRangePop(); }
  void* handle() const override { return stream_; }

  void replay(cudaGraphExec_t graph) {
    const DeviceGuard guard = begin_work();
    check(cudaGraphLaunch(graph, stream_), "replay a graph");
  }

 private:
  DeviceGuard begin_work() {
    if (stamp_ == Monitor::unconcerned) stamp_ = gpu_.monitor().stamp();
    return DeviceGuard(gpu_.index());
  }

  Gpu& gpu_;
  cudaStream_t stream_ = nullptr;
  Monitor::Stamp stamp_ = Monitor::unconcerned;  // Of all the work since the last `synchronize`.
};

class GraphRecording final : public Recording {
 public:
  GraphRecording(GpuStream& stream, int device, cudaGraph_t graph) : stream_(stream), device_(device) {
    const DriverTurn turn(device_);
    check(cudaGraphInstantiate(&executable_, graph, 0), "instantiate a graph");
  }

  ~GraphRecording() override {
    const DriverTurn turn(device_);
    const DeviceGuard guard(device_, std::nothrow);
    cudaGraphExecDestroy(executable_);
  }

  GraphRecording(const GraphRecording&) = delete;
  GraphRecording& operator=(const GraphRecording&) = delete;

  void replay() override { stream_.replay(executable_); }

 private:
  GpuStream& stream_;
  int device_;
  cudaGraphExec_t executable_ = nullptr;
};

// In the global mode, an allocation or a poll on any other thread would fail, and spoil the capture too.
std::unique_ptr<Recording> GpuStream::capture(const std::function<void()>& enqueue) {
  const DeviceGuard guard(gpu_.index());
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "begin a capture");
  std::exception_ptr failure;
  try {
    enqueue();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_, &graph);
  const std::unique_ptr<std::remove_pointer_t<cudaGraph_t>, cudaError_t (*)(cudaGraph_t)> owner(
      graph, cudaGraphDestroy);
  // Any thread spoils it by synchronizing the device. A failure with another cause recurs without a capture.
  if (status == cudaErrorStreamCaptureInvalidated) {
    cudaGetLastError();
    return nullptr;
  }
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "capture a graph");
  return std::make_unique<GraphRecording>(*this, gpu_.index(), graph);
}

}  // namespace

std::unique_ptr<Stream> make_gpu_stream(Gpu& gpu) {
  // Left to itself, NVTX would start in whichever thread came first, while others read its table.
  static std::once_flag nvtx_started;
  std::call_once(nvtx_started, [] { nvtxInitialize(nullptr); });
  return std::make_unique<GpuStream>(gpu);
}

}  // namespace weir::detail::cuda_kernels
