#pragma once

#include <memory>

#include <weir/kernels/cuda/gpu_backend.hpp>

namespace weir::detail {

/// Opens the plug-in that the environment variable WEIR_CUDA_PLUGIN names, or else libweir_cuda.so beside
/// libweir; it stays open for good. Throws `RunError` if the plug-in, one of NVIDIA's libraries or the driver
/// is missing, or if the plug-in is of another version.
std::unique_ptr<GpuBackend> make_cuda_backend();

/// An `extern "C"` function of that plug-in. Throws `RunError` as above, or if there is no such function.
void* cuda_plugin_symbol(const char* name);

}  // namespace weir::detail

// What the plug-in exports.
extern "C" {
/// Such as "0.1.0 revision 1".
const char* weir_cuda_version();
/// The caller owns the result. Throws `RunError` if there is no driver.
weir::detail::GpuBackend* weir_cuda_make_backend();
}
