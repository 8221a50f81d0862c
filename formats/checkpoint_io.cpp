#include <weir/formats/checkpoint_folder.hpp>
#include <weir/formats/checkpoint_io.hpp>
#include <weir/formats/oneflow_checkpoint.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/formats/safetensors_index.hpp>

namespace weir::detail {
namespace {

StoredCheckpoint open_foreign_file(const std::filesystem::path& path) {
  return path.native().ends_with(".index.json") ? open_safetensors_index(path) : open_safetensors(path);
}

StoredCheckpoint open_foreign_folder(const std::filesystem::path& path) {
  if (std::error_code ignored; std::filesystem::exists(path / safetensors_index_name, ignored))
    return open_safetensors_index(path / safetensors_index_name);
  if (std::optional<StoredCheckpoint> found = open_oneflow_checkpoint(path)) return *std::move(found);
  fail<FormatError>(
      "{}: the folder holds no checkpoint: it has no {}, no {} and none of OneFlow's NAME/out; for a "
      "safetensors file, name the file itself",
      path.string(), manifest_name, safetensors_index_name);
}

}  // namespace

StoredCheckpoint open_checkpoint(const std::filesystem::path& path, const WantedBoxes* wanted) {
  std::error_code error;
  const bool is_folder = std::filesystem::is_directory(path, error);
  if (error) fail<FormatError>("{}: cannot open the checkpoint: {}", path.string(), error.message());
  if (is_folder && has_checkpoint(path)) return open_checkpoint_folder(path, wanted);
  StoredCheckpoint checkpoint = is_folder ? open_foreign_folder(path) : open_foreign_file(path);
  if (wanted != nullptr) checkpoint.narrow_to(*wanted);
  return checkpoint;
}

void write_checkpoint(const std::filesystem::path& path, CheckpointFormat format,
                      const OutgoingCheckpoint& checkpoint, int threads, const Crew& crew) {
  crew.first([&] {
    if (path.empty()) fail("a checkpoint needs a path");
    return "";
  });
  if (format == CheckpointFormat::weir) {
    write_checkpoint_folder(path, checkpoint, threads, crew);
    return;
  }
  // Writing in place would have several hosts change one page of a file, which NFS does not keep apart.
  const int fetchers = crew.size() == 1 ? threads : 1;
  gather_tensors(checkpoint, crew, [&](const OutgoingTensors& tensors) {
    if (format == CheckpointFormat::safetensors) {
      replace_file(path, [&](const RawFile& file) { stream_safetensors(file, tensors, fetchers); });
    } else {
      write_oneflow_checkpoint(path, tensors, /*with_meta=*/format == CheckpointFormat::oneflow, fetchers);
    }
  });
}

}  // namespace weir::detail
