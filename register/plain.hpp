#pragma once

#include <cstddef>
#include <functional>
#include <ranges>
#include <type_traits>

/// Which types mean the same in another process when their bytes are copied there.
namespace weir::detail {

template <class T>
consteval bool is_plain_type();

/// Initializes any member of an aggregate.
struct AnyMember {
  template <class T>
  operator T() const;
};

/// Initializes only a plain one.
struct PlainMember {
  template <class T>
    requires(is_plain_type<T>())
  operator T() const;
  template <class T>
    requires(!is_plain_type<T>())
  operator T() const = delete;
};

/// Tries the members one after another. `Tried` has a type for each so far, or for each element of an array.
template <class T, class... Tried>
consteval bool has_only_plain_members() {
  constexpr std::size_t most_tried = 64;
  if constexpr (sizeof...(Tried) == most_tried || !requires { T{Tried{}..., AnyMember{}}; }) {
    return true;
  } else if constexpr (requires { T{Tried{}..., PlainMember{}}; }) {
    return has_only_plain_members<T, Tried..., PlainMember>();
  } else {
    return false;
  }
}

template <class T>
concept RefersElsewhere =
    std::ranges::enable_view<T> || std::ranges::enable_borrowed_range<T> ||
    !std::is_same_v<std::unwrap_reference_t<T>, T> || requires(T& handle) { handle.operator*(); };

/// Whether `T` is trivially copyable and shows no address. What a class with constructors holds cannot be
/// seen.
template <class T>
consteval bool is_plain_type() {
  if constexpr (!std::is_class_v<T> && !std::is_union_v<T>) {
    return std::is_arithmetic_v<T> || std::is_enum_v<T>;
  } else if constexpr (!std::is_trivially_copyable_v<T> || !std::is_move_constructible_v<T>) {
    return false;
  } else if constexpr (alignof(T) < alignof(void*)) {
    return true;
  } else if constexpr (std::is_aggregate_v<T>) {
    // A member that is a reference takes both away.
    return (std::is_copy_assignable_v<T> || std::is_standard_layout_v<T>) && has_only_plain_members<T>();
  } else {
    return !RefersElsewhere<T>;
  }
}

}  // namespace weir::detail
