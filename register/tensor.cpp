#include <array>
#include <cstdlib>
#include <string_view>

#include <weir/register/fail.hpp>
#include <weir/register/tensor.hpp>

namespace weir {

using detail::fail;

namespace {

std::string_view cpp_name(DType dtype) {
  constexpr std::array names{"double",         "float",        "weir::Float16",
                             "weir::BFloat16", "std::int64_t", "std::int32_t",
                             "std::int8_t",    "std::uint8_t", "bool"};
  return names.at(static_cast<std::size_t>(dtype));
}

auto& named(auto& tensors, std::string_view name) {
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  if (tensors.empty())
    fail("there is no tensor \"{}\", nor any other; a step's results are what job.output names", name);
  constexpr int most_listed = 20;
  std::string names;
  for (int listed = 0; const auto& entry : tensors) {
    if (listed++ == most_listed) fail("there is no tensor \"{}\"; there are {}, ...", name, names);
    names += fmt::format("{}\"{}\"", names.empty() ? "" : ", ", entry.first);
  }
  fail("there is no tensor \"{}\"; there {} {}", name, tensors.size() == 1 ? "is" : "are", names);
}

}  // namespace

Tensor::Tensor(const Shape& shape, DType dtype) : shape_(shape), dtype_(dtype) {
  const auto count = static_cast<std::size_t>(shape.elements());
  // Large blocks come from calloc as untouched pages, so the zeros cost nothing.
  data_ = std::calloc(std::max<std::size_t>(count, 1), size_of(dtype));
  if (data_ == nullptr) fail("there is no memory for a tensor of {}{}", to_string(dtype), to_string(shape));
  owner_ = std::shared_ptr<void>(data_, std::free);
}

Tensor Tensor::wrap(void* data, const Shape& shape, DType dtype, Lifetime lifetime) {
  if (shape.elements() > 0 && data == nullptr)
    fail("a tensor of {} cannot wrap a null pointer", to_string(shape));
  if (reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) != 0) {
    fail("memory for {} elements must be aligned to {} bytes", to_string(dtype), size_of(dtype));
  }
  Tensor tensor;
  tensor.shape_ = shape;
  tensor.dtype_ = dtype;
  tensor.lifetime_ = lifetime;
  tensor.data_ = data;
  return tensor;
}

Tensor Tensor::adopt(void* data, const Shape& shape, DType dtype, std::shared_ptr<void> owner,
                     Device device) {
  Tensor tensor = wrap(data, shape, dtype, Lifetime::lasting);
  tensor.owner_ = std::move(owner);
  if (!device.is_cpu()) tensor.device_ = device;
  return tensor;
}

std::span<std::byte> Tensor::bytes() {
  return {static_cast<std::byte*>(data_), elements_as(dtype_) * size_of(dtype_)};
}

std::span<const std::byte> Tensor::bytes() const {
  return {static_cast<const std::byte*>(data_), elements_as(dtype_) * size_of(dtype_)};
}

Tensor Tensor::clone() const {
  Tensor copy(shape_, dtype_);
  std::ranges::copy(bytes(), copy.bytes().begin());
  return copy;
}

Tensor Tensor::rows(std::int64_t first, std::int64_t count) const {
  if (shape_.rank() == 0 || first < 0 || count < 0 || count > shape_[0] - first) {
    fail("a tensor of {} does not have {} rows from row {} on", to_string(shape_), count, first);
  }
  Tensor view = *this;
  view.shape_[0] = first;
  view.data_ = static_cast<std::byte*>(data_) + view.shape_.elements() * size_of(dtype_);
  view.shape_[0] = count;
  return view;
}

void Tensor::expect_elements(std::size_t count) const {
  if (elements_as(dtype_) == count) return;
  fail("a tensor of {} has {} elements, not {}", to_string(shape_), shape_.elements(), count);
}

std::size_t Tensor::elements_as(DType dtype) const {
  if (!device_.is_cpu())
    fail("the tensor is on {}, so the host cannot read its elements", to_string(device_));
  if (dtype != dtype_)
    fail("a tensor of {} cannot be read as {}; read it as {}", to_string(dtype_), to_string(dtype),
         cpp_name(dtype_));
  return static_cast<std::size_t>(shape_.elements());
}

const Tensor& Tensors::at(std::string_view name) const { return named(*this, name); }

Tensor& Tensors::at(std::string_view name) { return named(*this, name); }

}  // namespace weir
