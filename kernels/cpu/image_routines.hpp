#pragma once

#include <array>
#include <cstdint>

#include <weir/kernels/cpu/tiles.hpp>

// The inner loops of the kernels on f32 images in NHWC, in the best instruction set that this CPU has. They
// know nothing of threads. Strides count elements, and nothing needs more than an element's alignment.
namespace weir::detail::cpu_kernels {

/// The panels of every instruction set divide this many columns.
inline constexpr std::int64_t widest_panel = 64;
/// Likewise for its vectors.
inline constexpr std::int64_t widest_vector = 16;

/// What becomes of a result before it is stored: relu(result + bias + addend). The ReLU keeps NaN.
struct Finish {
  const float* bias = nullptr;    ///< One for each column, or null.
  const float* addend = nullptr;  ///< Laid out as the output, which it may be, or null.
  bool relu = false;

  /// For the output from `offset` on, which is in this column.
  Finish from(std::int64_t offset, std::int64_t column) const {
    return {bias ? bias + column : nullptr, addend ? addend + offset : nullptr, relu};
  }
};

/// Memory that will soon be read, and that a product fetches bit by bit while it multiplies. Each of the
/// product's panels fetches `elements`, from its own multiple of `panel_stride` on.
struct Upcoming {
  const float* data = nullptr;
  std::int64_t elements = 0;
  std::int64_t panel_stride = 0;
};

/// out[rows, columns] = a[rows, inner] * b[inner, columns], each element summed in the order of the inner
/// index. b comes in panels of `ImageRoutines::panel_width` columns, and is read in whole vectors.
struct BlockProduct {
  std::int64_t rows = 0;
  std::int64_t inner = 0;
  std::int64_t columns = 0;
  const float* a = nullptr;
  std::int64_t a_row_stride = 0;
  std::int64_t a_inner_stride = 1;
  const float* b = nullptr;
  std::int64_t b_inner_stride = 0;
  std::int64_t b_panel_stride = 0;
  std::array<Upcoming, 2> upcoming{};
  float* out = nullptr;
  std::int64_t out_stride = 0;
  const std::int64_t* out_rows = nullptr;  ///< If not null, where each row starts, in place of the stride.
  Finish finish{};
};

/// A square of up to 6 x 6 arrays.
template <class Element>
struct Square {
  Element* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t ahead = 0;   ///< From each element to one that will be needed soon, and is fetched now.
  std::int64_t corner = 0;  ///< Where the first array would start, even if it is absent.
  /// Bit 6 * row + column. An absent array reads as zeros, and is not written.
  std::uint64_t present = ~std::uint64_t{0};
};

/// One of Winograd's transforms, of the first `count` elements of a square's arrays.
using SquareTransform = void (*)(const Square<const float>& from, const Square<float>& to, std::int64_t count,
                                 const Finish& finish);

/// y = relu((x - centre) * scale + offset + addend * addend_scale), leaving out whatever is null. The arrays
/// that are not as x is have an element for each channel. y may be x or the addend.
template <class T>
struct ChannelMap {
  const T* x = nullptr;
  const T* centre = nullptr;
  const T* scale = nullptr;
  const T* offset = nullptr;
  const T* addend = nullptr;
  const T* addend_scale = nullptr;
  bool relu = false;
  T* y = nullptr;
};

/// Adds, for each channel, a term to `sums` and term * (x - centre) to `products`. The term is dy, or without
/// it x - centre. With a `mask`, it is zero where that is not positive, and is stored in `masked`.
struct ChannelSweep {
  const float* x = nullptr;
  const float* centre = nullptr;
  const float* dy = nullptr;
  const float* mask = nullptr;
  float* masked = nullptr;
  float* sums = nullptr;
  float* products = nullptr;
};

/// The pixels of x that a window of a pooling covers, of which there is at least one.
struct PooledPixels {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t channels = 0;
  std::int64_t row_stride = 0;
};

struct ImageRoutines {
  std::int64_t panel_width;
  void (*multiply)(const BlockProduct& product);

  SquareTransform spread_pixels;    ///< 6 x 6 pixels of the input to 6 x 6 factors.
  SquareTransform spread_taps;      ///< 3 x 3 taps to 6 x 6 factors.
  SquareTransform spread_results;   ///< 4 x 4 pixels of a result's gradient to 6 x 6 factors.
  SquareTransform collect_results;  ///< 6 x 6 products to 4 x 4 pixels.
  SquareTransform collect_taps;     ///< 6 x 6 products to the gradient of 3 x 3 taps.

  /// Both take the pixels from `first` up to `last`.
  void (*map_channels)(const ChannelMap<float>& map, std::int64_t first, std::int64_t last,
                       std::int64_t channels);
  void (*sum_channels)(const ChannelSweep& sweep, std::int64_t first, std::int64_t last,
                       std::int64_t channels);

  /// NaN is the largest value.
  void (*find_maxima)(const PooledPixels& window, const float* x, float* y);
  /// Adds dy to dx at the first of the maxima.
  void (*reward_maxima)(const PooledPixels& window, const float* x, const float* y, const float* dy,
                        float* dx);
};

const ImageRoutines& image_routines();

}  // namespace weir::detail::cpu_kernels
