// The CUDA runtime: streams, events and graphs.

#include "simulator/machine.hpp"

// NOLINTBEGIN(readability-identifier-naming): CUDA's handles point to structs of these names.

struct CUstream_st {
  weir::simulator::Queue* queue = nullptr;
};

struct CUevent_st {
  int device = 0;
  bool is_timed = false;
  // Of the last record.
  weir::simulator::Point point;
  weir::simulator::Clock clock;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
};

struct CUgraph_st {
  int device = 0;
  std::vector<std::shared_ptr<const weir::simulator::Work>> works;
};

struct CUgraphExec_st {
  CUgraph_st graph;
};

// NOLINTEND(readability-identifier-naming)

namespace weir::simulator {
namespace {

template <class T>
cudaError_t create_handle(T** handle, T value) {
  *handle = new T(std::move(value));
  state().handles.insert(*handle);
  return cudaSuccess;
}

bool is_live(const void* handle, const char* kind) {
  if (state().handles.contains(handle)) return true;
  violate(std::string(kind) + " is used that was never made, or is destroyed");
  return false;
}

template <class T>
cudaError_t destroy_handle(T* handle, const char* kind) {
  if (!is_live(handle, kind)) return state().sticky;
  state().handles.erase(handle);
  delete handle;
  return cudaSuccess;
}

enum class Wait : std::uint8_t { poll, block };

// Takes the clock by value, since another thread may record over it while this one waits.
cudaError_t wait_for(Point point, Clock clock, Wait wait) {  // NOLINT(performance-unnecessary-value-param)
  State& all = state();
  if (spoils_capture()) return cudaErrorStreamCaptureUnsupported;
  if (wait == Wait::block) {
    ++all.counters.host_synchronizations;
    all.scheduler.run_until(point);
  } else {
    if (point.tick > 0) ++all.counters.event_queries;
    if (!all.scheduler.poll(point)) return cudaErrorNotReady;
  }
  all.scheduler.tell_host(clock);
  return cudaSuccess;
}

cudaError_t wait_for(cudaStream_t stream, Wait wait) {
  return call([&](State& all) {
    Queue* queue = queue_of(stream);
    if (queue == nullptr) return all.sticky;
    if (!queue->capture) return wait_for(queue->end(), queue->clock, wait);
    queue->capture->is_spoiled = true;
    return cudaErrorStreamCaptureUnsupported;
  });
}

cudaError_t wait_for(cudaEvent_t event, Wait wait) {
  return call([&](State& all) {
    return is_live(event, "an event") ? wait_for(event->point, event->clock, wait) : all.sticky;
  });
}

}  // namespace

Queue* queue_of(cudaStream_t stream) {
  if (stream == nullptr) return &state().scheduler.default_queue(host_thread().device);
  return is_live(stream, "a stream") ? stream->queue : nullptr;
}

bool spoils_capture() {
  Queue* queue = host_thread().capturing;
  if (queue == nullptr || !queue->capture) return false;
  queue->capture->is_spoiled = true;
  return true;
}

cudaError_t submit(Queue& queue, Work work) {
  const auto shared = std::make_shared<const Work>(std::move(work));
  if (!queue.capture) {
    state().scheduler.push(queue, shared);
    return cudaSuccess;
  }
  queue.capture->works.push_back(shared);
  return queue.capture->is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t enqueue(cudaStream_t stream, std::string name, std::vector<Access> accesses,
                    std::function<void()> work) {
  return call([&](State& all) {
    Queue* queue = queue_of(stream);
    if (queue == nullptr) return all.sticky;
    if (queue->device != host_thread().device) return cudaErrorInvalidResourceHandle;
    if (!queue->capture) ++all.counters.launches;
    const char* lasting = all.intern(name);
    ++all.counters.calls[std::move(name)];
    return submit(*queue, {lasting, std::move(accesses), std::move(work)});
  });
}

}  // namespace weir::simulator

using namespace weir::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call([&](State& all) {
    if (flags != cudaStreamNonBlocking) return violate("only non-blocking streams are simulated");
    return create_handle(stream, {&all.scheduler.open(host_thread().device)});
  });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return call([&](State&) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return call([&](State&) {
    if (const Queue* queue = queue_of(stream)) *device = queue->device;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call_despite_failure([&](State& all) {
    if (all.handles.contains(stream)) {
      stream->queue->is_open = false;
      stream->queue->capture.reset();
    }
    return destroy_handle(stream, "a stream");
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_for(stream, Wait::block); }
cudaError_t cudaStreamQuery(cudaStream_t stream) { return wait_for(stream, Wait::poll); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return wait_for(event, Wait::block); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return wait_for(event, Wait::poll); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&](State&) {
    return create_handle(event, {host_thread().device, (flags & cudaEventDisableTiming) == 0});
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call_despite_failure([&](State&) { return destroy_handle(event, "an event"); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](State& all) {
    Queue* queue = queue_of(stream);
    if (queue == nullptr || !is_live(event, "an event")) return all.sticky;
    if (queue->device != event->device) return cudaErrorInvalidResourceHandle;
    if (queue->capture) return violate("events inside a capture are not simulated");
    if (event->is_timed) {
      event->time = std::make_shared<std::chrono::steady_clock::time_point>();
      all.scheduler.push(*queue, {"a record", [time = event->time] {
                                    *time = std::chrono::steady_clock::now();
                                    return Attempt::done;
                                  }});
    }
    event->point = queue->end();
    event->clock = queue->clock;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call([&](State& all) {
    Queue* queue = queue_of(stream);
    if (queue == nullptr || !is_live(event, "an event")) return all.sticky;
    if (flags != 0) return cudaErrorInvalidValue;
    if (queue->capture) {
      queue->capture->is_spoiled = true;
      return cudaErrorStreamCaptureIsolation;
    }
    all.scheduler.push(*queue, {"a wait for an event", [point = event->point] {
                                  return state().scheduler.has_run(point) ? Attempt::done : Attempt::blocked;
                                }});
    queue->clock.join(event->clock);
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](State& all) {
    if (!is_live(start, "an event") || !is_live(end, "an event")) return all.sticky;
    if (!start->time || !end->time || start->device != end->device) return cudaErrorInvalidResourceHandle;
    if (!all.scheduler.has_run(start->point) || !all.scheduler.has_run(end->point)) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call([&](State& all) {
    if (stream == nullptr) return cudaErrorStreamCaptureUnsupported;
    Queue* queue = queue_of(stream);
    if (queue == nullptr) return all.sticky;
    if (mode != cudaStreamCaptureModeThreadLocal) return violate("only thread-local capture is simulated");
    if (queue->capture) return cudaErrorIllegalState;
    queue->capture = Capture{std::this_thread::get_id()};
    host_thread().capturing = queue;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return call([&](State&) {
    const Queue* queue = queue_of(stream);
    *status = cudaStreamCaptureStatusNone;
    if (queue != nullptr && queue->capture)
      *status =
          queue->capture->is_spoiled ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return call_despite_failure([&](State& all) {
    *graph = nullptr;
    Queue* queue = queue_of(stream);
    if (queue == nullptr || !queue->capture) return cudaErrorIllegalState;
    if (queue->capture->thread != std::this_thread::get_id()) return cudaErrorStreamCaptureWrongThread;
    Capture capture = *std::exchange(queue->capture, std::nullopt);
    host_thread().capturing = nullptr;
    if (capture.is_spoiled || all.sticky != cudaSuccess) return cudaErrorStreamCaptureInvalidated;
    return create_handle(graph, {queue->device, std::move(capture.works)});
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return call([&](State& all) {
    expect_no_starting_group("a graph is instantiated");
    return is_live(graph, "a graph") ? create_handle(executable, {*graph}) : all.sticky;
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&](State& all) {
    Queue* queue = queue_of(stream);
    if (queue == nullptr || !is_live(executable, "a graph")) return all.sticky;
    if (queue->capture) return cudaErrorStreamCaptureUnsupported;
    if (queue->device != executable->graph.device) return violate("a graph is launched on another device");
    ++all.counters.graph_launches;
    for (const auto& work : executable->graph.works) all.scheduler.push(*queue, work);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call_despite_failure([&](State&) { return destroy_handle(graph, "a graph"); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call_despite_failure([&](State&) { return destroy_handle(executable, "a graph"); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
