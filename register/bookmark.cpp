#include <weir/register/bookmark.hpp>

namespace weir {

void set_position(Tensors& feeds, std::string_view reader, Position position) {
  const Shape shape{std::ssize(position)};
  feeds[std::string(detail::position_prefix).append(reader)] = Tensor(shape, std::move(position));
}

}  // namespace weir
