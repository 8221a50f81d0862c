#pragma once

#include <string>
#include <string_view>

#include <weir/register/tensor.hpp>

/// Tensors as words between processes. To put them among other values, use a `ByteWriter`.
namespace weir::detail {

/// Throws `Error` for a tensor that is not in host memory.
std::string to_wire(const Tensors& tensors);

/// Throws `Error` unless `bytes` is exactly what `to_wire` gives.
Tensors tensors_from_wire(std::string_view bytes);

}  // namespace weir::detail
