#include <memory>

#include <weir/register/fail.hpp>
#include <weir/register/serializer.hpp>

namespace weir {
namespace {

// Below this, copying a tensor costs less than sending it by itself.
constexpr std::size_t least_attached_bytes = std::size_t{64} * 1024;

}  // namespace

void ByteReader::fail_short(std::uint64_t count, std::size_t size) const {
  detail::fail("{} bytes were to be read, but only {} are left of those that were written",
               size == 1 ? fmt::format("{}", count) : fmt::format("{} times {}", count, size), bytes_.size());
}

void detail::fail_alternative(std::size_t index, std::size_t count) {
  fail("a variant of {} types was read with the index {}", count, index);
}

void Serializer<Tensor>::write(ByteWriter& out, const Tensor& tensor) {
  const std::span<const std::byte> elements = tensor.bytes();
  const bool is_attached = out.attached_ != nullptr && elements.size() >= least_attached_bytes &&
                           tensor.lifetime() == Lifetime::lasting;
  out.write(tensor.dtype(), static_cast<std::uint8_t>(tensor.shape().rank()));
  for (const std::int64_t size : tensor.shape()) out.write(size);
  out.write(static_cast<std::uint8_t>(is_attached));
  if (is_attached) {
    out.attached_->push_back(tensor);
  } else {
    out.write_bytes(elements.data(), elements.size());
  }
}

Tensor Serializer<Tensor>::read(ByteReader& in) {
  const auto dtype = in.read<DType>();
  if (dtype > DType::boolean)
    detail::fail("a tensor was read with the unknown type {}", static_cast<int>(dtype));
  Shape shape;
  for (auto axes = in.read<std::uint8_t>(); axes > 0; --axes) shape.push_back(in.read<std::int64_t>());
  const std::size_t bytes = static_cast<std::size_t>(shape.elements()) * size_of(dtype);

  if (in.read<std::uint8_t>() == 0) {
    in.expect(bytes);
    Tensor tensor(shape, dtype);
    in.read_bytes(tensor.address(), bytes);
    return tensor;
  }
  if (in.attached_.empty() || in.attached_.front().bytes().size() != bytes)
    detail::fail("a tensor of {}{} was read without its elements", to_string(dtype), to_string(shape));
  const auto owner = std::make_shared<Tensor>(in.attached_.front());
  in.attached_ = in.attached_.subspan(1);
  return Tensor::adopt(owner->address(), shape, dtype, owner);
}

}  // namespace weir
