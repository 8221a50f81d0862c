#pragma once

#include <filesystem>
#include <string>

#include <weir/formats/file_descriptor.hpp>
#include <weir/formats/manifest.hpp>
#include <weir/formats/raw_file.hpp>

namespace weir::detail {

/// The names of the files of one save in weir's own format.
struct SaveNames {
  std::string id;

  /// The manifest's, until it is committed.
  std::string draft() const;
  std::string tensors(int rank, int processes) const;
};

/// A save in progress, as rank 0 has it. It alone ever deletes or replaces a file in the folder, since no
/// other process can know whether a save has been committed. Throws `Error`.
class SaveDraft {
 public:
  /// Makes the folder, waits for other saves to it, removes their leftovers, and makes an empty draft.
  explicit SaveDraft(std::filesystem::path folder);
  SaveDraft(const SaveDraft&) = delete;
  SaveDraft& operator=(const SaveDraft&) = delete;
  /// Removes the save's files, unless it has been committed.
  ~SaveDraft();

  const SaveNames& names() const { return names_; }
  /// The files that `manifest` lists must be on the disk. Removes those of the old checkpoint.
  void commit(const Manifest& manifest);

 private:
  /// Keeps two saves from taking each other's files for leftovers, where the file system has locks. It ends
  /// with its process, however that ends.
  class Lock {
   public:
    explicit Lock(const std::filesystem::path& folder);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    FileDescriptor descriptor_;
  };

  std::filesystem::path folder_;
  Lock lock_;
  SaveNames names_;
  RawFile draft_;
  bool is_committed_ = false;
};

}  // namespace weir::detail
