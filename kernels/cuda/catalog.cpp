#include <algorithm>
#include <array>
#include <string_view>

#include <weir/kernels/ctc.hpp>
#include <weir/kernels/cuda/catalog.hpp>
#include <weir/kernels/cuda/cudnn_work.hpp>
#include <weir/kernels/cuda/reduce_plan.hpp>
#include <weir/kernels/gelu.hpp>
#include <weir/kernels/matmul_add.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::cuda_kernels {
namespace {

#define WEIR_FORMULA
#include <weir/kernels/formulas.inl>
#undef WEIR_FORMULA

bool is_any(DType /*dtype*/) { return true; }
bool is_number(DType dtype) { return dtype != DType::boolean; }
bool is_f64(DType dtype) { return dtype == DType::f64; }

KernelNeeds nothing(const KernelSpec& /*spec*/) { return {}; }
KernelNeeds adds_numbers(const KernelSpec& spec) {
  return {.can_accumulate = is_number(spec.outputs[0].dtype)};
}

KernelNeeds ctc_needs(const KernelSpec& spec) {
  const CtcProblem problem(spec.attributes, spec.inputs);
  return {problem.sequences * problem.table_size() * sizeof(double)};
}

KernelNeeds reduction_needs(const KernelSpec& spec) {
  return {reduction_workspace_bytes(spec.inputs.at(0), attribute<Integers>(spec.attributes, "axes")),
          spec.name == "sum"};
}

KernelNeeds matmul_needs(const KernelSpec& spec) {
  if (flag(spec.attributes, "packed")) fail("a GPU has no kernel \"matmul\" for packed weights");
  const Region& output = spec.outputs[0];
  KernelNeeds needs{.can_accumulate = spec.inputs.size() < 3 && !flag(spec.attributes, "relu")};
  if (!is_floating(output.dtype)) return needs;
  needs.workspace_bytes = cublas_alignment + cublas_workspace_bytes(spec);
  if (flag(spec.attributes, "time_algorithms")) needs.workspace_bytes += output.bytes();
  return needs;
}

// Room for one number beside each of the log-sums.
KernelNeeds attention_gradient_needs(const KernelSpec& spec) { return {spec.inputs.at(4).bytes()}; }

KernelNeeds matmul_add_needs(const KernelSpec& spec) {
  return {.workspace_bytes = matmul_needs(product_within(spec)).workspace_bytes};
}

struct CatalogEntry {
  std::string_view name;
  bool (*gives)(DType first_output);
  KernelNeeds (*needs)(const KernelSpec& spec);
};

// Any other name is looked up in formulas.inl. Each line has a maker in factories.cpp.
constexpr std::array catalog{
    CatalogEntry{"adam", is_floating, nothing},
    CatalogEntry{"attention", is_floating, nothing},
    CatalogEntry{"attention_gradient", is_floating, attention_gradient_needs},
    CatalogEntry{"avg_pool2d", is_floating, cudnn_needs},
    CatalogEntry{"avg_pool2d_gradient", is_floating, cudnn_needs},
    CatalogEntry{"batch_matmul", is_number, matmul_needs},
    CatalogEntry{"batch_norm", is_floating, cudnn_needs},
    CatalogEntry{"batch_norm_gradient", is_floating, cudnn_needs},
    CatalogEntry{"broadcast", is_any, nothing},
    CatalogEntry{"cast", is_any, nothing},
    CatalogEntry{"concat", is_any, nothing},
    CatalogEntry{"conv2d", is_floating, cudnn_needs},
    CatalogEntry{"conv2d_filter_gradient", is_floating, cudnn_needs},
    CatalogEntry{"conv2d_input_gradient", is_floating, cudnn_needs},
    CatalogEntry{"copy", is_any, adds_numbers},
    CatalogEntry{"count", is_number, nothing},
    CatalogEntry{"ctc_loss", is_floating, ctc_needs},
    CatalogEntry{"dropout", is_floating, nothing},
    CatalogEntry{"fake_quantize", is_floating, nothing},
    CatalogEntry{"fill", is_any, nothing},
    CatalogEntry{"gather", is_any, nothing},
    CatalogEntry{"iota", is_number, nothing},
    CatalogEntry{"layer_norm", is_floating, nothing},
    CatalogEntry{"layer_norm_gradient", is_floating, nothing},
    CatalogEntry{"layer_norm_weight_gradient", is_floating, adds_numbers},
    CatalogEntry{"literal", is_any, nothing},
    CatalogEntry{"matmul", is_number, matmul_needs},
    CatalogEntry{"matmul_add", is_number, matmul_add_needs},
    CatalogEntry{"max", is_number, reduction_needs},
    CatalogEntry{"max_pool2d", is_floating, cudnn_needs},
    CatalogEntry{"max_pool2d_gradient", is_floating, cudnn_needs},
    CatalogEntry{"moving_statistics", is_floating, nothing},
    CatalogEntry{"normal", is_floating, nothing},
    CatalogEntry{"piecewise_constant", is_f64, nothing},
    CatalogEntry{"quantization_grid", is_floating, nothing},
    CatalogEntry{"scale_channels", is_floating, nothing},
    CatalogEntry{"scatter_add", is_floating, adds_numbers},
    CatalogEntry{"sgd", is_floating, nothing},
    CatalogEntry{"slice", is_any, nothing},
    CatalogEntry{"softmax", is_floating, nothing},
    CatalogEntry{"sparse_softmax_cross_entropy", is_floating, nothing},
    CatalogEntry{"sum", is_number, reduction_needs},
    CatalogEntry{"sweep", is_any, adds_numbers},
    CatalogEntry{"transpose", is_any, nothing},
    CatalogEntry{"truncated_normal", is_floating, nothing},
    CatalogEntry{"uniform", is_floating, nothing},
};

// Visits the formulas, and notes the one with a name.
struct FormulaFinder {
  template <std::size_t Inputs, std::size_t Scalars, bool TakesIntegers, class Formula>
  void operator()(std::string_view candidate, Signature<Inputs, Scalars, TakesIntegers> /*signature*/,
                  Formula /*formula*/, auto... /*for_the_compiler*/) {
    if (gives != nullptr) return;
    if (candidate == name) {
      gives = TakesIntegers ? is_number : is_floating;
    } else {
      ++number;
    }
  }

  std::string_view name;
  int number = 0;
  bool (*gives)(DType dtype) = nullptr;
};

bool has_formula(std::string_view name, DType dtype) {
  FormulaFinder finder{name};
  for_each_formula(finder);
  return finder.gives != nullptr && finder.gives(dtype);
}

}  // namespace

bool gpu_has_kernel(std::string_view name, DType dtype) {
  const auto* entry = std::ranges::find(catalog, name, &CatalogEntry::name);
  return entry == catalog.end() ? has_formula(name, dtype) : entry->gives(dtype);
}

KernelNeeds needs_on_gpu(const KernelSpec& spec) {
  if (spec.outputs.empty()) fail("a GPU has no kernel \"{}\" without an output", spec.name);
  const DType dtype = spec.outputs[0].dtype;
  const auto* entry = std::ranges::find(catalog, spec.name, &CatalogEntry::name);
  if (entry != catalog.end() && entry->gives(dtype)) return entry->needs(spec);
  if (!has_formula(spec.name, dtype)) fail("a GPU has no kernel \"{}\" for {}", spec.name, to_string(dtype));
  return {};
}

int formula_number(std::string_view name) {
  FormulaFinder finder{name};
  for_each_formula(finder);
  return finder.number;
}

int update_number(std::string_view name) {
  FormulaFinder finder{name};
  for_each_update(finder);
  return finder.number;
}

// cuBLASLt's workspace mostly holds partial results of a product that it splits along the inner axis. Every
// use of a kernel has its own, so a product gets room for a split only as deep as its inner axis is worth.
std::size_t cublas_workspace_bytes(const KernelSpec& spec) {
  constexpr std::size_t least = std::size_t{32} << 10U;
  constexpr std::size_t most = std::size_t{32} << 20U;  // What NVIDIA recommends for Hopper.
  // A result this large has a tile for every multiprocessor, and gains little from a split.
  constexpr std::int64_t fills_a_gpu = std::int64_t{2} << 20U;
  const Region& output = spec.outputs.at(0);
  const std::int64_t elements = std::max<std::int64_t>(output.shape.elements(), 1);
  const Shape& a = spec.inputs.at(0).shape;
  const std::int64_t inner = a[a.rank() - (flag(spec.attributes, "transpose_a") ? 2 : 1)];
  const std::int64_t splits = std::min({inner / 256, fills_a_gpu / elements, std::int64_t{32}});
  const std::size_t partial_bytes = elements * std::max(size_of(output.dtype), sizeof(float));
  const std::size_t bytes = std::min(least + (splits > 1 ? splits * partial_bytes : 0), most);
  return (bytes + cublas_alignment - 1) / cublas_alignment * cublas_alignment;
}

}  // namespace weir::detail::cuda_kernels
