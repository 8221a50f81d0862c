#pragma once

#include <string>
#include <string_view>

#include <weir/register/tensor.hpp>

/// Tensors as words between processes. To put them among other values, use a `ByteWriter`.
namespace weir::detail {

/// Both throw `Error` for a tensor that is not in host memory.
std::string to_wire(const Tensors& tensors);
std::string to_wire(const Tensor& tensor);

/// Both throw `Error` unless `bytes` is exactly what `to_wire` gives.
Tensors tensors_from_wire(std::string_view bytes);
Tensor tensor_from_wire(std::string_view bytes);

}  // namespace weir::detail
