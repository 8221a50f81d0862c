// A tile of 4 x 4 windows covers 6 x 6 pixels. Once those and the taps are transformed, the tile takes 36
// products over the channels, and not 144.

#include <algorithm>

#include <weir/kernels/cpu/convolution_method.hpp>

namespace weir::detail::cpu_kernels {
namespace {

constexpr std::int64_t winograd_factors = winograd_side * winograd_side;
constexpr std::int64_t tile_side = 4;
// Each batch of tiles reads the whole filter, or adds to the whole of its gradient.
constexpr std::int64_t tiles_convolved_together = 36;
constexpr std::int64_t tiles_correlated_together = 64;
constexpr std::int64_t filters_collected_together = 66;

Images tiles_of(const Patches& patches) {
  return {patches.source.count, 1, Interval{0, patches.rows.windows}.units(tile_side),
          Interval{0, patches.columns.windows}.units(tile_side), true};
}

/// A matrix for each factor, with a row for each tile or filter.
class FactorPlanes {
 public:
  FactorPlanes(float* data, std::int64_t rows, std::int64_t columns)
      : data_(data), row_stride_(staggered(columns)), plane_stride_(staggered(rows * row_stride_)) {}

  std::int64_t elements() const { return winograd_factors * plane_stride_; }
  float* end() const { return data_ + elements(); }
  float* plane(std::int64_t factor) const { return data_ + factor * plane_stride_; }
  std::int64_t row_stride() const { return row_stride_; }
  /// The next factor's matrix, for a product with so many panels to fetch.
  Upcoming after(std::int64_t factor, std::int64_t panels) const {
    return {plane((factor + 1) % winograd_factors), plane_stride_ / panels, plane_stride_ / panels};
  }

  template <class Element>
  Square<Element> square(std::int64_t row) const {
    return {data_ + row * row_stride_, winograd_side * plane_stride_, plane_stride_, row_stride_};
  }

 private:
  float* data_;
  std::int64_t row_stride_;
  std::int64_t plane_stride_;
};

/// The pixels from `corner` on, as far as they are in the image.
template <class Element>
Square<Element> pixel_square(Element* data, const Images& images, const Pixel& corner) {
  std::uint64_t columns = 0;
  std::uint64_t rows = 0;
  for (std::int64_t step = 0; step < winograd_side; ++step) {
    if (corner.column + step >= 0 && corner.column + step < images.width) columns |= std::uint64_t{1} << step;
    if (corner.row + step >= 0 && corner.row + step < images.height)
      rows |= std::uint64_t{1} << (winograd_side * step);
  }
  return {data,
          images.width * images.channels,
          images.channels,
          tile_side * images.channels,
          images.offset(corner),
          rows * columns};
}

void spread_tiles(SquareTransform transform, const Patches& patches, Interval tiles, Interval channels,
                  const FactorPlanes& to) {
  const Images grid = tiles_of(patches);
  for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
    const Pixel at = grid.pixel_at(tile);
    const Pixel corner{at.image, channels.begin, patches.rows.slide.source(tile_side * at.row, 0),
                       patches.columns.slide.source(tile_side * at.column, 0)};
    transform(pixel_square(patches.data, patches.source, corner), to.square<float>(tile - tiles.begin),
              channels.size(), {});
  }
}

std::int64_t convolving_planes(const Patches& patches) {
  const std::int64_t tiles = std::min(tiles_convolved_together, tiles_of(patches).elements());
  return FactorPlanes(nullptr, tiles, patches.source.channels).elements() +
         FactorPlanes(nullptr, tiles, widest_panel).elements();
}

void convolve_tiles(const Convolving& work, Interval pieces, Interval columns, float* scratch) {
  const ImageRoutines& routines = image_routines();
  const std::int64_t width = routines.panel_width;
  const std::int64_t channels = work.patches.source.channels;
  const Images grid = tiles_of(work.patches);
  pieces.cut(tiles_convolved_together, tile_rows, [&](Interval tiles) {
    const FactorPlanes pixels(scratch, tiles.size(), channels);
    const FactorPlanes products(pixels.end(), tiles.size(), widest_panel);
    spread_tiles(routines.spread_pixels, work.patches, tiles, {0, channels}, pixels);
    columns.cut(widest_panel, widest_panel, [&](Interval block) {
      for (std::int64_t factor = 0; factor < winograd_factors; ++factor) {
        const float* panels =
            work.panels + block.begin / width * work.panel_stride + factor * channels * width;
        routines.multiply(
            {.rows = tiles.size(),
             .inner = channels,
             .columns = block.size(),
             .a = pixels.plane(factor),
             .a_row_stride = pixels.row_stride(),
             .b = panels,
             .b_inner_stride = width,
             .b_panel_stride = work.panel_stride,
             .upcoming = {Upcoming{panels + channels * width, channels * width, work.panel_stride}},
             .out = products.plane(factor),
             .out_stride = products.row_stride()});
      }
      for (std::int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
        const Pixel at = grid.pixel_at(tile);
        const Pixel corner{at.image, block.begin, tile_side * at.row, tile_side * at.column};
        routines.collect_results(products.square<const float>(tile - tiles.begin),
                                 pixel_square(work.out, work.result, corner), block.size(),
                                 work.finish.from(0, block.begin));
      }
    });
  });
}

std::int64_t correlating_planes(const Patches& patches, std::int64_t rows, std::int64_t columns) {
  const std::int64_t tiles = std::min(tiles_correlated_together, tiles_of(patches).elements());
  return FactorPlanes(nullptr, tiles, columns).elements() + FactorPlanes(nullptr, tiles, rows).elements() +
         FactorPlanes(nullptr, filters_collected_together, columns).elements();
}

void correlate_tiles(const Correlating& work, Interval pieces, Interval rows, Interval columns,
                     float* scratch) {
  const ImageRoutines& routines = image_routines();
  const std::int64_t channels = work.patches.source.channels;
  pieces.cut(tiles_correlated_together, 1, [&](Interval tiles) {
    const FactorPlanes pixels(scratch, tiles.size(), columns.size());
    const FactorPlanes slopes(pixels.end(), tiles.size(), rows.size());
    const FactorPlanes products(slopes.end(), filters_collected_together, columns.size());
    spread_tiles(routines.spread_pixels, work.patches, tiles, columns, pixels);
    spread_tiles(routines.spread_results, work.dy, tiles, rows, slopes);
    const Finish finish{.addend = work.accumulates || tiles.begin > pieces.begin ? work.out : nullptr};
    const std::int64_t panels = columns.units(routines.panel_width);
    rows.cut(filters_collected_together, tile_rows, [&](Interval filters) {
      for (std::int64_t factor = 0; factor < winograd_factors; ++factor) {
        routines.multiply({.rows = filters.size(),
                           .inner = tiles.size(),
                           .columns = columns.size(),
                           .a = slopes.plane(factor) + (filters.begin - rows.begin),
                           .a_row_stride = 1,
                           .a_inner_stride = slopes.row_stride(),
                           .b = pixels.plane(factor),
                           .b_inner_stride = pixels.row_stride(),
                           .b_panel_stride = routines.panel_width,
                           .upcoming = {pixels.after(factor, panels), slopes.after(factor, panels)},
                           .out = products.plane(factor),
                           .out_stride = products.row_stride()});
      }
      for (std::int64_t filter = filters.begin; filter < filters.end; ++filter) {
        routines.collect_taps(products.square<const float>(filter - filters.begin),
                              {work.out, 3 * channels, channels, work.patches.length(),
                               filter * work.patches.length() + columns.begin},
                              columns.size(), finish);
      }
    });
  });
}

}  // namespace

const ConvolutionMethod& winograd_method() {
  static constexpr ConvolutionMethod method{
      .convolving_batch = tiles_convolved_together,
      .correlating_batch = tiles_correlated_together,
      .pieces = [](const Patches& patches) { return tiles_of(patches).elements(); },
      .filter_columns = [](const Patches& patches) { return patches.source.channels; },
      .convolving_scratch = convolving_planes,
      .correlating_scratch = correlating_planes,
      .convolve = convolve_tiles,
      .correlate = correlate_tiles};
  return method;
}

}  // namespace weir::detail::cpu_kernels
