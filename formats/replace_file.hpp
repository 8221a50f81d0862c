#pragma once

#include <filesystem>
#include <functional>

#include <weir/formats/raw_file.hpp>

namespace weir::detail {

/// A temporary file that `commit` renames, so that `path` has the old content or the new, and never a part.
/// Follows a symbolic link, and keeps the permissions of an old file. Throws `Error`.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& path);
  ~Replacement();
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  const RawFile& file() const { return file_; }
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  RawFile file_;
};

/// Has `fill` write a `Replacement`, and commits it.
void replace_file(const std::filesystem::path& path, const std::function<void(const RawFile&)>& fill);

inline constexpr std::size_t random_name_length = 16;
/// That many hexadecimal digits.
std::string random_name();

/// A new, hidden name in the folder of `target`.
std::filesystem::path temporary_beside(const std::filesystem::path& target);

/// Makes a folder, and those on the way to it, so that they outlast a crash. Both throw `Error`.
void make_folders(const std::filesystem::path& folder);
void rename_or_fail(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace weir::detail
