#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <weir/register/device.hpp>
#include <weir/register/dtype.hpp>
#include <weir/register/shape.hpp>

namespace weir {

/// How long wrapped memory stays valid and unchanged.
enum class Lifetime : std::uint8_t {
  call,     ///< Only during the call that it is passed to, so `submit` copies it.
  lasting,  ///< Until the steps that it is fed to are complete, so `submit` reads it in place.
};

/// A dense, row-major array. A copy is another handle to the same elements; `clone` copies them. One in a
/// GPU's memory can be fed and handed on, but whatever would read its elements throws `Error`. Do not write
/// to a tensor while a step that it was fed to is running.
class Tensor {
 public:
  /// An empty f32 vector.
  Tensor() = default;

  /// Zeros. Throws `Error` if there is no memory for them.
  explicit Tensor(const Shape& shape, DType dtype = DType::f32);

  /// Takes over `values`. Throws `Error` unless they fill the shape exactly.
  template <Element T>
  Tensor(const Shape& shape, std::vector<T> values) : shape_(shape), dtype_(dtype_of<T>) {
    expect_elements(values.size());
    if constexpr (std::same_as<T, bool>) {
      *this = Tensor(shape, dtype_);
      std::ranges::copy(values, data<bool>().begin());
    } else {
      auto owner = std::make_shared<std::vector<T>>(std::move(values));
      data_ = owner->data();
      owner_ = std::move(owner);
    }
  }

  template <Element T>
  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape, std::vector<T>(values)) {}

  /// A view of the caller's memory, which must hold `shape.elements()` elements and outlive the view.
  /// Throws `Error` if it is null, or not aligned to an element.
  static Tensor wrap(void* data, const Shape& shape, DType dtype, Lifetime lifetime = Lifetime::call);
  template <Element T>
  static Tensor wrap(T* data, const Shape& shape, Lifetime lifetime = Lifetime::call) {
    return wrap(data, shape, dtype_of<T>, lifetime);
  }

  /// A view of memory that `owner` keeps alive.
  static Tensor adopt(void* data, const Shape& shape, DType dtype, std::shared_ptr<void> owner,
                      Device device = {});

  const Shape& shape() const { return shape_; }
  DType dtype() const { return dtype_; }
  Lifetime lifetime() const { return lifetime_; }
  /// `cpu:0` for all host memory.
  Device device() const { return device_; }
  /// Of the first element, on any device.
  void* address() const { return data_; }
  std::span<std::byte> bytes();
  std::span<const std::byte> bytes() const;

  /// The elements. Like `to_vector` and `item`, throws `Error` unless `T` is the tensor's type.
  template <Element T>
  std::span<T> data() {
    return {static_cast<T*>(data_), elements_as(dtype_of<T>)};
  }
  template <Element T>
  std::span<const T> data() const {
    return {static_cast<const T*>(data_), elements_as(dtype_of<T>)};
  }

  template <Element T>
  std::vector<T> to_vector() const {
    const std::span<const T> values = data<T>();
    return {values.begin(), values.end()};
  }

  /// The only element. Throws `Error` if there are more, or none.
  template <Element T>
  T item() const {
    expect_elements(1);
    return data<T>().front();
  }

  /// A tensor that owns a copy of the elements.
  Tensor clone() const;

  /// A view of `count` rows from `first` on, which shares the elements. Throws `Error` past the end.
  Tensor rows(std::int64_t first, std::int64_t count) const;

 private:
  void expect_elements(std::size_t count) const;
  std::size_t elements_as(DType dtype) const;

  Shape shape_{0};
  DType dtype_ = DType::f32;
  Lifetime lifetime_ = Lifetime::lasting;
  Device device_;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

/// Tensors by name: the feeds of a step, or its results.
class Tensors : public std::map<std::string, Tensor, std::less<>> {
 public:
  using map::map;

  /// Throws an `Error` that lists the names, if this is not one of them.
  const Tensor& at(std::string_view name) const;
  Tensor& at(std::string_view name);
};

}  // namespace weir
