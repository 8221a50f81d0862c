#pragma once

#include <memory>

#include <weir/kernels/backend.hpp>

namespace weir::detail {

/// Its streams do their work at once, on the calling thread and up to `KernelSpec::threads` - 1 others. On
/// x86-64 its kernels take denormal f32 and f64 numbers as zero; they leave every thread's floating-point
/// mode as they found it.
std::unique_ptr<Backend> make_cpu_backend();

/// Whether it has a kernel of this name whose first output is of this type.
bool cpu_has_kernel(std::string_view name, DType dtype);

}  // namespace weir::detail
