#include <algorithm>
#include <tuple>

#include <weir/formats/stored_checkpoint.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail {
namespace {

std::map<std::string, StoredPart> parts_in_file(const std::filesystem::path& path, bool keeps_open) {
  const auto file = std::make_shared<const RawFile>(RawFile::open(path));
  file->expect_long_runs();
  std::map<std::string, StoredPart> parts;
  for (const TensorSlot& slot : read_safetensors_header(*file))
    parts[slot.name] = {slot, path, keeps_open ? file : nullptr};
  return parts;
}

void verify_block(const StoredPart& part, std::uint64_t first, std::span<std::byte> block) {
  part.read(first, block);
  if (part.checksums.empty() || checksum_of(block) == part.checksums[first / block_bytes]) return;
  fail<FormatError>(
      "{}: the file is damaged: the {} bytes of \"{}\" from offset {} on do not match their checksum",
      part.path.string(), block.size(), printable(part.slot.name), part.slot.position + first);
}

}  // namespace

void StoredPart::read(std::uint64_t first, std::span<std::byte> to) const {
  if (file) {
    file->read(slot.position + first, to);
  } else {
    RawFile::open(path).read(slot.position + first, to);
  }
  check_elements(path, slot, to);
}

StoredTensor StoredTensor::whole(StoredPart part) {
  StoredTensor tensor{Tiling(part.slot.dtype, part.slot.shape)};
  tensor.parts.push_back(std::move(part));
  return tensor;
}

bool StoredTensor::fits(DType dtype, const Shape& shape) const {
  return has_type ? tiling.dtype() == dtype && tiling.shape() == shape
                  : tiling.bytes() == Tiling(dtype, shape).bytes();
}

void StoredTensor::assume_type(DType dtype, const Shape& shape) {
  if (std::exchange(has_type, true)) return;
  tiling = Tiling(dtype, shape);
  parts.front().slot.dtype = dtype;
  parts.front().slot.shape = shape;
}

std::string StoredTensor::describe() const {
  return has_type ? fmt::format("{}{}", to_string(tiling.dtype()), to_string(tiling.shape()))
                  : fmt::format("{} bytes", tiling.bytes());
}

bool StoredTensor::wants(const Box& box) const {
  return !wanted ||
         std::ranges::any_of(*wanted, [&](const Box& each) { return !intersection(box, each).is_empty(); });
}

bool StoredTensor::wants(const Box& array, std::uint64_t first, std::size_t bytes) const {
  return !wanted || std::ranges::any_of(tiling.slabs_of(array, first, bytes),
                                        [this](const Box& slab) { return wants(slab); });
}

void StoredTensor::read(std::uint64_t first, std::span<std::byte> range) const {
  if (parts.size() == 1) {
    parts.front().read(first, range);
    return;
  }
  std::vector<std::byte> buffer;
  for (const Tiling::Run& run : tiling.runs_in(first, range.size())) {
    if (!wants(run.box)) continue;
    if (run.is_dense()) {
      parts[run.part].read(run.first, range.subspan(run.offset, run.bytes));
    } else {
      buffer.resize(run.bytes);
      parts[run.part].read(run.first, buffer);
      tiling.spread(run, buffer.data(), range);
    }
  }
}

std::set<std::string> StoredCheckpoint::variables() const {
  std::set<std::string> names;
  for (const auto& entry : tensors) names.insert(entry.first);
  for (const auto& job : jobs) {
    for (const auto& history : job.second.histories) {
      for (const std::string& version : history.second) names.erase(version);
    }
  }
  return names;
}

void StoredCheckpoint::narrow_to(const WantedBoxes& wanted) {
  const auto want_like = [&](StoredTensor& tensor, const std::string& variable) {
    if (const auto found = wanted.find(variable); found != wanted.end())
      tensor.wanted->insert(tensor.wanted->end(), found->second.begin(), found->second.end());
  };
  for (auto& [name, tensor] : tensors) {
    tensor.wanted.emplace();
    want_like(tensor, name);
  }
  std::set<std::pair<std::string_view, std::string_view>> seen;  // A manifest could repeat itself.
  for (const auto& job : jobs) {
    for (const auto& [variable, versions] : job.second.histories) {
      for (const std::string& version : versions) {
        if (seen.emplace(version, variable).second) want_like(tensors.at(version), variable);
      }
    }
  }
}

std::uint64_t StoredCheckpoint::identity() const {
  if (format == CheckpointFormat::weir) return manifest_checksum;
  constexpr std::uint64_t sample_bytes = 256;
  std::string text;
  for (const auto& [name, tensor] : tensors) {
    std::string sample(std::min(sample_bytes, tensor.tiling.bytes()), '\0');
    tensor.read(0, std::as_writable_bytes(std::span(sample)));
    text.append(name).append(tensor.describe()).append(sample);
  }
  return checksum_of(std::as_bytes(std::span(text)));
}

void verify_tensors(const std::vector<const StoredTensor*>& tensors, int threads) {
  struct Item {
    const StoredTensor* tensor;
    const StoredPart* part;
    const Box* box;
  };
  std::vector<Item> items;
  for (const StoredTensor* tensor : tensors) {
    for (std::size_t part = 0; const Box& box : tensor->tiling.parts()) {
      if (tensor->wants(box)) items.push_back({tensor, &tensor->parts[part], &box});
      ++part;
    }
  }
  // In the order of the files, which is what the disk reads ahead in.
  std::ranges::sort(items, {}, [](const Item& item) {
    return std::tie(item.part->path.native(), item.part->slot.position);
  });
  std::vector<std::uint64_t> sizes;
  sizes.reserve(items.size());
  for (const Item& item : items) sizes.push_back(item.part->slot.bytes());
  for_each_block(sizes, threads, [&](std::size_t index, std::uint64_t first, std::span<std::byte> scratch) {
    const Item& item = items[index];
    if (item.tensor->wants(*item.box, first, scratch.size())) verify_block(*item.part, first, scratch);
  });
}

void verify_checksums(const StoredCheckpoint& checkpoint, int threads) {
  if (checkpoint.format != CheckpointFormat::weir) return;
  std::vector<const StoredTensor*> tensors;
  tensors.reserve(checkpoint.tensors.size());
  for (const auto& entry : checkpoint.tensors) tensors.push_back(&entry.second);
  verify_tensors(tensors, threads);
}

std::optional<StoredPart> SafetensorsFolder::take(const std::string& file, const std::string& name) {
  constexpr std::size_t most_open_files = 256;  // A process often may have only 1,024.
  if (!files_.contains(file))
    files_.emplace(file, parts_in_file(folder_ / file, /*keeps_open=*/files_.size() < most_open_files));
  auto found = files_[file].extract(name);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

StoredCheckpoint open_safetensors(const std::filesystem::path& path) {
  StoredCheckpoint checkpoint{CheckpointFormat::safetensors};
  for (auto& [name, part] : parts_in_file(path, /*keeps_open=*/true))
    checkpoint.tensors[name] = StoredTensor::whole(std::move(part));
  return checkpoint;
}

}  // namespace weir::detail
