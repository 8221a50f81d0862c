// The CUDA runtime: devices, peers and errors.

#include <array>
#include <cstdio>

#include "simulator/machine.hpp"

namespace weir::simulator {
namespace {

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* text;
};

ErrorText text_of(cudaError_t error) {
  constexpr auto known = std::to_array<ErrorText>({
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid launch configuration"},
      {cudaErrorInvalidMemcpyDirection, "cudaErrorInvalidMemcpyDirection", "wrong direction for a copy"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver", "the CUDA driver is missing or too old"},
      {cudaErrorNoDevice, "cudaErrorNoDevice", "there is no CUDA device"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {cudaErrorECCUncorrectable, "cudaErrorECCUncorrectable", "uncorrectable ECC error"},
      {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
      {cudaErrorIllegalState, "cudaErrorIllegalState", "not possible in the present state"},
      {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress", "illegal memory access"},
      {cudaErrorPeerAccessAlreadyEnabled, "cudaErrorPeerAccessAlreadyEnabled",
       "peer access is already enabled"},
      {cudaErrorPeerAccessUnsupported, "cudaErrorPeerAccessUnsupported", "peer access is not supported"},
      {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure"},
      {cudaErrorStreamCaptureUnsupported, "cudaErrorStreamCaptureUnsupported",
       "not permitted while capturing"},
      {cudaErrorStreamCaptureInvalidated, "cudaErrorStreamCaptureInvalidated",
       "an error spoiled the capture"},
      {cudaErrorStreamCaptureIsolation, "cudaErrorStreamCaptureIsolation", "a capture depends on other work"},
      {cudaErrorStreamCaptureWrongThread, "cudaErrorStreamCaptureWrongThread",
       "another thread began the capture"},
  });
  const auto* found = std::ranges::find(known, error, &ErrorText::error);
  return found != known.end() ? *found : ErrorText{error, "cudaErrorUnknown", "unknown error"};
}

cudaDeviceProp properties_of(const Machine& machine, int device) {
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof(properties.name), "Simulated GPU");
  std::snprintf(properties.uuid.bytes, sizeof(properties.uuid.bytes), "GPU %d", device);
  properties.major = 9;
  properties.totalGlobalMem = machine.memory_bytes;
  properties.multiProcessorCount = machine.multiprocessors;
  properties.warpSize = 32;
  properties.maxThreadsPerBlock = 1024;
  properties.maxThreadsPerMultiProcessor = 2048;
  properties.sharedMemPerBlock = 48 << 10;
  properties.canMapHostMemory = 1;
  properties.unifiedAddressing = 1;
  return properties;
}

}  // namespace
}  // namespace weir::simulator

using namespace weir::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }

const char* cudaGetErrorString(cudaError_t error) {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  return error == all.sticky && all.explanation != nullptr ? all.explanation : text_of(error).text;
}

cudaError_t cudaPeekAtLastError() {
  return call([](State&) { return host_thread().last_error; });
}

cudaError_t cudaGetLastError() {
  const cudaError_t error = cudaPeekAtLastError();
  host_thread().last_error = cudaSuccess;
  return error;
}

cudaError_t cudaDriverGetVersion(int* version) {
  const std::lock_guard lock(state().mutex);
  *version = state().machine.has_driver ? CUDART_VERSION : 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return call([&](State& all) {
    *count = all.machine.devices;
    return cudaSuccess;
  });
}

cudaError_t cudaSetDevice(int device) {
  return call_despite_failure([&](State& all) {
    if (!all.has_device(device)) return cudaErrorInvalidDevice;
    host_thread().device = device;
    host_thread().has_context = true;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return call_despite_failure([&](State&) {
    *device = host_thread().device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return call([&](State& all) {
    if (!all.has_device(device)) return cudaErrorInvalidDevice;
    *properties = properties_of(all.machine, device);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return call([&](State& all) {
    if (!all.has_device(device)) return cudaErrorInvalidDevice;
    const cudaDeviceProp properties = properties_of(all.machine, device);
    switch (attribute) {
      case cudaDevAttrComputeCapabilityMajor: *value = properties.major; break;
      case cudaDevAttrComputeCapabilityMinor: *value = properties.minor; break;
      case cudaDevAttrMultiProcessorCount: *value = properties.multiProcessorCount; break;
      case cudaDevAttrWarpSize: *value = properties.warpSize; break;
      case cudaDevAttrMaxThreadsPerBlock: *value = properties.maxThreadsPerBlock; break;
      case cudaDevAttrMaxThreadsPerMultiProcessor: *value = properties.maxThreadsPerMultiProcessor; break;
      case cudaDevAttrMaxSharedMemoryPerBlock: *value = static_cast<int>(properties.sharedMemPerBlock); break;
      case cudaDevAttrCanMapHostMemory: *value = properties.canMapHostMemory; break;
      case cudaDevAttrUnifiedAddressing: *value = properties.unifiedAddressing; break;
      default: return violate("device attribute " + std::to_string(attribute) + " is not simulated");
    }
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can_access, int device, int peer) {
  return call([&](State& all) {
    if (!all.has_device(device) || !all.has_device(peer)) return cudaErrorInvalidDevice;
    *can_access = all.machine.has_peer_access && device != peer ? 1 : 0;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return call([&](State& all) {
    if (flags != 0) return cudaErrorInvalidValue;
    if (!all.has_device(peer) || peer == host_thread().device) return cudaErrorInvalidDevice;
    if (!all.machine.has_peer_access) return cudaErrorPeerAccessUnsupported;
    return all.memory.peers.emplace(host_thread().device, peer).second ? cudaSuccess
                                                                       : cudaErrorPeerAccessAlreadyEnabled;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([](State& all) {
    const bool spoils_device = all.scheduler.spoil_captures(host_thread().device);
    if (spoils_capture() || spoils_device) return cudaErrorStreamCaptureUnsupported;
    ++all.counters.host_synchronizations;
    all.scheduler.tell_host(all.scheduler.drain(host_thread().device));
    return cudaSuccess;
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
