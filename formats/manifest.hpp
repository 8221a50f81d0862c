#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <weir/formats/tiling.hpp>
#include <weir/register/bookmark.hpp>

namespace weir::detail {

inline constexpr std::string_view manifest_name = "weir-checkpoint.json";
inline constexpr std::uint64_t most_manifest_bytes = 100'000'000;

struct JobRecord {
  Bookmark bookmark;
  /// For each variable that the job reads through `ssp`, the tensors that are its past versions, newest
  /// first.
  std::map<std::string, std::vector<std::string>> histories;
};
using JobRecords = std::map<std::string, JobRecord, std::less<>>;

/// What makes the files in a folder a checkpoint.
struct Manifest {
  struct Part {
    std::string file;                      ///< In the same folder.
    std::vector<std::uint64_t> checksums;  ///< One for each block.
  };
  struct Entry {
    Tiling tiling;
    std::vector<Part> parts;  ///< In the tiling's order.
  };

  std::map<std::string, Entry> tensors{};
  JobRecords jobs{};
};

/// Throws `Error` unless `file` is a printable name that leads out of no folder.
void check_name_in_folder(const std::string& file);

/// What a part of the tensor `name` is called in its file: the same if it is the only one, and otherwise such
/// as "w[0:2, 4:8]".
std::string name_of_part(const std::string& name, const Tiling& tiling, std::size_t part);

/// Both throw `Error`. The text has a checksum of its own.
std::string to_json(const Manifest& manifest);
Manifest parse_manifest(std::string_view text);

}  // namespace weir::detail
