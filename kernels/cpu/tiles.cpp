// Highway includes this file again for each instruction set.

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>

#include <weir/kernels/cpu/tiles.hpp>
#include <weir/kernels/cpu/wrapping.hpp>
#include <weir/kernels/packing.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weir/kernels/cpu/tiles.cpp"
#include <hwy/foreach_target.h>
// These must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace weir::detail::cpu_kernels::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
namespace hn = hwy::HWY_NAMESPACE;

// clang-format off: each builds on those before it.
#include <weir/kernels/cpu/vectors.inl>
#include <weir/kernels/cpu/lanes.inl>
#include <weir/kernels/cpu/register_tile.inl>
#include <weir/kernels/cpu/tile_loops.inl>
// clang-format on
#else
const TileRoutines* tile_routines() { return nullptr; }
#endif

}  // namespace
}  // namespace weir::detail::cpu_kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weir::detail::cpu_kernels {

HWY_EXPORT(tile_routines);

const TileRoutines* find_tile_routines() { return HWY_DYNAMIC_DISPATCH(tile_routines)(); }

}  // namespace weir::detail::cpu_kernels
#endif
