#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <system_error>

#include <weir/actors/trace/merge.hpp>
#include <weir/actors/trace/pieces.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

namespace fs = std::filesystem;

fs::path with_rank(fs::path path, std::uint32_t rank) {
  if (rank > 0) path.replace_extension(fmt::format(".rank{}{}", rank, path.extension().string()));
  return path;
}

// What `with_rank` made it from.
fs::path without_rank(fs::path path, std::uint32_t rank) {
  const std::string mark = fmt::format(".rank{}", rank);
  std::string name = path.filename().string();
  if (const std::size_t at = name.rfind(mark); rank > 0 && at != std::string::npos)
    name.erase(at, mark.size());
  return path.replace_filename(name);
}

fs::path without_gzip(fs::path path) {
  if (path.extension() == ".gz") path.replace_extension();
  return path;
}

// Any of the files may have been gzipped since.
std::optional<fs::path> find_sibling(const fs::path& first, std::uint32_t rank) {
  const fs::path plain = with_rank(without_gzip(first), rank);
  for (const fs::path& path : {with_rank(first, rank), plain, fs::path(plain) += ".gz"}) {
    if (std::error_code ignored; fs::exists(path, ignored)) return path;
  }
  return std::nullopt;
}

void add_piece(std::vector<Recording>& pieces, Recording piece) {
  const std::string path = piece.path().string();
  const Header& header = piece.header;
  if (!header.has_piece())
    fail<FormatError>("{}: the trace is whole, and not that of one among several processes", path);
  for (const Recording& other : pieces) {
    if (header.piece().session() != other.header.piece().session() ||
        header.processes_size() != other.header.processes_size() ||
        header.starts_size() != other.header.starts_size())
      fail<FormatError>("{}: the trace is from another run than {}", path, other.path().string());
    if (header.piece().rank() == other.header.piece().rank())
      fail<FormatError>("{}: the trace is rank {}'s, and so is {}", path, header.piece().rank(),
                        other.path().string());
  }
  pieces.push_back(std::move(piece));
}

Recording merge_by_rank(std::vector<Recording> pieces) {
  std::ranges::sort(pieces, {}, [](const Recording& piece) { return piece.header.piece().rank(); });
  return merge(pieces);
}

}  // namespace

fs::path path_for_rank(fs::path path, int rank) {
  std::error_code ignored;
  return path.empty() || fs::is_other(path, ignored) ? path : with_rank(std::move(path), rank);
}

Recording read_with_siblings(const fs::path& path) {
  Recording given = read_recording(path);
  if (!given.header.has_piece()) return given;
  const std::uint32_t own_rank = given.header.piece().rank();
  const std::uint32_t processes = process_count(given.header);
  const fs::path first = without_rank(path, own_rank);
  std::vector<fs::path> siblings;
  std::vector<std::string> missing;
  for (std::uint32_t rank = 0; rank < processes; ++rank) {
    if (rank == own_rank) continue;
    if (const std::optional<fs::path> sibling = find_sibling(first, rank); sibling && sibling != path) {
      siblings.push_back(*sibling);
    } else {
      missing.push_back(
          fmt::format("rank {}'s {}", rank, with_rank(without_gzip(first), rank).filename().string()));
    }
  }
  if (!missing.empty()) {
    fail<FormatError>(
        "{}: the trace is that of rank {} among {} processes, and needs {} beside it; copy those from their "
        "hosts, or merge those that you have with weir trace merge --alone FILE...",
        path.string(), own_rank, processes, describe_list(std::move(missing)));
  }
  std::vector<Recording> pieces;
  add_piece(pieces, std::move(given));
  for (const fs::path& sibling : siblings) add_piece(pieces, read_recording(sibling));
  return merge_by_rank(std::move(pieces));
}

Recording read_pieces(const std::vector<fs::path>& paths) {
  if (paths.empty()) fail("there are no traces to merge");
  std::vector<Recording> pieces;
  for (const fs::path& path : paths) add_piece(pieces, read_recording(path));
  return merge_by_rank(std::move(pieces));
}

}  // namespace weir::detail::trace
