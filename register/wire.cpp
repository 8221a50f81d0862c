#include <utility>

#include <weir/register/fail.hpp>
#include <weir/register/serializer.hpp>
#include <weir/register/wire.hpp>

namespace weir::detail {
namespace {

template <class T>
std::string written(const T& value) {
  ByteWriter out;
  out.write(value);
  return std::move(out).bytes();
}

template <class T>
T read_whole(std::string_view bytes) {
  ByteReader in(bytes);
  T value = in.read<T>();
  if (!in.is_at_end()) fail("a message goes on after its tensors");
  return value;
}

}  // namespace

std::string to_wire(const Tensors& tensors) { return written(tensors); }
std::string to_wire(const Tensor& tensor) { return written(tensor); }

Tensors tensors_from_wire(std::string_view bytes) { return read_whole<Tensors>(bytes); }
Tensor tensor_from_wire(std::string_view bytes) { return read_whole<Tensor>(bytes); }

}  // namespace weir::detail
