// The innermost steps of a matrix product. Included once for each instruction set, after vectors.inl.

/// `Rows` x `Vectors` of the output, which stay in registers while they are summed.
template <class T, int Rows, int Vectors>
class RegisterTile {
 public:
  using Vector = hn::Vec<Tag<T>>;

  HWY_INLINE RegisterTile() {
    for_each([](Vector& sum, std::int64_t, std::int64_t) HWY_ATTR { sum = hn::Zero(Tag<T>()); });
  }

  /// Adds the product of a column of a, whose elements are `stride` apart, and a dense row of b.
  HWY_INLINE void add_product(const T* a, std::int64_t stride, const T* b) {
    std::array<Vector, Vectors> factors;
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector)
      factors[vector] = hn::LoadU(Tag<T>(), b + vector * width<T>);
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(Tag<T>(), a[row * stride]);
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        sums_[row][vector] = hn::MulAdd(factor, factors[vector], sums_[row][vector]);
    }
  }

  HWY_INLINE void add(const T* from, std::int64_t stride) {
    for_each([&](Vector& sum, std::int64_t row, std::int64_t column)
                 HWY_ATTR { sum = hn::Add(sum, hn::LoadU(Tag<T>(), from + row * stride + column)); });
  }

  HWY_INLINE void write(T* to, std::int64_t stride) {
    for_each([&](Vector& sum, std::int64_t row, std::int64_t column)
                 HWY_ATTR { hn::StoreU(sum, Tag<T>(), to + row * stride + column); });
  }

  /// Calls `visit(sum, row, column)` with each vector.
  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
#pragma GCC unroll 16
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) visit(sums_[row][vector], row, vector * width<T>);
    }
  }

 private:
  std::array<std::array<Vector, Vectors>, Rows> sums_;
};

#if HWY_TARGET != HWY_SCALAR
/// A vector of runs of four floats, which lie `stride` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_fours(D tag, const float* from, std::int64_t stride) {
  constexpr auto fours = static_cast<std::int64_t>(hn::MaxLanes(D()) / 4);
  if constexpr (fours == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(tag, load_fours(half, from + fours / 2 * stride, stride),
                       load_fours(half, from, stride));
  }
}

/// Turns 4 columns of a vector's worth of rows into 4 rows.
[[maybe_unused]] HWY_INLINE void transpose_four_columns(const float* from, std::int64_t from_stride,
                                                        float* to, std::int64_t to_stride) {
  const Tag<float> tag;
  const auto first = load_fours(tag, from, 4 * from_stride);
  const auto second = load_fours(tag, from + from_stride, 4 * from_stride);
  const auto third = load_fours(tag, from + 2 * from_stride, 4 * from_stride);
  const auto fourth = load_fours(tag, from + 3 * from_stride, 4 * from_stride);
  const auto write_two = [&](auto even, auto odd, float* rows) HWY_ATTR {
    hn::StoreU(hn::InterleaveLower(tag, even, odd), tag, rows);
    hn::StoreU(hn::InterleaveUpper(tag, even, odd), tag, rows + to_stride);
  };
  write_two(hn::InterleaveLower(tag, first, third), hn::InterleaveLower(tag, second, fourth), to);
  write_two(hn::InterleaveUpper(tag, first, third), hn::InterleaveUpper(tag, second, fourth),
            to + 2 * to_stride);
}
#endif

template <class T>
HWY_INLINE void transpose_four_columns(const T* from, std::int64_t from_stride, T* to,
                                       std::int64_t to_stride) {
  for (std::size_t at = 0; at < 4 * width<T>; ++at)
    to[at % 4 * to_stride + at / 4] = from[at / 4 * from_stride + at % 4];
}
