#include <cstdio>
#include <random>
#include <system_error>

#include <weir/formats/replace_file.hpp>

namespace weir::detail {
namespace {

namespace fs = std::filesystem;

void check_replacing(const std::string& name, const std::error_code& error) {
  if (error) fail("{}: cannot write the file: {}", name, error.message());
}

fs::path file_to_replace(const fs::path& path) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);  // Any error that matters comes up again.
  if (fs::exists(old) && !fs::is_regular_file(old)) fail("{}: it is not a regular file", path.string());
  fs::path target = fs::exists(old) ? fs::canonical(path, error) : fs::absolute(path, error);
  check_replacing(path.string(), error);
  return target;
}

}  // namespace

Replacement::Replacement(const fs::path& path)
    : target_(file_to_replace(path)),
      temporary_(temporary_beside(target_)),
      file_(RawFile::create(temporary_, path)) {
  std::error_code error;
  const fs::file_status old = fs::status(target_, error);
  if (!fs::exists(old)) return;
  fs::permissions(temporary_, old.permissions(), error);
  if (error) std::remove(temporary_.c_str());
  check_replacing(file_.name(), error);
}

Replacement::~Replacement() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void Replacement::commit() {
  file_.sync();
  std::error_code error;
  fs::rename(temporary_, target_, error);
  check_replacing(file_.name(), error);
  temporary_.clear();
  sync_folder(target_.parent_path());
}

void replace_file(const fs::path& path, const std::function<void(const RawFile&)>& fill) {
  Replacement replacement(path);
  fill(replacement.file());
  replacement.commit();
}

std::string random_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

fs::path temporary_beside(const fs::path& target) {
  return target.parent_path() / fmt::format(".weir-{}.tmp", random_name());
}

void make_folders(const std::filesystem::path& folder) {
  std::filesystem::path made;
  for (const std::filesystem::path& part : folder) {
    const std::filesystem::path parent = std::exchange(made, made / part);
    std::error_code error;
    if (std::filesystem::is_directory(made, error)) continue;
    if (std::filesystem::create_directory(made, error)) sync_folder(parent);
    if (error) fail("{}: cannot make the folder: {}", made.string(), error.message());
  }
}

void rename_or_fail(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (error) fail("{}: cannot replace it: {}", to.string(), error.message());
}

}  // namespace weir::detail
