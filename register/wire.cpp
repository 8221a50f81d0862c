#include <utility>

#include <weir/register/fail.hpp>
#include <weir/register/serializer.hpp>
#include <weir/register/wire.hpp>

namespace weir::detail {

std::string to_wire(const Tensors& tensors) {
  ByteWriter out;
  out.write(tensors);
  return std::move(out).bytes();
}

Tensors tensors_from_wire(std::string_view bytes) {
  ByteReader in(bytes);
  auto tensors = in.read<Tensors>();
  if (!in.is_at_end()) fail("a message goes on after its tensors");
  return tensors;
}

}  // namespace weir::detail
