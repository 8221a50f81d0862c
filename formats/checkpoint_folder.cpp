#include <algorithm>
#include <optional>

#include <weir/formats/checkpoint_folder.hpp>
#include <weir/formats/save_draft.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail {
namespace {

namespace fs = std::filesystem;

std::string manifest_text_in(const fs::path& folder) {
  return RawFile::open(folder / manifest_name).read_all(most_manifest_bytes);
}

Manifest manifest_from(const fs::path& folder, const std::string& text) {
  try {
    return parse_manifest(text);
  } catch (const Error& error) {
    fail<FormatError>("{}: {}", (folder / manifest_name).string(), error.what());
  }
}

StoredCheckpoint open_files_of(const fs::path& folder, const Manifest& manifest, const WantedBoxes* wanted) {
  StoredCheckpoint checkpoint{.jobs = manifest.jobs};
  for (const auto& [name, entry] : manifest.tensors)
    checkpoint.tensors[name] = {entry.tiling, std::vector<StoredPart>(entry.parts.size())};
  if (wanted != nullptr) checkpoint.narrow_to(*wanted);

  SafetensorsFolder files(folder);
  for (auto& [name, tensor] : checkpoint.tensors) {
    const std::vector<Manifest::Part>& listed = manifest.tensors.at(name).parts;
    for (std::size_t part = 0; part < listed.size(); ++part) {
      const Box& box = tensor.tiling.parts()[part];
      if (!tensor.wants(box)) continue;
      const std::string stored_name = name_of_part(name, tensor.tiling, part);
      std::optional<StoredPart> found = files.take(listed[part].file, stored_name);
      if (!found || found->slot.dtype != tensor.tiling.dtype() || found->slot.shape != box.size) {
        fail<FormatError>("{}: the file is damaged: it lacks the {}{} \"{}\" that the manifest lists",
                          (folder / listed[part].file).string(), to_string(tensor.tiling.dtype()),
                          to_string(box.size), printable(stored_name));
      }
      found->checksums = listed[part].checksums;
      tensor.parts[part] = *std::move(found);
    }
  }
  return checkpoint;
}

// An NFS client remembers for a while that a name was missing, unless its folder is opened again.
void look_again_at(const fs::path& folder) {
  std::error_code ignored;
  fs::path way;
  for (const fs::path& step : fs::absolute(folder, ignored))
    const fs::directory_iterator opened(way /= step, ignored);
}

void expect_shared_folder(const fs::path& folder, const SaveNames& names) {
  std::error_code error;
  if (fs::exists(folder / names.draft(), error)) return;
  look_again_at(folder);
  if (fs::exists(folder / names.draft(), error)) return;
  fail(
      "{}: cannot see the file that rank 0 has just made there{}; all the processes must save to one folder, "
      "on a file system that their hosts share",
      folder.string(), error ? fmt::format(" ({})", error.message()) : "");
}

// Gives their checksums, in the order of the checkpoint's tensors and parts.
std::vector<std::uint64_t> write_own_parts(const fs::path& path, const OutgoingCheckpoint& checkpoint,
                                           int rank, int threads) {
  OutgoingTensors own;
  std::vector<std::string> order;
  for (const auto& [name, entry] : checkpoint.tensors) {
    for (std::size_t part = 0; part < entry.parts.size(); ++part) {
      if (entry.parts[part].writer != rank) continue;
      const OutgoingTensor tensor{entry.tiling.dtype(), entry.tiling.parts()[part].size,
                                  entry.parts[part].fetch};
      if (!own.emplace(order.emplace_back(name_of_part(name, entry.tiling, part)), tensor).second)
        fail("the variable \"{}\" has the name that a checkpoint gives to a shard; rename it", order.back());
    }
  }
  if (own.empty()) return {};
  const RawFile file = RawFile::create(path);
  const std::map<std::string, std::vector<std::uint64_t>> by_name = stream_safetensors(file, own, threads);
  file.sync();
  std::vector<std::uint64_t> checksums;
  for (const std::string& name : order) std::ranges::copy(by_name.at(name), std::back_inserter(checksums));
  return checksums;
}

// `words` has what `write_own_parts` gave in each process.
Manifest manifest_of(const OutgoingCheckpoint& checkpoint, const SaveNames& names,
                     const std::vector<std::string>& words) {
  std::vector<std::string_view> rests(words.begin(), words.end());
  Manifest manifest{.jobs = checkpoint.jobs};
  for (const auto& [name, entry] : checkpoint.tensors) {
    std::vector<Manifest::Part>& parts = (manifest.tensors[name] = {entry.tiling, {}}).parts;
    for (const OutgoingCheckpoint::Part& part : entry.parts) {
      const std::size_t length = blocks_in(entry.tiling.bytes_of(parts.size())) * sizeof(std::uint64_t);
      std::string_view& rest = rests[part.writer];
      if (rest.size() < length) fail("rank {} has not written its part of \"{}\"", part.writer, name);
      parts.push_back({names.tensors(part.writer, static_cast<int>(words.size())),
                       numbers_in_word(rest.substr(0, length))});
      rest.remove_prefix(length);
    }
  }
  return manifest;
}

// A folder may be shared one way only, as an overlay is.
void expect_files_of_others(const fs::path& folder, const Manifest& manifest) {
  try {
    open_files_of(folder, manifest, nullptr);
  } catch (const FormatError& error) {
    fail("cannot read what another process has just written, so the folder may not be shared: {}",
         error.what());
  }
}

}  // namespace

StoredCheckpoint open_checkpoint_folder(const fs::path& folder, const WantedBoxes* wanted) {
  for (std::string text = manifest_text_in(folder);;) {
    try {
      StoredCheckpoint checkpoint = open_files_of(folder, manifest_from(folder, text), wanted);
      checkpoint.manifest_checksum = checksum_of(std::as_bytes(std::span(text)));
      return checkpoint;
    } catch (const FormatError&) {
      // A save may have replaced the checkpoint between the manifest and its files.
      const std::string before = std::exchange(text, manifest_text_in(folder));
      if (text == before) throw;
    }
  }
}

void write_checkpoint_folder(const fs::path& folder, const OutgoingCheckpoint& checkpoint, int threads,
                             const Crew& crew) {
  std::optional<SaveDraft> draft;
  const SaveNames names{crew.first([&] { return draft.emplace(folder).names().id; })};
  crew.each([&] {
    expect_shared_folder(folder, names);
    return "";
  });
  const std::vector<std::string> checksums = crew.each([&] {
    const fs::path path = folder / names.tensors(crew.rank(), crew.size());
    return word_of_numbers(write_own_parts(path, checkpoint, crew.rank(), threads));
  });
  crew.first([&] {
    const Manifest manifest = manifest_of(checkpoint, names, checksums);
    if (crew.size() > 1) expect_files_of_others(folder, manifest);
    draft->commit(manifest);
    return "";
  });
}

}  // namespace weir::detail
