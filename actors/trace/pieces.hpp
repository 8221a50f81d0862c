#pragma once

#include <filesystem>
#include <vector>

#include <weir/actors/trace/recording.hpp>

/// The files that the processes of a session write. Reading them throws `FormatError`.
namespace weir::detail::trace {

/// "run.rank2.trace" for "run.trace". Rank 0 keeps the path, and so do all if it is a device or a pipe.
std::filesystem::path path_for_rank(std::filesystem::path path, int rank);

/// A whole trace. If the file is a piece, all the others must be beside it.
Recording read_with_siblings(const std::filesystem::path& path);
/// Merges these pieces alone.
Recording read_pieces(const std::vector<std::filesystem::path>& paths);

}  // namespace weir::detail::trace
