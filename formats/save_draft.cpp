#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <functional>
#include <set>

#include <weir/formats/checkpoint.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/formats/save_draft.hpp>

namespace weir::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view save_prefix = "weir-";
constexpr std::string_view tensors_suffix = ".safetensors";
constexpr std::string_view draft_suffix = ".manifest";

// Only such files are ever deleted.
bool is_named_by_a_save(std::string_view name) {
  if (!name.starts_with(save_prefix)) return false;
  name.remove_prefix(save_prefix.size());
  if (name.find_first_not_of("0123456789abcdef") != random_name_length) return false;
  name.remove_prefix(random_name_length);
  if (name == tensors_suffix || name == draft_suffix) return true;
  const std::size_t end = name.find_first_not_of("0123456789", 1);
  return name.starts_with('-') && end > 1 && end < name.size() && name.substr(end) == tensors_suffix;
}

// Failing to delete is no reason to fail a save.
void remove_saved_files(const fs::path& folder, const std::function<bool(const std::string&)>& is_chosen) {
  std::error_code error;
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (is_named_by_a_save(name) && is_chosen(name) && fs::is_regular_file(entry->symlink_status(ignored)))
      fs::remove(entry->path(), ignored);
  }
}

void remove_all_but_files_of(const fs::path& folder, const Manifest& manifest) {
  std::set<std::string> in_use;
  for (const auto& entry : manifest.tensors) {
    for (const Manifest::Part& part : entry.second.parts) in_use.insert(part.file);
  }
  remove_saved_files(folder, [&](const std::string& name) { return !in_use.contains(name); });
}

// Before a save, because they may be what fills the disk.
void remove_leftovers(const fs::path& folder) {
  Manifest manifest;
  if (has_checkpoint(folder)) {
    try {
      manifest = parse_manifest(RawFile::open(folder / manifest_name).read_all(most_manifest_bytes));
    } catch (const Error&) {
      return;  // There is no telling which files it needs.
    }
    sync_folder(folder);  // Its save may have been killed before it got to this.
  }
  remove_all_but_files_of(folder, manifest);
}

fs::path folder_made(fs::path folder) {
  make_folders(folder);
  return folder;
}

RawFile begin_draft(const fs::path& folder, const SaveNames& names) {
  remove_leftovers(folder);
  return RawFile::create(folder / names.draft());
}

}  // namespace

std::string SaveNames::draft() const { return fmt::format("{}{}{}", save_prefix, id, draft_suffix); }

std::string SaveNames::tensors(int rank, int processes) const {
  return processes == 1 ? fmt::format("{}{}{}", save_prefix, id, tensors_suffix)
                        : fmt::format("{}{}-{}{}", save_prefix, id, rank, tensors_suffix);
}

SaveDraft::Lock::Lock(const fs::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (flock(descriptor_.number(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

SaveDraft::Lock::~Lock() {
  // Closing is not enough: a child that was forked meanwhile would keep the lock.
  flock(descriptor_.number(), LOCK_UN);
}

SaveDraft::SaveDraft(fs::path folder)
    : folder_(folder_made(std::move(folder))),
      lock_(folder_),
      names_{random_name()},
      draft_(begin_draft(folder_, names_)) {}

SaveDraft::~SaveDraft() {
  if (is_committed_) return;
  remove_saved_files(folder_,
                     [this](const std::string& name) { return name.find(names_.id) != std::string::npos; });
}

void SaveDraft::commit(const Manifest& manifest) {
  draft_.write(0, to_json(manifest));
  draft_.sync();
  sync_folder(folder_);
  rename_or_fail(folder_ / names_.draft(), folder_ / manifest_name);
  is_committed_ = true;
  sync_folder(folder_);
  remove_all_but_files_of(folder_, manifest);
}

}  // namespace weir::detail
