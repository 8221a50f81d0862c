#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <weir/formats/file_descriptor.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

/// A regular file that is read or written at given positions, unbuffered, by any number of threads. Every
/// failure names the file; it is a `FormatError` in reading, and an `Error` in writing.
class RawFile {
 public:
  static RawFile open(const std::filesystem::path& path);
  /// Makes a file that must not exist yet. Messages call it `name`, if there is one.
  static RawFile create(const std::filesystem::path& path, const std::filesystem::path& name = {});
  const std::string& name() const { return name_; }
  /// As it was when it was opened.
  std::uint64_t size() const { return size_; }
  /// Fills all of `destination`, or throws.
  void read(std::uint64_t position, std::span<std::byte> destination) const;
  /// All of the file, which must not have more than `limit` bytes.
  std::string read_all(std::uint64_t limit) const;
  /// Has the kernel read further ahead.
  void expect_long_runs() const;

  /// Also sends large writes on their way to the disk, so that `sync` has little left to wait for.
  void write(std::uint64_t position, std::span<const std::byte> bytes) const;
  void write(std::uint64_t position, std::string_view text) const;
  /// Returns once all that was written is on the disk.
  void sync() const;

  /// Throws a `FormatError` that names the file and gives the formatted cause.
  template <class... Args>
  [[noreturn]] void refuse(fmt::format_string<Args...> cause, Args&&... args) const {
    fail<FormatError>("{}: {}", name_, fmt::format(cause, std::forward<Args>(args)...));
  }

 private:
  RawFile(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  FileDescriptor descriptor_;
  std::string name_;
  std::uint64_t size_ = 0;
};

/// Returns once the names in a folder are on the disk. The empty path is the current folder.
void sync_folder(const std::filesystem::path& folder);

}  // namespace weir::detail
