// What the other .inl files build on. Included once for each instruction set.

template <class T>
using Tag = hn::ScalableTag<T>;

/// The elements in one value. Integers go one by one, in loops that the compiler vectorizes: Highway can
/// neither divide them nor multiply bytes.
template <class T>
constexpr std::size_t width = std::floating_point<T> ? hn::MaxLanes(Tag<T>()) : 1;
