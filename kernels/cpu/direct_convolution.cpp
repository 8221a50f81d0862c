#include <algorithm>
#include <array>

#include <weir/kernels/cpu/convolution_method.hpp>

namespace weir::detail::cpu_kernels {
namespace {

// A band of patches and two blocks of the filter, one of them on its way, fit in the second-level cache.
constexpr std::int64_t patches_in_band = 96;
constexpr std::int64_t deepest_band = 512;
constexpr std::int64_t filter_block_elements = deepest_band * widest_panel;

// So do a cell of a filter's gradient, the pixels of x and dy that are being added to it, and the next ones.
constexpr std::int64_t gradient_block_pixels = 200;
constexpr std::int64_t most_fetched_pixel_elements = gradient_block_pixels * 512;

std::int64_t band_scratch(const Patches& patches) {
  return std::min(patches_in_band, patches.count()) * staggered(std::min(patches.length(), deepest_band));
}

/// Multiplies a band of patches, which `product` has as its a, by some rows of the filter. The next band
/// will start at the column `next_column`.
void multiply_band(const Convolving& work, BlockProduct product, Interval inner, Interval columns,
                   std::int64_t next_column) {
  const ImageRoutines& routines = image_routines();
  const std::int64_t width = routines.panel_width;
  const auto panels_at = [&](std::int64_t row, std::int64_t column) {
    return column / width * work.panel_stride + row * width;
  };
  const bool is_last = inner.end == work.patches.length();
  Finish finish = inner.begin == 0 ? work.finish : Finish{.addend = work.out};
  finish.relu = is_last && work.finish.relu;
  product.inner = inner.size();
  product.b_inner_stride = width;
  product.b_panel_stride = work.panel_stride;
  columns.cut(
      filter_block_elements / std::max<std::int64_t>(inner.size(), 1), widest_panel, [&](Interval block) {
        const std::int64_t below = is_last ? panels_at(0, next_column) : panels_at(inner.end, columns.begin);
        const std::int64_t next = block.end < columns.end ? panels_at(inner.begin, block.end) : below;
        product.columns = block.size();
        product.b = work.panels + panels_at(inner.begin, block.begin);
        product.upcoming[0] = {work.panels + next, inner.size() * width, work.panel_stride};
        product.out = work.out + block.begin;
        product.finish = finish.from(block.begin, block.begin);
        routines.multiply(product);
      });
}

void convolve_directly(const Convolving& work, Interval pieces, Interval columns, float* scratch) {
  const Patches& patches = work.patches;
  const bool is_in_order = patches.rows.result_step == 1 && patches.columns.result_step == 1;
  std::array<std::int64_t, patches_in_band> row_starts{};
  pieces.cut(patches_in_band, tile_rows, [&](Interval band) {
    for (std::int64_t patch = band.begin; patch < band.end; ++patch) {
      row_starts[patch - band.begin] =
          is_in_order ? patch * work.result.channels : patches.result_offset(patch, work.result);
    }
    Interval{0, patches.length()}.cut(deepest_band, widest_vector, [&](Interval inner) {
      BlockProduct product{.rows = band.size(), .out_rows = row_starts.data()};
      if (patches.are_pixels()) {
        product.a = patches.data + band.begin * patches.length() + inner.begin;
        product.a_row_stride = patches.length();
      } else {
        product.a = scratch;
        product.a_row_stride = staggered(inner.size());
        patches.gather(band, inner, scratch, product.a_row_stride);
      }
      multiply_band(work, product, inner, columns,
                    band.end < pieces.end ? columns.begin : columns.end % work.result.channels);
    });
  });
}

std::int64_t gradient_block_scratch(const Patches& patches, std::int64_t width) {
  return std::min(gradient_block_pixels, patches.count()) * staggered(width);
}

/// About the part of the source that the patches after `done` are made from, unless that is too much.
Upcoming source_after(const Patches& patches, Interval done, std::int64_t panels) {
  const std::int64_t each = patches.source.elements() / patches.count();
  const std::int64_t elements = std::min(done.size(), patches.count() - done.end) * each;
  if (elements > most_fetched_pixel_elements) return {};
  return {patches.data + done.end * each, elements / panels, elements / panels};
}

void correlate_directly(const Correlating& work, Interval pieces, Interval rows, Interval columns,
                        float* scratch) {
  const ImageRoutines& routines = image_routines();
  float* const slopes = scratch + gradient_block_scratch(work.patches, columns.size());
  BlockProduct product{.rows = rows.size(),
                       .columns = columns.size(),
                       .a = slopes,
                       .a_row_stride = 1,
                       .a_inner_stride = staggered(rows.size()),
                       .b = scratch,
                       .b_inner_stride = staggered(columns.size()),
                       .b_panel_stride = routines.panel_width,
                       .out = work.out + rows.begin * work.patches.length() + columns.begin,
                       .out_stride = work.patches.length()};
  const std::int64_t panels = columns.units(routines.panel_width);
  pieces.cut(gradient_block_pixels, 1, [&](Interval pixels) {
    work.patches.gather(pixels, columns, scratch, product.b_inner_stride);
    work.dy.gather(pixels, rows, slopes, product.a_inner_stride);
    product.inner = pixels.size();
    product.upcoming = {source_after(work.patches, pixels, panels), source_after(work.dy, pixels, panels)};
    if (work.accumulates || pixels.begin > pieces.begin) product.finish.addend = product.out;
    routines.multiply(product);
  });
}

}  // namespace

const ConvolutionMethod& direct_method() {
  static constexpr ConvolutionMethod method{
      .convolving_batch = patches_in_band,
      .correlating_batch = 2 * gradient_block_pixels,
      .pieces = [](const Patches& patches) { return patches.count(); },
      .filter_columns = [](const Patches& patches) { return patches.length(); },
      .convolving_scratch = band_scratch,
      .correlating_scratch =
          [](const Patches& patches, std::int64_t rows, std::int64_t columns) {
            return gradient_block_scratch(patches, rows) + gradient_block_scratch(patches, columns);
          },
      .convolve = convolve_directly,
      .correlate = correlate_directly};
  return method;
}

}  // namespace weir::detail::cpu_kernels
