#include <fmt/format.h>

#include <algorithm>
#include <ostream>

#include <weir/register/fail.hpp>
#include <weir/register/shape.hpp>

namespace weir {

Shape::Shape(std::initializer_list<std::int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}

Shape::Shape(const std::vector<std::int64_t>& sizes) : Shape(std::span(sizes)) {}

Shape::Shape(std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) push_back(size);
}

void Shape::push_back(std::int64_t size) {
  if (rank_ == max_rank) detail::fail("a shape has at most {} axes", max_rank);
  sizes_[rank_++] = size;
}

std::int64_t Shape::elements() const {
  // Empty axes count as 1 against the limit, so that no stride of an empty tensor overflows either.
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : *this) {
    if (size < 0)
      detail::fail("the shape {} has a negative size; for a batch that varies, give its largest size",
                   to_string(*this));
    empty |= size == 0;
    if (__builtin_mul_overflow(product, std::max<std::int64_t>(size, 1), &product) ||
        product > max_elements) {
      detail::fail("the shape {} has more than the limit of 2^48 elements", to_string(*this));
    }
  }
  return empty ? 0 : product;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace weir
