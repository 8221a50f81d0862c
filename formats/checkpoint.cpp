#include <weir/formats/checkpoint.hpp>
#include <weir/formats/checkpoint_io.hpp>
#include <weir/formats/text.hpp>

namespace weir {

// A manifest that cannot be looked at counts, so that nobody starts afresh over a checkpoint that is there.
bool has_checkpoint(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::symlink_status(folder / detail::manifest_name, ignored).type() !=
         std::filesystem::file_type::not_found;
}

Tensors read_checkpoint(const std::filesystem::path& path) {
  const detail::StoredCheckpoint checkpoint = detail::open_checkpoint(path);
  detail::verify_checksums(checkpoint, /*threads=*/1);
  Tensors tensors;
  for (const std::string& name : checkpoint.variables()) {
    const detail::StoredTensor& stored = checkpoint.tensors.at(name);
    if (!stored.has_type) {
      detail::fail<FormatError>("{}: \"{}\" has no meta file to give its shape and type; use Session::load",
                                path.string(), detail::printable(name));
    }
    const std::span<std::byte> bytes =
        (tensors[name] = Tensor(stored.tiling.shape(), stored.tiling.dtype())).bytes();
    for (std::uint64_t first = 0; first < bytes.size(); first += detail::block_bytes)
      stored.read(first, bytes.subspan(first, std::min(detail::block_bytes, bytes.size() - first)));
  }
  return tensors;
}

}  // namespace weir
