#include <algorithm>
#include <array>
#include <charconv>

#include <weir/formats/oneflow_checkpoint.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t most_meta_bytes = std::uint64_t{64} << 10;
constexpr int most_name_parts = 32;
constexpr std::size_t most_scanned_entries = 1'000'000;

struct OneFlowType {
  std::string_view name;
  std::string_view number;
  DType dtype;
};

constexpr std::array oneflow_types{
    OneFlowType{"kFloat", "2", DType::f32},      OneFlowType{"kDouble", "3", DType::f64},
    OneFlowType{"kInt8", "4", DType::i8},        OneFlowType{"kChar", "1", DType::i8},
    OneFlowType{"kInt32", "5", DType::i32},      OneFlowType{"kInt64", "6", DType::i64},
    OneFlowType{"kUInt8", "7", DType::u8},       OneFlowType{"kFloat16", "9", DType::f16},
    OneFlowType{"kBFloat16", "11", DType::bf16}, OneFlowType{"kBool", "12", DType::boolean}};

// The words of protobuf's text format. With only three fields, its punctuation tells nothing more.
class MetaWords {
 public:
  explicit MetaWords(std::string_view text) : rest_(text) {}

  /// Empty at the end.
  std::string_view next() {
    constexpr std::string_view ends_word = "# \t\r\n:{}<>[],;";
    for (skip(rest_.find_first_not_of(ends_word.substr(1))); rest_.starts_with('#');
         skip(rest_.find_first_not_of(ends_word.substr(1))))
      skip(rest_.find('\n'));
    return skip(rest_.find_first_of(ends_word));
  }

 private:
  std::string_view skip(std::size_t count) {
    const std::string_view skipped = rest_.substr(0, count);
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

  std::string_view rest_;
};

DType oneflow_dtype(std::string_view word) {
  for (const OneFlowType& type : oneflow_types) {
    if (word == type.name || word == type.number) return type.dtype;
  }
  fail("weir has no tensors of the type \"{}\"", printable(word));
}

std::string oneflow_meta_of(const OutgoingTensor& tensor) {
  std::string text = "shape {\n";
  for (const std::int64_t size : tensor.shape) text += fmt::format("  dim: {}\n", size);
  return fmt::format("{}}}\ndata_type: {}\n", text,
                     std::ranges::find(oneflow_types, tensor.dtype, &OneFlowType::dtype)->name);
}

StoredTensor open_oneflow_variable(const fs::path& folder, const std::string& name) {
  const RawFile data = RawFile::open(folder / "out");
  StoredTensor tensor =
      StoredTensor::whole({{name, DType::u8, {static_cast<std::int64_t>(data.size())}}, folder / "out"});
  tensor.has_type = false;
  if (!fs::is_regular_file(folder / "meta")) return tensor;
  const RawFile meta = RawFile::open(folder / "meta");
  const std::string text = meta.read_all(most_meta_bytes);
  TensorSlot type;
  try {
    type = parse_oneflow_meta(text);
  } catch (const Error& error) {
    meta.refuse("{}", error.what());
  }
  if (!tensor.fits(type.dtype, type.shape)) {
    data.refuse("the file has {} bytes, but its meta file says {}{}, which takes {}", data.size(),
                to_string(type.dtype), to_string(type.shape), type.bytes());
  }
  tensor.assume_type(type.dtype, type.shape);
  return tensor;
}

// A name becomes a path, which must stay inside the checkpoint and clear of its own files.
void check_oneflow_name(const std::string& name) {
  const std::string enclosed = "/" + name + "/";
  const auto has = [&](std::string_view part, std::size_t from = 0) {
    return enclosed.find(part, from) != std::string::npos;
  };
  if (has("//") || has("/./") || has("/../") || has({"\0", 1}) || has("/out/", 1) || has("/meta/", 1) ||
      enclosed.starts_with("/snapshot_done/") || std::ranges::count(name, '/') >= most_name_parts)
    fail("the variable \"{}\" cannot be a folder of a OneFlow checkpoint; rename it", printable(name));
}

void write_oneflow_variable(const fs::path& folder, const fs::path& shown, const OutgoingTensor& tensor,
                            bool with_meta, int threads) {
  make_folders(folder);
  const RawFile data = RawFile::create(folder / "out", shown / "out");
  for_each_block({tensor.bytes()}, threads,
                 [&](std::size_t, std::uint64_t first, std::span<std::byte> scratch) {
                   data.write(first, tensor.fetch(first, scratch));
                 });
  if (with_meta) {
    const RawFile meta = RawFile::create(folder / "meta", shown / "meta");
    meta.write(0, oneflow_meta_of(tensor));
    meta.sync();
  }
  data.sync();
  sync_folder(folder);
}

}  // namespace

TensorSlot parse_oneflow_meta(std::string_view text) {
  MetaWords words(without_byte_order_mark(text));
  TensorSlot slot;
  bool has_shape = false;
  bool has_type = false;
  bool takes_sizes = false;
  for (std::string_view word = words.next(); !word.empty(); word = words.next()) {
    std::int64_t size = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), size);
    if (takes_sizes && error == std::errc() && end == word.data() + word.size()) {
      slot.shape.push_back(size);
      continue;
    }
    takes_sizes = word == "dim" && has_shape;
    if (word == "shape" && !std::exchange(has_shape, true)) continue;
    if (word == "data_type" && !std::exchange(has_type, true)) {
      slot.dtype = oneflow_dtype(words.next());
    } else if (!takes_sizes) {
      fail("\"{}\" is out of place; a meta file has one shape and one data_type",
           printable(word.substr(0, 40)));
    }
  }
  if (!has_shape || !has_type) fail("it lacks a {}", has_shape ? "data_type" : "shape");
  slot.shape.elements();  // Checks the limits.
  return slot;
}

std::optional<StoredCheckpoint> open_oneflow_checkpoint(const fs::path& folder) {
  StoredCheckpoint checkpoint{CheckpointFormat::oneflow};
  try {
    std::size_t scanned = 0;
    for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      if (++scanned > most_scanned_entries)
        fail<FormatError>("{}: a checkpoint has at most {} files", folder.string(), most_scanned_entries);
      if (entry.depth() + 1 >= most_name_parts) entry.disable_recursion_pending();
      if (!entry->is_directory() || !fs::is_regular_file(entry->path() / "out")) continue;
      const std::string name = entry->path().lexically_relative(folder);
      const StoredTensor& tensor = checkpoint.tensors[name] = open_oneflow_variable(entry->path(), name);
      if (!tensor.has_type) checkpoint.format = CheckpointFormat::oneflow_legacy;
    }
    if (checkpoint.tensors.empty() && !fs::exists(folder / "snapshot_done")) return std::nullopt;
  } catch (const fs::filesystem_error& error) {
    fail<FormatError>("{}: cannot read the folder: {}", folder.string(), error.code().message());
  }
  return checkpoint;
}

// The format has no manifest to replace, so the whole folder appears at once.
void write_oneflow_checkpoint(const fs::path& folder, const OutgoingTensors& tensors, bool with_meta,
                              int threads) {
  for (const auto& entry : tensors) check_oneflow_name(entry.first);
  std::error_code error;
  if (fs::exists(folder, error) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error)))
    fail("{}: a OneFlow checkpoint needs a new or empty folder", folder.string());
  fs::path target = fs::weakly_canonical(fs::absolute(folder, error), error);
  if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
  if (!target.has_filename()) target = target.parent_path();

  const fs::path draft = temporary_beside(target);
  try {
    make_folders(draft);
    for (const auto& [name, tensor] : tensors)
      write_oneflow_variable(draft / name, folder / name, tensor, with_meta, threads);
    RawFile::create(draft / "snapshot_done").sync();
    sync_folder(draft);
    rename_or_fail(draft, target);
  } catch (...) {
    fs::remove_all(draft, error);
    throw;
  }
  sync_folder(target.parent_path());
}

}  // namespace weir::detail
