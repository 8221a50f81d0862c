#include <algorithm>
#include <cstring>

#include <weir/kernels/cpu/interval.hpp>
#include <weir/kernels/cpu/parallel.hpp>
#include <weir/kernels/cpu/tiled_product.hpp>
#include <weir/kernels/packing.hpp>

namespace weir::detail::cpu_kernels {
namespace {

// The rows of a transposed a that are fetched together.
constexpr std::int64_t band_rows = 48;

std::int64_t panel_padded(const TileRoutines& routines, std::int64_t columns) {
  return divided_up(columns, routines.panel_columns) * routines.panel_columns;
}

StridedMatrix strided_matrix(const std::byte* data, std::int64_t rows, std::int64_t columns,
                             MatrixLayout layout) {
  const auto* first = reinterpret_cast<const float*>(data);
  return layout == MatrixLayout::transposed ? StridedMatrix{first, 1, rows}
                                            : StridedMatrix{first, columns, 1};
}

/// The most of the inner axis that a block takes, so that a strip of a fits the first-level cache.
std::int64_t block_depth(const TileRoutines& routines, const Product& product) {
  return std::min(product.inner,
                  product.a == MatrixLayout::transposed ? routines.blocking.transposed_depth : 512);
}

std::int64_t block_elements(const TileRoutines& routines, const Product& product) {
  return product.rows < 512 ? routines.blocking.small_block : routines.blocking.large_block;
}

std::int64_t block_scratch(const TileRoutines& routines, const Product& product) {
  if (product.b == MatrixLayout::packed) return 0;
  return std::min(block_elements(routines, product),
                  block_depth(routines, product) * panel_padded(routines, product.columns));
}

std::int64_t thread_scratch(const TileRoutines& routines, const Product& product) {
  const bool copies_a = product.a == MatrixLayout::transposed;
  return block_scratch(routines, product) + (copies_a ? block_depth(routines, product) * band_rows : 0);
}

/// The threads form a grid over the output. Gives the width at which each has the least to do.
int grid_width(const TileRoutines& routines, const Product& product) {
  const auto cost = [&](int width) {
    constexpr std::int64_t packing_in_rows = 8;
    return (divided_up(product.rows, product.threads / width) + packing_in_rows) *
           (divided_up(product.columns, width * routines.panel_columns) + 1);
  };
  int best = 1;
  for (int width = 2; width <= product.threads; ++width) {
    if (cost(width) <= cost(best)) best = width;
  }
  return best;
}

/// One thread's work on a product.
class BlockMultiplier {
 public:
  BlockMultiplier(const TileRoutines& routines, const Product& product, const ProductMemory& memory,
                  float* scratch)
      : routines_(routines),
        product_(product),
        a_(strided_matrix(memory.a, product.rows, product.inner, product.a)),
        b_(strided_matrix(memory.b, product.inner, product.columns, product.b)),
        bias_(product.has_bias ? reinterpret_cast<const float*>(memory.bias) : nullptr),
        out_(reinterpret_cast<float*>(memory.out)),
        block_(scratch),
        band_(scratch + block_scratch(routines, product)) {}

  void run(Interval rows, Interval columns) const {
    if (rows.size() == 0 || columns.size() == 0) return;
    const std::int64_t depth =
        divided_up(product_.inner, divided_up(product_.inner, block_depth(routines_, product_)));
    columns.cut(block_elements(routines_, product_) / depth, routines_.panel_columns,
                [&](Interval block_columns) {
                  Interval{0, product_.inner}.cut(
                      depth, 1, [&](Interval inner) { run_block(rows, inner, block_columns); });
                });
  }

 private:
  void run_block(Interval rows, Interval inner, Interval columns) const {
    Strip strip{.inner = inner.size(), .columns = columns.size(), .out_stride = product_.columns};
    if (product_.b == MatrixLayout::packed) {
      strip.panels = b_.data + columns.begin * product_.inner + inner.begin * routines_.panel_columns;
      strip.panel_stride = product_.inner * routines_.panel_columns;
    } else {
      routines_.pack(b_.from(inner.begin, columns.begin), inner.size(), columns.size(), block_);
      strip.panels = block_;
      strip.panel_stride = inner.size() * routines_.panel_columns;
    }
    const bool adds_to_output = product_.accumulates || inner.begin > 0;
    strip.addend = bias_ ? bias_ + columns.begin : nullptr;
    strip.addend_stride = adds_to_output ? product_.columns : 0;
    std::int64_t strips_done = 0;
    const bool by_bands = product_.a == MatrixLayout::transposed;
    rows.cut(band_rows, by_bands ? line_floats : tile_rows, [&](Interval band) {
      const StridedMatrix a = band_of_a(band, inner);
      if (by_bands) strips_done = 0;
      band.cut(tile_rows, 1, [&](Interval strip_rows) {
        strip.rows = strip_rows.size();
        strip.a = a.from(strip_rows.begin - band.begin, 0);
        strip.out = out_ + strip_rows.begin * product_.columns + columns.begin;
        if (adds_to_output) strip.addend = strip.out;
        strip.upcoming = by_bands ? next_band({band.end, rows.end}, inner, strips_done)
                                  : next_block(inner, columns, strips_done);
        ++strips_done;
        routines_.multiply(strip);
      });
    });
  }

  /// A block would wait for b to arrive, so a few strips of the block before it fetch it.
  UpcomingMemory next_block(Interval inner, Interval columns, std::int64_t number) const {
    const std::int64_t width = routines_.panel_columns;
    const bool is_deepest = inner.end == product_.inner;
    const std::int64_t row = is_deepest ? 0 : inner.end;
    const std::int64_t column = is_deepest ? columns.end : columns.begin;
    const std::int64_t part = number - 1;  // The first strip has its own block to wait for.
    if (part < 0 || column == product_.columns) return {};
    if (product_.b == MatrixLayout::plain) {
      if (part * line_floats >= width) return {};
      return {columns.size(), b_.from(row, column).data + part * line_floats, b_.row_stride, width};
    }
    // A transposed b has each panel's elements in the same place as a packed one, though in another order.
    constexpr std::int64_t parts = 4;
    if (part >= parts) return {};
    const std::int64_t step = width / parts;
    return {columns.size(), b_.data + column * product_.inner + row * width + part * inner.size() * step,
            step, product_.inner * width};
  }

  /// The CPU does not foresee the long strides of a band, so each of its strips fetches a part of the next.
  UpcomingMemory next_band(Interval later_rows, Interval inner, std::int64_t number) const {
    const std::int64_t row = later_rows.begin + number * line_floats;
    if (row >= later_rows.end || number * line_floats >= band_rows) return {};
    return {routines_.panel_columns, a_.from(row, inner.begin).data, a_.column_stride};
  }

  StridedMatrix band_of_a(Interval rows, Interval inner) const {
    const StridedMatrix a = a_.from(rows.begin, inner.begin);
    if (product_.a != MatrixLayout::transposed || a.column_stride <= routines_.blocking.longest_stride)
      return a;
    for (std::int64_t column = 0; column < inner.size(); ++column) {
      std::memcpy(band_ + column * band_rows, a.from(0, column).data, rows.size() * sizeof(float));
    }
    return {band_, 1, band_rows};
  }

  const TileRoutines& routines_;
  const Product& product_;
  StridedMatrix a_;
  StridedMatrix b_;
  const float* bias_;
  float* out_;
  float* block_;
  float* band_;
};

}  // namespace

std::size_t tiled_scratch_bytes(const TileRoutines& routines, const Product& product) {
  return product.threads * thread_scratch(routines, product) * sizeof(float);
}

void run_tiled_product(const TileRoutines& routines, const Product& product, const ProductMemory& memory,
                       std::byte* scratch) {
  const std::int64_t width = grid_width(routines, product);
  const std::int64_t height = product.threads / width;
  parallel_for(product.threads, width * height, 1, [&](Share share) {
    float* const own_scratch =
        reinterpret_cast<float*>(scratch) + share.index * thread_scratch(routines, product);
    const BlockMultiplier multiplier(routines, product, memory, own_scratch);
    for (std::int64_t cell = share.begin; cell < share.end; ++cell) {
      multiplier.run(Interval{0, product.rows}.part(cell / width, height),
                     Interval{0, product.columns}.part(cell % width, width, routines.panel_columns));
    }
  });
}

void pack_for_tiles(const TileRoutines& routines, const Product& product, std::byte* b, std::byte* packed) {
  const StridedMatrix weight = strided_matrix(b, product.inner, product.columns, product.b);
  auto* const panels = reinterpret_cast<float*>(packed);
  parallel_for(product.threads, divided_up(product.columns, routines.panel_columns), 1, [&](Share share) {
    const Interval columns{share.begin * routines.panel_columns,
                           std::min(share.end * routines.panel_columns, product.columns)};
    routines.pack(weight.from(0, columns.begin), product.inner, columns.size(),
                  panels + columns.begin * product.inner);
  });
  std::fill(panels + product.inner * panel_padded(routines, product.columns),
            panels + packed_elements(product.inner, product.columns), 0.0F);
}

}  // namespace weir::detail::cpu_kernels
