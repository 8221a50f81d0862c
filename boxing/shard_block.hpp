#pragma once

#include <weir/boxing/distribution.hpp>
#include <weir/kernels/backend.hpp>

namespace weir::detail {

/// Where `box` is in the memory of a dense `shard` that contains it.
inline Block block_in(std::byte* memory, const Box& shard, const Box& box, DType dtype) {
  return {memory + offset_in(shard, box) * static_cast<std::int64_t>(size_of(dtype)), shard.size};
}

}  // namespace weir::detail
