#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace weir {

/// The sizes of a tensor's axes, outermost first. The empty shape is a scalar's. Never allocates.
class Shape {
 public:
  static constexpr std::size_t max_rank = 8;
  static constexpr std::int64_t max_elements = std::int64_t{1} << 48;

  Shape() = default;
  /// Throws `Error` for more than `max_rank` axes.
  Shape(std::initializer_list<std::int64_t> sizes);
  Shape(std::span<const std::int64_t> sizes);
  Shape(const std::vector<std::int64_t>& sizes);

  std::size_t rank() const { return rank_; }
  /// Unchecked.
  std::int64_t operator[](std::size_t axis) const { return sizes_[axis]; }
  std::int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  const std::int64_t* begin() const { return sizes_.data(); }
  const std::int64_t* end() const { return sizes_.data() + rank_; }
  /// Throws `Error` if there are `max_rank` axes already.
  void push_back(std::int64_t size);

  /// The product of the sizes. Throws `Error` for a negative size, or for more than `max_elements`.
  std::int64_t elements() const;

  bool operator==(const Shape& other) const = default;

 private:
  std::array<std::int64_t, max_rank> sizes_{};
  std::size_t rank_ = 0;
};

/// Such as "[3, 4]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace weir
