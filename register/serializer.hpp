#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include <weir/register/plain.hpp>
#include <weir/register/tensor.hpp>

namespace weir {

class ByteWriter;
class ByteReader;

namespace detail {

template <class T>
struct PlainSerializer;
struct NoSerializer {};

}  // namespace detail

/// How the items of a flow get to another process. Specialize it, before the type's first flow, with
///
///     static void write(weir::ByteWriter& out, const T& value);
///     static T read(weir::ByteReader& in);
///
/// or with nothing, to keep the type from crossing. Both run on threads of the session's, and what they throw
/// stops it. Without a specialization, a trivially copyable type that shows no address crosses as its bytes.
template <class T>
struct Serializer
    : std::conditional_t<detail::is_plain_type<T>(), detail::PlainSerializer<T>, detail::NoSerializer> {};

template <class T>
concept Serializable = requires(ByteWriter& out, ByteReader& in, const T& value) {
  Serializer<std::remove_cv_t<T>>::write(out, value);
  { Serializer<std::remove_cv_t<T>>::read(in) } -> std::same_as<std::remove_cv_t<T>>;
};

/// Appends values to a string of bytes, for the same program to read on the same kind of machine.
class ByteWriter {
 public:
  ByteWriter() = default;
  /// Does not copy the elements of large tensors, but adds handles to them to `attached`.
  explicit ByteWriter(std::vector<Tensor>& attached) : attached_(&attached) {}

  template <Serializable... Ts>
  void write(const Ts&... values) {
    (Serializer<Ts>::write(*this, values), ...);
  }
  void write_bytes(const void* data, std::size_t size) {
    bytes_.append(static_cast<const char*>(data), size);
  }

  const std::string& bytes() const& { return bytes_; }
  std::string bytes() && { return std::move(bytes_); }

 private:
  friend struct Serializer<Tensor>;

  std::string bytes_;
  std::vector<Tensor>* attached_ = nullptr;
};

/// Reads what a `ByteWriter` wrote, in the same order. Throws `Error` rather than read past the end.
class ByteReader {
 public:
  /// Both must outlive the reader. The tensors that it gives share the memory of those in `attached`.
  explicit ByteReader(std::string_view bytes, std::span<const Tensor> attached = {})
      : bytes_(bytes), attached_(attached) {}

  template <Serializable T>
  std::remove_cv_t<T> read() {
    return Serializer<std::remove_cv_t<T>>::read(*this);
  }
  void read_bytes(void* data, std::size_t size) {
    expect(size);
    bytes_.remove_prefix(bytes_.copy(static_cast<char*>(data), size));
  }
  /// Throws unless `count` elements of `size` bytes are left. Call it before making room for them.
  void expect(std::uint64_t count, std::size_t size = 1) const {
    if (size > 0 && count > bytes_.size() / size) fail_short(count, size);
  }
  bool is_at_end() const { return bytes_.empty() && attached_.empty(); }

 private:
  friend struct Serializer<Tensor>;

  [[noreturn]] void fail_short(std::uint64_t count, std::size_t size) const;

  std::string_view bytes_;
  std::span<const Tensor> attached_;
};

namespace detail {

template <class T>
struct PlainSerializer {
  static void write(ByteWriter& out, const T& value) { out.write_bytes(std::addressof(value), sizeof(T)); }
  static T read(ByteReader& in) {
    std::array<std::byte, sizeof(T)> bytes;
    in.read_bytes(bytes.data(), sizeof(T));
    return std::bit_cast<T>(bytes);
  }
};

/// Whether many can be copied at once.
template <class T>
concept CrossesAsBytes = std::is_base_of_v<PlainSerializer<T>, Serializer<T>>;

/// For vectors and strings.
template <class Sequence, class T = typename Sequence::value_type>
struct SequenceSerializer {
  static void write(ByteWriter& out, const Sequence& items)
    requires Serializable<T>
  {
    out.write(std::uint64_t{items.size()});
    if constexpr (is_block()) {
      out.write_bytes(items.data(), items.size() * sizeof(T));
    } else {
      for (const T& item : items) out.write(item);
    }
  }
  static Sequence read(ByteReader& in)
    requires Serializable<T> && std::default_initializable<typename Sequence::allocator_type>
  {
    const auto count = in.read<std::uint64_t>();
    if constexpr (is_block()) {
      in.expect(count, sizeof(T));
      Sequence items(count, T());
      in.read_bytes(items.data(), count * sizeof(T));
      return items;
    } else {
      Sequence items;
      while (items.size() < count) items.push_back(in.read<T>());
      return items;
    }
  }

 private:
  static constexpr bool is_block() {
    return CrossesAsBytes<T> && std::semiregular<T> && !std::same_as<T, bool>;
  }
};

template <class Map, class Key = typename Map::key_type, class Mapped = typename Map::mapped_type>
struct MapSerializer {
  static void write(ByteWriter& out, const Map& entries)
    requires Serializable<Key> && Serializable<Mapped>
  {
    out.write(std::uint64_t{entries.size()});
    for (const auto& entry : entries) out.write(entry.first, entry.second);
  }
  static Map read(ByteReader& in)
    requires Serializable<Key> && Serializable<Mapped>
  {
    Map entries;
    for (auto left = in.read<std::uint64_t>(); left > 0; --left) {
      auto key = in.read<Key>();
      entries.emplace_hint(entries.end(), std::move(key), in.read<Mapped>());
    }
    return entries;
  }
};

/// A map whose functions have state, as a pointer to a function is, cannot be made again from its entries.
template <class Map, class... Functions>
using MapSerializerIfStateless =
    std::conditional_t<((std::is_empty_v<Functions> && std::default_initializable<Functions>) && ...),
                       MapSerializer<Map>, NoSerializer>;

template <class Tuple, class... Ts>
struct TupleSerializer {
  static void write(ByteWriter& out, const Tuple& parts)
    requires(Serializable<Ts> && ...)
  {
    std::apply([&](const Ts&... part) { out.write(part...); }, parts);
  }
  static Tuple read([[maybe_unused]] ByteReader& in)
    requires(Serializable<Ts> && ...)
  {
    return Tuple{in.read<Ts>()...};  // Braces keep the order.
  }
};

template <class T, std::size_t Size>
struct ArraySerializer {
  static void write(ByteWriter& out, const std::array<T, Size>& items)
    requires Serializable<T>
  {
    for (const T& item : items) out.write(item);
  }
  static std::array<T, Size> read(ByteReader& in)
    requires Serializable<T> && std::default_initializable<T> && std::movable<T>
  {
    std::array<T, Size> items;
    for (T& item : items) item = in.read<T>();
    return items;
  }
};

[[noreturn]] void fail_alternative(std::size_t index, std::size_t count);

}  // namespace detail

/// Throws `Error` for a tensor that is not in host memory.
template <>
struct Serializer<Tensor> {
  static void write(ByteWriter& out, const Tensor& tensor);
  static Tensor read(ByteReader& in);
};

template <class Char, class Traits, class Allocator>
struct Serializer<std::basic_string<Char, Traits, Allocator>>
    : detail::SequenceSerializer<std::basic_string<Char, Traits, Allocator>> {};

template <class T, class Allocator>
struct Serializer<std::vector<T, Allocator>> : detail::SequenceSerializer<std::vector<T, Allocator>> {};

template <class T, std::size_t Size>
struct Serializer<std::array<T, Size>>
    : std::conditional_t<detail::CrossesAsBytes<std::remove_cv_t<T>>,
                         detail::PlainSerializer<std::array<T, Size>>, detail::ArraySerializer<T, Size>> {};

template <class Key, class Mapped, class... Functions>
struct Serializer<std::map<Key, Mapped, Functions...>>
    : detail::MapSerializerIfStateless<std::map<Key, Mapped, Functions...>, Functions...> {};

template <>
struct Serializer<Tensors> : detail::MapSerializerIfStateless<Tensors> {};

template <class Key, class Mapped, class... Functions>
struct Serializer<std::unordered_map<Key, Mapped, Functions...>>
    : detail::MapSerializerIfStateless<std::unordered_map<Key, Mapped, Functions...>, Functions...> {};

template <class A, class B>
struct Serializer<std::pair<A, B>> : detail::TupleSerializer<std::pair<A, B>, A, B> {};

template <class... Ts>
struct Serializer<std::tuple<Ts...>> : detail::TupleSerializer<std::tuple<Ts...>, Ts...> {};

template <class T>
struct Serializer<std::optional<T>> {
  static void write(ByteWriter& out, const std::optional<T>& value)
    requires Serializable<T>
  {
    out.write(static_cast<std::uint8_t>(value.has_value()));
    if (value.has_value()) out.write(*value);
  }
  static std::optional<T> read(ByteReader& in)
    requires Serializable<T>
  {
    if (in.read<std::uint8_t>() == 0) return std::nullopt;
    return std::optional<T>(std::in_place, in.read<T>());
  }
};

template <class... Ts>
struct Serializer<std::variant<Ts...>> {
  static void write(ByteWriter& out, const std::variant<Ts...>& value)
    requires(Serializable<Ts> && ...)
  {
    out.write(static_cast<std::uint16_t>(value.index()));
    std::visit([&](const auto& alternative) { out.write(alternative); }, value);
  }
  static std::variant<Ts...> read(ByteReader& in)
    requires(Serializable<Ts> && ...)
  {
    return read_from<0>(in, in.read<std::uint16_t>());
  }

 private:
  template <std::size_t Index>
  static std::variant<Ts...> read_from(ByteReader& in, std::size_t index) {
    if constexpr (Index == sizeof...(Ts)) {
      detail::fail_alternative(index, Index);
    } else {
      using T = std::variant_alternative_t<Index, std::variant<Ts...>>;
      if (index == Index) return std::variant<Ts...>(std::in_place_index<Index>, in.read<T>());
      return read_from<Index + 1>(in, index);
    }
  }
};

}  // namespace weir
