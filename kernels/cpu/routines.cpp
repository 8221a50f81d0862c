// Highway includes this file again for each instruction set, and so compiles the .inl files once for each.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <numbers>
#include <utility>

#include <weir/kernels/cpu/routines.hpp>
#include <weir/kernels/cpu/wrapping.hpp>
#include <weir/kernels/gelu.hpp>

// Few CPUs stop at SSSE3, and a vector whose size is not known until the run cannot be a member of `Lanes`.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weir/kernels/cpu/routines.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#define WEIR_FORMULA HWY_ATTR

HWY_BEFORE_NAMESPACE();
namespace weir::detail::cpu_kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// clang-format off: each builds on those before it.
#include <weir/kernels/cpu/vectors.inl>
#include <weir/kernels/cpu/lanes.inl>
#include <weir/kernels/formulas.inl>
#include <weir/kernels/cpu/formula_loops.inl>
#include <weir/kernels/cpu/half_loops.inl>
#include <weir/kernels/cpu/row_loops.inl>
#include <weir/kernels/cpu/normalization_loops.inl>
// clang-format on

}  // namespace
}  // namespace weir::detail::cpu_kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail::cpu_kernels {

HWY_EXPORT(formula_loop);
HWY_EXPORT(update_loop);
HWY_EXPORT(fold_loop);
HWY_EXPORT(cross_entropy_loop);
HWY_EXPORT(normalization_loops);
HWY_EXPORT(half_conversion_loop);

Loop find_formula(std::string_view name, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(formula_loop)(name, dtype);
}

Loop find_update(std::string_view name, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(update_loop)(name, dtype);
}

Fold find_fold(Reduction kind, DType dtype) { return HWY_DYNAMIC_DISPATCH(fold_loop)(kind, dtype); }

CrossEntropy find_cross_entropy(DType dtype) { return HWY_DYNAMIC_DISPATCH(cross_entropy_loop)(dtype); }

NormalizationLoops find_normalization_loops(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(normalization_loops)(dtype);
}

Conversion find_half_conversion(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(half_conversion_loop)(from, to);
}

}  // namespace weir::detail::cpu_kernels
#endif
