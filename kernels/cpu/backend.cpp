#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include <weir/kernels/cpu/backend.hpp>
#include <weir/kernels/cpu/blocks.hpp>
#include <weir/kernels/cpu/convert.hpp>
#include <weir/kernels/cpu/factories.hpp>
#include <weir/kernels/cpu/machine.hpp>
#include <weir/kernels/cpu/routines.hpp>
#include <weir/kernels/cpu/transformer.hpp>
#include <weir/kernels/cpu/vision.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace cpu_kernels {
namespace {

bool is_any(DType /*dtype*/) { return true; }
bool is_number(DType dtype) { return dtype != DType::boolean; }
bool is_f64(DType dtype) { return dtype == DType::f64; }

struct Entry {
  std::string_view name;
  bool (*gives)(DType first_output);
  KernelPointer (*make)(const KernelSpec& spec);
};

// Any other name is looked up in formulas.inl.
constexpr std::array kernel_table{
    Entry{"adam", is_floating, make_update},
    Entry{"attention", is_floating, make_attention},
    Entry{"attention_gradient", is_floating, make_attention},
    Entry{"avg_pool2d", is_floating, make_window},
    Entry{"avg_pool2d_gradient", is_floating, make_window},
    Entry{"batch_matmul", is_number, make_batch_matmul},
    Entry{"batch_norm", is_floating, make_batch_norm},
    Entry{"batch_norm_gradient", is_floating, make_batch_norm_gradient},
    Entry{"broadcast", is_any, make_broadcast},
    Entry{"cast", is_any, make_cast},
    Entry{"concat", is_any, make_concat},
    Entry{"conv2d", is_floating, make_window},
    Entry{"conv2d_filter_gradient", is_floating, make_window},
    Entry{"conv2d_input_gradient", is_floating, make_window},
    Entry{"copy", is_any, make_copy},
    Entry{"count", is_number, make_count},
    Entry{"ctc_loss", is_floating, make_ctc_loss},
    Entry{"dropout", is_floating, make_dropout},
    Entry{"fake_quantize", is_floating, make_fake_quantize},
    Entry{"fill", is_any, make_fill},
    Entry{"gather", is_any, make_gather},
    Entry{"iota", is_number, make_iota},
    Entry{"layer_norm", is_floating, make_layer_norm},
    Entry{"layer_norm_gradient", is_floating, make_layer_norm_gradient},
    Entry{"layer_norm_weight_gradient", is_floating, make_layer_norm_weight_gradient},
    Entry{"literal", is_any, make_literal},
    Entry{"matmul", is_number, make_matmul},
    Entry{"matmul_add", is_number, make_matmul_add},
    Entry{"max", is_number, make_max},
    Entry{"max_pool2d", is_floating, make_window},
    Entry{"max_pool2d_gradient", is_floating, make_window},
    Entry{"moving_statistics", is_floating, make_moving_statistics},
    Entry{"normal", is_floating, make_normal},
    Entry{"pack_filter", is_floating, make_pack_filter},
    Entry{"pack_weights", is_floating, make_pack_weights},
    Entry{"piecewise_constant", is_f64, make_piecewise_constant},
    Entry{"quantization_grid", is_floating, make_quantization_grid},
    Entry{"scale_channels", is_floating, make_scale_channels},
    Entry{"scatter_add", is_floating, make_scatter_add},
    Entry{"sgd", is_floating, make_update},
    Entry{"slice", is_any, make_slice},
    Entry{"softmax", is_floating, make_softmax},
    Entry{"sparse_softmax_cross_entropy", is_floating, make_sparse_softmax_cross_entropy},
    Entry{"sum", is_number, make_sum},
    Entry{"sweep", is_any, make_sweep},
    Entry{"transpose", is_any, make_transpose},
    Entry{"truncated_normal", is_floating, make_normal},
    Entry{"uniform", is_floating, make_uniform},
};

class CpuStream final : public Stream {
 public:
  void launch(Kernel& kernel, const Launch& launch) override { kernel.run(launch); }
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes > 0) std::memmove(to, from, bytes);
  }
  void sum(const BlockSum& blocks) override { sum_blocks(blocks); }
  void record(Event& /*event*/) override {}
  void wait(Event& event) override { event.synchronize(); }  // It can only be another back end's.
  void synchronize() override {}
};

class CpuBackend final : public Backend {
 public:
  std::unique_ptr<Kernel> make_kernel(const KernelSpec& spec) const override {
    if (spec.outputs.empty()) fail("the CPU has no kernel \"{}\" without an output", spec.name);
    if (spec.threads < 1) fail("the kernel \"{}\" needs at least 1 thread, not {}", spec.name, spec.threads);
    const auto* entry = std::ranges::find(kernel_table, spec.name, &Entry::name);
    if (entry == kernel_table.end()) return make_formula(spec);
    if (!entry->gives(spec.outputs[0].dtype)) fail_no_kernel(spec.name, spec.outputs[0].dtype);
    return entry->make(spec);
  }

  std::unique_ptr<Stream> make_stream(Device /*device*/) override { return std::make_unique<CpuStream>(); }
  std::unique_ptr<Event> make_event(Device /*device*/, Timing /*timing*/) override { return nullptr; }

  // Pages stay untouched, so they land near the thread that first uses them, and cost nothing until then.
  std::shared_ptr<std::byte> allocate(Device device, std::size_t bytes) override {
    const std::size_t length = std::max<std::size_t>(bytes, 1);
    void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      const std::string reason = std::generic_category().message(errno);
      fail<RunError>("{} cannot get {} bytes of memory: {}", to_string(device), bytes, reason);
    }
    // Only a hint. A huge page never reaches past the mapping, so it cannot make an arena outgrow its plan.
    constexpr std::size_t least_for_huge_pages = std::size_t{4} << 20U;
    if (length >= least_for_huge_pages) madvise(memory, length, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), [length](std::byte* start) { munmap(start, length); }};
  }

  std::size_t capacity_bytes(Device /*device*/) const override { return machine_allowance().memory_bytes; }
};

}  // namespace

void fail_no_kernel(std::string_view name, DType dtype) {
  fail("the CPU has no kernel \"{}\" for {}", name, to_string(dtype));
}

}  // namespace cpu_kernels

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<cpu_kernels::CpuBackend>(); }

bool cpu_has_kernel(std::string_view name, DType dtype) {
  const auto* entry = std::ranges::find(cpu_kernels::kernel_table, name, &cpu_kernels::Entry::name);
  if (entry != cpu_kernels::kernel_table.end()) return entry->gives(dtype);
  return cpu_kernels::find_formula(name, cpu_kernels::compute_type(dtype)) != nullptr;
}

}  // namespace weir::detail
