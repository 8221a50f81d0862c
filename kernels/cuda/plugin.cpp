#include <dlfcn.h>
#include <weir_cuda_version.hpp>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include <weir/kernels/cuda/plugin.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

std::filesystem::path plugin_path() {
  if (const char* named = secure_getenv("WEIR_CUDA_PLUGIN"); named != nullptr && *named != '\0')
    return std::filesystem::absolute(named);
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&plugin_path), &library);
  return std::filesystem::path(library.dli_fname ? library.dli_fname : "")
      .replace_filename("libweir_cuda.so");
}

void* open_plugin(const std::filesystem::path& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    fail<RunError>(
        "there is no CUDA plug-in at {}; build weir where the CUDA toolkit, cuDNN and NCCL are installed, or "
        "set WEIR_CUDA_PLUGIN to the plug-in's path",
        path.string());
  }
  // Never closed: memory and exceptions that it made may outlive every session.
  if (void* plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return plugin;

  const std::string_view reason =
      dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
  if (reason.starts_with("libcu") || reason.starts_with("libnccl") || reason.starts_with("libnv")) {
    fail<RunError>(
        "the CUDA plug-in needs NVIDIA's libraries, and one is missing ({}); install cuBLAS, cuDNN and NCCL "
        "for CUDA 13, or add their folders to LD_LIBRARY_PATH",
        reason);
  }
  fail<RunError>("the CUDA plug-in {} cannot be loaded: {}", path.string(), reason);
}

}  // namespace

void* cuda_plugin_symbol(const char* name) {
  const std::filesystem::path path = plugin_path();
  void* plugin = open_plugin(path);
  const auto find = [&](const char* symbol) {
    void* address = dlsym(plugin, symbol);
    if (address == nullptr)
      fail<RunError>("{} is not weir's CUDA plug-in: it lacks {}", path.string(), symbol);
    return address;
  };
  const std::string_view found = reinterpret_cast<decltype(&weir_cuda_version)>(find("weir_cuda_version"))();
  const std::string_view wanted = cuda_plugin_version;
  if (found != wanted) {
    fail<RunError>("the CUDA plug-in {} is for weir {}, but this is weir {}; install the two together",
                   path.string(), found, wanted);
  }
  return find(name);
}

std::unique_ptr<GpuBackend> make_cuda_backend() {
  return std::unique_ptr<GpuBackend>(
      reinterpret_cast<decltype(&weir_cuda_make_backend)>(cuda_plugin_symbol("weir_cuda_make_backend"))());
}

}  // namespace weir::detail
