// Sweeps along the channels of pixels. image_routines.cpp includes this once for each instruction set.

using Floats = Tag<float>;
using OneFloat = hn::CappedTag<float, 1>;
inline constexpr auto vector_lanes = static_cast<std::int64_t>(width<float>);

/// Calls `body(tag, index)` with whole vectors, and then with what is left one element at a time.
template <class Body>
HWY_INLINE void for_each_vector(std::int64_t count, const Body& body) {
  std::int64_t index = 0;
  for (; index + vector_lanes <= count; index += vector_lanes) body(Floats(), index);
  for (; index < count; ++index) body(OneFloat(), index);
}

template <class D>
HWY_INLINE hn::Vec<D> rectified(D tag, hn::Vec<D> value) {
  return hn::IfThenZeroElse(hn::Lt(value, hn::Zero(tag)), value);
}

template <class D>
HWY_INLINE hn::Vec<D> finished(D tag, hn::Vec<D> value, const Finish& finish, std::int64_t row_start,
                               std::int64_t column) {
  if (finish.bias) value = hn::Add(value, hn::LoadU(tag, finish.bias + column));
  if (finish.addend) value = hn::Add(value, hn::LoadU(tag, finish.addend + (row_start + column)));
  return finish.relu ? rectified(tag, value) : value;
}

inline void map_pixels(const ChannelMap<float>& given, std::int64_t first, std::int64_t last,
                       std::int64_t channels) {
  const ChannelMap<float> map = given;  // No store can change a copy.
  const auto step = [&](auto tag, std::int64_t at, std::int64_t channel) HWY_ATTR {
    auto value = hn::LoadU(tag, map.x + at);
    if (map.centre) value = hn::Sub(value, hn::LoadU(tag, map.centre + channel));
    if (map.scale) value = hn::Mul(value, hn::LoadU(tag, map.scale + channel));
    if (map.offset) value = hn::Add(value, hn::LoadU(tag, map.offset + channel));
    if (map.addend_scale) {
      value = hn::MulAdd(hn::LoadU(tag, map.addend + at), hn::LoadU(tag, map.addend_scale + channel), value);
    } else if (map.addend) {
      value = hn::Add(value, hn::LoadU(tag, map.addend + at));
    }
    hn::StoreU(map.relu ? rectified(tag, value) : value, tag, map.y + at);
  };
  for (std::int64_t pixel = first; pixel < last; ++pixel) {
    for_each_vector(channels, [&](auto tag, std::int64_t channel)
                                  HWY_ATTR { step(tag, pixel * channels + channel, channel); });
  }
}

inline void sum_pixels(const ChannelSweep& given, std::int64_t first, std::int64_t last,
                       std::int64_t channels) {
  const ChannelSweep sweep = given;
  for (std::int64_t pixel = first; pixel < last; ++pixel) {
    for_each_vector(channels, [&](auto tag, std::int64_t channel) HWY_ATTR {
      const std::int64_t at = pixel * channels + channel;
      const auto centred = hn::Sub(hn::LoadU(tag, sweep.x + at), hn::LoadU(tag, sweep.centre + channel));
      auto term = sweep.dy ? hn::LoadU(tag, sweep.dy + at) : centred;
      if (sweep.mask) {
        term = hn::IfThenElseZero(hn::Gt(hn::LoadU(tag, sweep.mask + at), hn::Zero(tag)), term);
        hn::StoreU(term, tag, sweep.masked + at);
      }
      hn::StoreU(hn::Add(term, hn::LoadU(tag, sweep.sums + channel)), tag, sweep.sums + channel);
      hn::StoreU(hn::MulAdd(term, centred, hn::LoadU(tag, sweep.products + channel)), tag,
                 sweep.products + channel);
    });
  }
}

template <class Visit>
HWY_INLINE void for_each_pooled(const PooledPixels window, std::int64_t channel, const Visit& visit) {
  for (std::int64_t row = 0; row < window.rows; ++row) {
    for (std::int64_t column = 0; column < window.columns; ++column)
      visit(row * window.row_stride + column * window.channels + channel);
  }
}

inline void find_maxima(const PooledPixels& window, const float* x, float* y) {
  for_each_vector(window.channels, [&](auto tag, std::int64_t channel) HWY_ATTR {
    auto best = hn::LoadU(tag, x + channel);
    for_each_pooled(window, channel, [&](std::int64_t at) HWY_ATTR {
      const auto value = hn::LoadU(tag, x + at);
      best = hn::IfThenElse(hn::Or(hn::Gt(value, best), hn::IsNaN(value)), value, best);
    });
    hn::StoreU(best, tag, y + channel);
  });
}

inline void reward_maxima(const PooledPixels& window, const float* x, const float* y, const float* dy,
                          float* dx) {
  for_each_vector(window.channels, [&](auto tag, std::int64_t channel) HWY_ATTR {
    const auto best = hn::LoadU(tag, y + channel);
    auto unclaimed = hn::LoadU(tag, dy + channel);
    for_each_pooled(window, channel, [&](std::int64_t at) HWY_ATTR {
      const auto value = hn::LoadU(tag, x + at);
      const auto wins = hn::Or(hn::Eq(value, best), hn::IsNaN(value));
      hn::StoreU(hn::Add(hn::LoadU(tag, dx + at), hn::IfThenElseZero(wins, unclaimed)), tag, dx + at);
      unclaimed = hn::IfThenZeroElse(wins, unclaimed);
    });
  });
}
