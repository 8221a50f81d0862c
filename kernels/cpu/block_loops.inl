// The products that convolutions come down to. image_routines.cpp includes this once for each instruction
// set.

/// A tile takes 24 of AVX-512's 32 registers, and otherwise 12.
inline constexpr std::int64_t panel_vectors = vector_lanes == widest_vector ? 4 : 2;

struct TilePlace {
  const float* a = nullptr;
  const float* b = nullptr;
  /// Each step of the inner index fetches from here on, for a later product.
  const char* upcoming = nullptr;
  std::int64_t upcoming_step = 0;
  std::int64_t column = 0;
  std::array<std::int64_t, tile_rows> row_starts{};
};

/// For a last vector of which only some lanes are in the output.
HWY_NOINLINE void store_lanes(const BlockProduct& product, hn::Vec<Floats> sums, std::int64_t row_start,
                              std::int64_t first) {
  std::array<float, vector_lanes> lanes{};
  hn::StoreU(sums, Floats(), lanes.data());
  const OneFloat one;
  for (std::int64_t column = first; column < product.columns; ++column) {
    hn::StoreU(finished(one, hn::Set(one, lanes[column - first]), product.finish, row_start, column), one,
               product.out + row_start + column);
  }
}

template <int Rows, int Vectors>
HWY_INLINE void prefetch_tile(const float* out, const TilePlace& place) {
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    for (std::int64_t column = 0; column < Vectors * vector_lanes; column += line_floats)
      __builtin_prefetch(out + place.row_starts[row] + place.column + column, 0, 2);
  }
}

template <int Rows, int Vectors>
void multiply_tile(const BlockProduct& product, const TilePlace& place) {
  const Floats tag;
  prefetch_tile<Rows, Vectors>(product.out, place);
  if (product.finish.addend && product.finish.addend != product.out)
    prefetch_tile<Rows, Vectors>(product.finish.addend, place);

  RegisterTile<float, Rows, Vectors> tile;
  const float* a = place.a;
  const float* b = place.b;
  const char* upcoming = place.upcoming;
#pragma GCC unroll 2
  for (std::int64_t left = product.inner; left > 0; --left) {
    __builtin_prefetch(upcoming, 0, 2);
    tile.add_product(a, product.a_row_stride, b);
    a += product.a_inner_stride;
    b += product.b_inner_stride;
    upcoming += place.upcoming_step;
  }

  const Finish finish = product.finish;
  float* const out = product.out;
  const std::int64_t first = place.column;
  const bool is_partial = Vectors == 1 && first + vector_lanes > product.columns;
  tile.for_each([&](hn::Vec<Floats> sums, std::int64_t row,
                    std::int64_t offset) __attribute__((always_inline)) HWY_ATTR {
    const std::int64_t row_start = place.row_starts[row];
    const std::int64_t column = first + offset;
    if (is_partial) {
      store_lanes(product, sums, row_start, column);
    } else {
      hn::StoreU(finished(tag, sums, finish, row_start, column), tag, out + row_start + column);
    }
  });
}

template <int Vectors>
constexpr std::array<void (*)(const BlockProduct&, const TilePlace&), tile_rows> tiles_of_height{
    multiply_tile<1, Vectors>, multiply_tile<2, Vectors>, multiply_tile<3, Vectors>,
    multiply_tile<4, Vectors>, multiply_tile<5, Vectors>, multiply_tile<6, Vectors>};

/// Shares the strips of a product out between the two stretches of memory that it is to fetch.
class Fetcher {
 public:
  Fetcher(const BlockProduct& product, std::int64_t strips) : product_(product) {
    const auto& [first, second] = product.upcoming;
    first_strips_ =
        strips - strips * second.elements / std::max<std::int64_t>(first.elements + second.elements, 1);
    steps_ = {step_for(first, first_strips_), step_for(second, strips - first_strips_)};
  }

  void aim(TilePlace& place, std::int64_t strip, std::int64_t panel) const {
    const std::size_t which = strip < first_strips_ ? 0 : 1;
    const Upcoming& upcoming = product_.upcoming[which];
    // With nothing to fetch, the tile asks for what it has.
    const float* start = upcoming.elements > 0 ? upcoming.data + panel * upcoming.panel_stride : place.b;
    place.upcoming_step = steps_[which];
    place.upcoming = reinterpret_cast<const char*>(start) +
                     (which == 0 ? strip : strip - first_strips_) * product_.inner * place.upcoming_step;
  }

 private:
  std::int64_t step_for(const Upcoming& upcoming, std::int64_t strips) const {
    constexpr auto float_bytes = static_cast<std::int64_t>(sizeof(float));
    const std::int64_t steps = std::max<std::int64_t>(strips * product_.inner, 1);
    return std::min((upcoming.elements * float_bytes + steps - 1) / steps, line_floats * float_bytes);
  }

  const BlockProduct& product_;
  std::int64_t first_strips_;
  std::array<std::int64_t, 2> steps_;
};

/// A strip of a stays in the first-level cache, and b's panels pass over it from the second.
inline void multiply_block(const BlockProduct& product) {
  constexpr std::int64_t panel_width = panel_vectors * vector_lanes;
  const std::int64_t strips = (product.rows + tile_rows - 1) / tile_rows;
  const Fetcher fetcher(product, strips);
  TilePlace place;
  for (std::int64_t strip = 0, first = 0; strip < strips; ++strip) {
    const std::int64_t rows = product.rows / strips + (strip < product.rows % strips ? 1 : 0);
    for (std::int64_t row = 0; row < rows; ++row)
      place.row_starts[row] =
          product.out_rows ? product.out_rows[first + row] : (first + row) * product.out_stride;
    place.a = product.a + first * product.a_row_stride;
    for (place.column = 0; place.column < product.columns;) {
      place.b = product.b + place.column / panel_width * product.b_panel_stride + place.column % panel_width;
      fetcher.aim(place, strip, place.column / panel_width);
      const bool is_whole = place.column + panel_width <= product.columns;
      (is_whole ? tiles_of_height<panel_vectors> : tiles_of_height<1>)[rows - 1](product, place);
      place.column += is_whole ? panel_width : vector_lanes;
    }
    first += rows;
  }
}
