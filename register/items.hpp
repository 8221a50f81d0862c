#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <weir/register/serializer.hpp>

/// Slots that hold C++ objects.
namespace weir::detail {

template <class T>
inline constexpr bool is_tuple = false;
template <class... Ts>
inline constexpr bool is_tuple<std::tuple<Ts...>> = true;
template <class A, class B>
inline constexpr bool is_tuple<std::pair<A, B>> = true;

/// Containers claim to be copyable whatever they hold, so this looks inside them. `Outer` are the types that
/// it is inside of, which a tree's elements lead back to.
template <class T, class... Outer>
consteval bool holds_only_copyable() {
  if constexpr ((std::same_as<T, Outer> || ...)) {
    return true;
  } else if constexpr (is_tuple<T>) {
    return []<template <class...> class Tuple, class... Parts>(std::type_identity<Tuple<Parts...>>) {
      return (holds_only_copyable<std::remove_cv_t<Parts>, Outer...>() && ...);
    }(std::type_identity<T>{});
  } else if constexpr (requires { requires std::is_object_v<typename T::value_type>; }) {
    return std::is_copy_constructible_v<T> &&
           holds_only_copyable<std::remove_cv_t<typename T::value_type>, T, Outer...>();
  } else {
    return std::is_copy_constructible_v<T>;
  }
}

template <class T>
inline constexpr bool is_copyable = holds_only_copyable<T>();

/// What the compiler and the runtime know of an item's type.
struct ItemType {
  /// As a program would write it.
  std::string name() const;
  /// Whether items can go to another process, which takes `write_slot` and `read_slot`.
  bool can_cross() const { return write_slot != nullptr; }

  std::size_t slot_bytes = 0;
  bool is_copyable = true;
  /// Whether an item may hold more than its own bytes.
  bool holds_resources = false;
  std::shared_ptr<void> (*make_slots)(std::size_t depth) = nullptr;
  void (*clear_slot)(void* slots, std::size_t slot) = nullptr;
  void (*write_slot)(const void* slots, std::size_t slot, ByteWriter& out) = nullptr;
  void (*read_slot)(void* slots, std::size_t slot, ByteReader& in) = nullptr;
  const char* (*signature)() = nullptr;
};

template <class T>
const char* signature_with() {
  return __PRETTY_FUNCTION__;
}

template <class T>
constexpr ItemType describe_items() {
  ItemType type{
      .slot_bytes = sizeof(std::optional<T>),
      .is_copyable = is_copyable<T>,
      .holds_resources = !std::is_trivially_destructible_v<T>,
      .make_slots = [](std::size_t depth) -> std::shared_ptr<void> {
        const auto slots = std::make_shared<std::vector<std::optional<T>>>(depth);
        return {slots, slots->data()};
      },
      .clear_slot = [](void* slots,
                       std::size_t slot) { static_cast<std::optional<T>*>(slots)[slot].reset(); },
      .signature = signature_with<T>,
  };
  if constexpr (Serializable<T>) {
    type.write_slot = [](const void* slots, std::size_t slot, ByteWriter& out) {
      out.write(*static_cast<const std::optional<T>*>(slots)[slot]);
    };
    type.read_slot = [](void* slots, std::size_t slot, ByteReader& in) {
      static_cast<std::optional<T>*>(slots)[slot].emplace(in.read<T>());
    };
  }
  return type;
}

template <class T>
inline constexpr ItemType item_type = describe_items<T>();

/// A stage's way through the slots of one register, without their type.
struct Lane {
  std::size_t wrapped(std::size_t slot) const { return slot >= depth ? slot - depth : slot; }
  void advance() { at = wrapped(at + step); }

  void* slots = nullptr;
  std::size_t depth = 1;
  std::size_t at = 0;     ///< The first slot of the next firing.
  std::size_t step = 1;   ///< From one firing to the next, at most `depth`.
  std::size_t width = 1;  ///< The slots of one firing.
  bool is_sole_reader = false;
};

template <class T>
class Slots {
 public:
  explicit Slots(const Lane& lane) : lane_(lane) {}

  std::size_t width() const { return lane_.width; }
  bool is_sole_reader() const { return lane_.is_sole_reader; }
  std::optional<T>& operator[](std::size_t index) const {
    return static_cast<std::optional<T>*>(lane_.slots)[lane_.wrapped(lane_.at + index)];
  }
  std::optional<T>& front() const { return static_cast<std::optional<T>*>(lane_.slots)[lane_.at]; }

  /// The first item, moved if nobody else will read it. The compiler has checked that it can be had.
  T take() const {
    if constexpr (is_copyable<T>) {
      if (!is_sole_reader()) return *front();
    }
    return std::move(*front());
  }

  void advance() { lane_.advance(); }

  /// Advances as a reader. Items that others read too are left for the network to destroy.
  void drop() {
    if constexpr (!std::is_trivially_destructible_v<T>) {
      for (std::size_t index = 0; is_sole_reader() && index < width(); ++index) (*this)[index].reset();
    }
    advance();
  }

 private:
  Lane lane_;
};

}  // namespace weir::detail
