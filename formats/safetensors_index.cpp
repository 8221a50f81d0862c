#include <weir/formats/json.hpp>
#include <weir/formats/safetensors_index.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail {
namespace {

std::map<std::string, std::string> files_by_tensor(const RawFile& index) {
  const std::string text = index.read_all(most_manifest_bytes);
  std::map<std::string, std::string> files;
  try {
    const boost::json::value top = parse_json(without_byte_order_mark(text));
    for (const auto& [name, file] : JsonField(top, "the index")["weight_map"].members())
      check_name_in_folder(files[name] = file.text());
  } catch (const Error& error) {
    index.refuse("{}", error.what());
  }
  return files;
}

}  // namespace

StoredCheckpoint open_safetensors_index(const std::filesystem::path& index) {
  SafetensorsFolder files(index.parent_path());
  StoredCheckpoint checkpoint{CheckpointFormat::safetensors};
  for (const auto& [name, file] : files_by_tensor(RawFile::open(index))) {
    std::optional<StoredPart> part = files.take(file, name);
    if (!part) {
      fail<FormatError>("{}: the file lacks the tensor \"{}\" that {} lists",
                        (index.parent_path() / file).string(), printable(name), index.filename().string());
    }
    checkpoint.tensors[name] = StoredTensor::whole(*std::move(part));
  }
  return checkpoint;
}

}  // namespace weir::detail
