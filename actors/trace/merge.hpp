#pragma once

#include <vector>

#include <weir/actors/trace/recording.hpp>

namespace weir::detail::trace {

/// Makes one trace of pieces that have one network, and rising ranks. Their times are moved to rank 0's
/// clock. Where a run would then begin before what it needed from another process, its own process's clock is
/// put forward from there on. So clocks that drift follow the fastest, and no run gets longer or shorter,
/// except a send whose thread woke only after the region had arrived. Throws `FormatError` for times that
/// cannot be.
Recording merge(const std::vector<Recording>& pieces);

}  // namespace weir::detail::trace
