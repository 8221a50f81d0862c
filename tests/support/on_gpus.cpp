// The linker sends the tests' calls of `weir::compile` here. With WEIR_TEST_DEVICE=cuda, a job that was
// written for CPU devices is compiled for the GPUs of the same numbers, so one test covers both. A job
// that names a GPU itself keeps its CPU stages.
//
// A machine may have fewer than the 8 that are simulated, and says so in WEIR_TEST_GPUS. Stages then share
// GPUs, and a mesh that is too large stays on the CPU.
#include <algorithm>
#include <string>

#include <weir/graph/compile.hpp>
#include <weir/graph/graph.hpp>
#include <weir/register/environment.hpp>

#include "support/tensors.hpp"

namespace support {

// NOLINTBEGIN(misc-use-internal-linkage): the linker knows them by these labels.
weir::Plan real_compile(const weir::Job& job, const weir::CompileOptions& options,
                        weir::Where where) asm("__real_" WEIR_COMPILE_SYMBOL);
weir::Plan moving_compile(const weir::Job& job, const weir::CompileOptions& options,
                          weir::Where where) asm("__wrap_" WEIR_COMPILE_SYMBOL);
// NOLINTEND(misc-use-internal-linkage)

namespace {

weir::Placement moved(const weir::Placement& placement) {
  const std::string count(weir::detail::environment("WEIR_TEST_GPUS"));
  const int gpus = count.empty() ? 8 : std::stoi(count);
  std::vector<int> indices;
  for (const weir::Device device : placement.devices()) indices.push_back(device.index);
  if (indices.size() == 1) indices[0] %= gpus;
  return (std::ranges::max(indices) < gpus ? weir::cuda(indices) : weir::cpu(indices))
      .mesh(placement.shape());
}

}  // namespace

bool on_gpus() { return weir::detail::environment("WEIR_TEST_DEVICE") == "cuda"; }

weir::Plan moving_compile(const weir::Job& job, const weir::CompileOptions& options, weir::Where where) {
  if (!on_gpus()) return real_compile(job, options, where);
  std::vector<weir::Placement>& stages = weir::detail::graph_of(job).header.stages;
  const std::shared_ptr<void> restore(nullptr, [&stages, written = stages](void*) { stages = written; });
  const auto is_gpu = [](const weir::Placement& stage) { return !stage.devices()[0].is_cpu(); };
  const bool names_gpu = std::ranges::any_of(stages, is_gpu);
  for (weir::Placement& stage : stages) {
    if (is_gpu(stage) || !names_gpu) stage = moved(stage);
  }
  weir::CompileOptions moved_options = options;
  for (weir::Placement& stage : moved_options.stages) stage = moved(stage);
  return real_compile(job, moved_options, where);
}

}  // namespace support
