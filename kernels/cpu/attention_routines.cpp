// Highway includes this file again for each instruction set.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>

#include <weir/kernels/cpu/attention_routines.hpp>
#include <weir/kernels/cpu/wrapping.hpp>

// As in routines.cpp.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weir/kernels/cpu/attention_routines.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weir::detail::cpu_kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// clang-format off: each builds on those before it.
#include <weir/kernels/cpu/vectors.inl>
#include <weir/kernels/cpu/lanes.inl>
#include <weir/kernels/cpu/register_tile.inl>
#include <weir/kernels/cpu/attention_loops.inl>
// clang-format on

}  // namespace
}  // namespace weir::detail::cpu_kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail::cpu_kernels {

HWY_EXPORT(attention_routines);

AttentionRoutines find_attention_routines(DType dtype) {
  return HWY_DYNAMIC_DISPATCH(attention_routines)(dtype);
}

}  // namespace weir::detail::cpu_kernels
#endif
