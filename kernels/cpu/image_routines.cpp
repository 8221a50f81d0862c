// Highway includes this file again for each instruction set, and so compiles the .inl files once for each.

#include <algorithm>
#include <array>
#include <concepts>
#include <utility>

#include <weir/kernels/cpu/image_routines.hpp>

// Few CPUs stop short of AVX2, and a vector whose size is not known until the run cannot be in an array.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weir/kernels/cpu/image_routines.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weir::detail::cpu_kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// clang-format off: each builds on those before it.
#include <weir/kernels/cpu/vectors.inl>
#include <weir/kernels/cpu/register_tile.inl>
#include <weir/kernels/cpu/channel_loops.inl>
#include <weir/kernels/cpu/block_loops.inl>
#include <weir/kernels/cpu/winograd_loops.inl>
// clang-format on

const ImageRoutines* routines_for_images() {
  static constexpr ImageRoutines routines{.panel_width = panel_vectors * vector_lanes,
                                          .multiply = multiply_block,
                                          .spread_pixels = transform_square<SpreadPixels>,
                                          .spread_taps = transform_square<SpreadTaps>,
                                          .spread_results = transform_square<SpreadResults>,
                                          .collect_results = transform_square<CollectResults>,
                                          .collect_taps = transform_square<CollectTaps>,
                                          .map_channels = map_pixels,
                                          .sum_channels = sum_pixels,
                                          .find_maxima = find_maxima,
                                          .reward_maxima = reward_maxima};
  return &routines;
}

}  // namespace
}  // namespace weir::detail::cpu_kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail::cpu_kernels {

HWY_EXPORT(routines_for_images);

const ImageRoutines& image_routines() { return *HWY_DYNAMIC_DISPATCH(routines_for_images)(); }

}  // namespace weir::detail::cpu_kernels
#endif
