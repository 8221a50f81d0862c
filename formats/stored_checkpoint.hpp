#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include <weir/formats/blocks.hpp>
#include <weir/formats/checkpoint.hpp>
#include <weir/formats/manifest.hpp>
#include <weir/formats/safetensors_layout.hpp>

/// A checkpoint of any format, read a block at a time, by any thread. Every failure is a `FormatError`.
namespace weir::detail {

struct StoredPart {
  TensorSlot slot;
  std::filesystem::path path;
  /// Keeps the data readable even if a later save removes it. Null where there are too many files for that.
  std::shared_ptr<const RawFile> file{};
  std::vector<std::uint64_t> checksums{};  ///< By block, if the format has them.

  void read(std::uint64_t first, std::span<std::byte> to) const;
};

struct StoredTensor {
  /// In the legacy format it is a vector of bytes, until `assume_type` is called.
  Tiling tiling;
  /// In the tiling's order. Those that are not wanted may be blank.
  std::vector<StoredPart> parts{};
  bool has_type = true;
  /// The boxes that this process needs, unless that is all of it.
  std::optional<std::vector<Box>> wanted{};

  static StoredTensor whole(StoredPart part);

  /// Whether it has, or could have, this type.
  bool fits(DType dtype, const Shape& shape) const;
  void assume_type(DType dtype, const Shape& shape);
  /// Such as "f32[3, 4]", or "48 bytes".
  std::string describe() const;

  bool wants(const Box& box) const;
  /// Whether it wants any of a range of the bytes of a part, or of the whole.
  bool wants(const Box& array, std::uint64_t first, std::size_t bytes) const;
  /// Reads at least what is wanted of a range of the whole's bytes. Only `verify_tensors` heeds checksums.
  void read(std::uint64_t first, std::span<std::byte> range) const;
};

/// For each variable that a process needs, the boxes that it needs of it and of its past versions.
using WantedBoxes = std::map<std::string, std::vector<Box>>;

struct StoredCheckpoint {
  CheckpointFormat format = CheckpointFormat::weir;
  std::map<std::string, StoredTensor, std::less<>> tensors{};
  JobRecords jobs{};
  std::uint64_t manifest_checksum = 0;

  /// The names of the tensors that are not past versions of others.
  std::set<std::string> variables() const;
  /// Sets what each tensor wants.
  void narrow_to(const WantedBoxes& wanted);
  /// Is the same for copies of a checkpoint. Without a manifest, it covers only the start of each tensor.
  std::uint64_t identity() const;
};

/// Reads every block of which something is wanted, compares its checksum, and keeps none.
void verify_tensors(const std::vector<const StoredTensor*>& tensors, int threads);
/// The same for all the tensors, if the format has checksums.
void verify_checksums(const StoredCheckpoint& checkpoint, int threads);

/// Opens safetensors files in one folder, each of them once.
class SafetensorsFolder {
 public:
  explicit SafetensorsFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Nothing if the file lacks it, or it has been taken before.
  std::optional<StoredPart> take(const std::string& file, const std::string& name);

 private:
  std::filesystem::path folder_;
  std::map<std::string, std::map<std::string, StoredPart>> files_;
};

StoredCheckpoint open_safetensors(const std::filesystem::path& path);

}  // namespace weir::detail
