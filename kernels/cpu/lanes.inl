// The value type of the formulas for floats: a Highway vector with the vocabulary that formulas.inl asks for.
// routines.cpp includes this once for each instruction set.

template <class T>
struct Lanes {
  HWY_INLINE explicit Lanes(double number) : raw(hn::Set(Tag<T>(), static_cast<T>(number))) {}
  HWY_INLINE Lanes(hn::Vec<Tag<T>> vector) : raw(vector) {}

  HWY_INLINE Lanes operator+(Lanes other) const { return hn::Add(raw, other.raw); }
  HWY_INLINE Lanes operator-(Lanes other) const { return hn::Sub(raw, other.raw); }
  HWY_INLINE Lanes operator*(Lanes other) const { return hn::Mul(raw, other.raw); }
  HWY_INLINE Lanes operator/(Lanes other) const { return hn::Div(raw, other.raw); }
  HWY_INLINE Lanes operator-() const { return hn::Neg(raw); }
  HWY_INLINE auto operator==(Lanes other) const { return hn::Eq(raw, other.raw); }
  HWY_INLINE auto operator<(Lanes other) const { return hn::Lt(raw, other.raw); }
  HWY_INLINE auto operator>(Lanes other) const { return hn::Gt(raw, other.raw); }

  hn::Vec<Tag<T>> raw;
};

template <class T>
HWY_INLINE Lanes<T> where(hn::Mask<Tag<T>> condition, Lanes<T> yes, Lanes<T> no) {
  return hn::IfThenElse(condition, yes.raw, no.raw);
}

template <class T>
HWY_INLINE auto is_nan(Lanes<T> x) {
  return hn::IsNaN(x.raw);
}

/// Turns NaN into `low`.
template <class T>
HWY_INLINE Lanes<T> clamp(Lanes<T> x, double low, double high) {
  return where(x > Lanes<T>(low), where(x < Lanes<T>(high), x, Lanes<T>(high)), Lanes<T>(low));
}

// Highway's functions hold only on part of the number line, so the rest is settled here.

template <class T>
HWY_INLINE Lanes<T> exp(Lanes<T> x) {
  constexpr double saturated = sizeof(T) == 4 ? 110 : 750;  // From here on the result is infinity, or zero.
  return where(is_nan(x), x, Lanes<T>(hn::Exp(Tag<T>(), clamp(x, -saturated, saturated).raw)));
}

template <class T>
HWY_INLINE Lanes<T> log(Lanes<T> x) {
  const Lanes<T> zero(0);
  const Lanes<T> infinity(std::numeric_limits<double>::infinity());
  const Lanes<T> nan(std::numeric_limits<double>::quiet_NaN());
  const Lanes<T> of_positive = where(x < infinity, Lanes<T>(hn::Log(Tag<T>(), x.raw)), infinity);
  return where(x > zero, of_positive, where(x == zero, -infinity, nan));
}

template <class T>
HWY_INLINE Lanes<T> tanh(Lanes<T> x) {
  constexpr double saturated = 20;
  return where(is_nan(x), x, Lanes<T>(hn::Tanh(Tag<T>(), clamp(x, -saturated, saturated).raw)));
}

template <class T>
HWY_INLINE Lanes<T> sqrt(Lanes<T> x) {
  return hn::Sqrt(x.raw);
}

template <class T>
HWY_INLINE Lanes<T> cos(Lanes<T> x) {
  return hn::Cos(Tag<T>(), x.raw);
}

/// c[0] + c[1] x + ... by Estrin's scheme, whose products need not wait for each other as Horner's do.
HWY_INLINE Lanes<float> polynomial(Lanes<float> x, const std::array<double, 8>& c) {
  using V = Lanes<float>;
  const auto square = hn::Mul(x.raw, x.raw);
  const auto low = hn::MulAdd(hn::MulAdd(V(c[3]).raw, x.raw, V(c[2]).raw), square,
                              hn::MulAdd(V(c[1]).raw, x.raw, V(c[0]).raw));
  const auto high = hn::MulAdd(hn::MulAdd(V(c[7]).raw, x.raw, V(c[6]).raw), square,
                               hn::MulAdd(V(c[5]).raw, x.raw, V(c[4]).raw));
  return hn::MulAdd(high, hn::Mul(square, square), low);
}

/// As a power of two that cannot overflow, this takes half the work of `exp`.
HWY_INLINE Lanes<float> gaussian(Lanes<float> z) {
  using V = Lanes<float>;
  const V power = hn::Max((z * z * V(-std::numbers::log2e)).raw, V(-127).raw);
  // Adding this rounds to a whole number, and leaves that in the lowest bits with a float's bias.
  const V shifter(0x1.8p23 + 127);
  const V whole = power + shifter;
  const V scale = hn::BitCast(Tag<float>(),
                              hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag<float>>(), whole.raw)));
  // Taylor's series for 2^x.
  return scale *
         polynomial(power - (whole - shifter), {1, std::numbers::ln2, 0.240226507, 0.0555041087,
                                                0.00961812911, 0.00133335581, 1.54035304e-4, 1.52527338e-5});
}

HWY_INLINE Lanes<double> gaussian(Lanes<double> z) { return exp(-(z * z)); }

/// For z >= 0, erfc(z) is exp(-z^2) times a polynomial in t = 1 / (1 + 3z/8). This one interpolates at
/// Chebyshev points, and has a relative error below 3e-8 for as long as the result is a normal number.
HWY_INLINE Lanes<float> erfc(Lanes<float> z) {
  using V = Lanes<float>;
  const V t = V(1) / hn::MulAdd(hn::Abs(z.raw), V(0.375).raw, V(1).raw);
  const V higher = polynomial(t, {0.210552395, 0.206001108, 0.118851583, 0.279851415, -0.238108128,
                                  0.439828802, -0.290837099, 0.0622407077});
  const V tail = t * gaussian(z) * hn::MulAdd(higher.raw, t.raw, V(0.211619216).raw);
  return where(z < V(0), V(2) - tail, tail);
}

HWY_INLINE Lanes<double> erfc(Lanes<double> z) {
  std::array<double, hn::MaxLanes(Tag<double>())> each;
  hn::StoreU(z.raw, Tag<double>(), each.data());
  for (double& lane : each) lane = std::erfc(lane);
  return hn::LoadU(Tag<double>(), each.data());
}

/// Touches only `count` elements, and gives zeros in the other lanes.
template <std::floating_point T>
HWY_INLINE Lanes<T> load(const T* from, std::size_t count = width<T>) {
  if (count == width<T>) return hn::LoadU(Tag<T>(), from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, width<T>> padded{};
  std::memcpy(padded.data(), from, count * sizeof(T));
  return hn::LoadU(Tag<T>(), padded.data());
#else
  return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
#endif
}

/// Touches only `count` elements.
template <class T>
HWY_INLINE void store(Lanes<T> value, T* to, std::size_t count = width<T>) {
  if (count == width<T>) {
    hn::StoreU(value.raw, Tag<T>(), to);
    return;
  }
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, width<T>> padded;
  hn::StoreU(value.raw, Tag<T>(), padded.data());
  std::memcpy(to, padded.data(), count * sizeof(T));
#else
  hn::BlendedStore(value.raw, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
#endif
}

template <std::integral T>
HWY_INLINE Wrapping<T> load(const T* from, std::size_t /*count*/) {
  return Wrapping<T>(*from);
}

template <class T>
HWY_INLINE void store(Wrapping<T> value, T* to, std::size_t /*count*/) {
  *to = value.value;
}
