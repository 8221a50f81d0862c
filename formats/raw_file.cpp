#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include <weir/formats/raw_file.hpp>

namespace weir::detail {
namespace {

constexpr std::size_t least_eager_write = std::size_t{256} << 10;

}  // namespace

RawFile RawFile::open(const std::filesystem::path& path) {
  std::string name = path.string();
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  RawFile file(descriptor, std::move(name));
  struct stat status{};
  if (descriptor < 0 || fstat(descriptor, &status) != 0)
    file.refuse("cannot open the file: {}", errno_text());
  if (S_ISDIR(status.st_mode)) file.refuse("this is a directory, not a file");
  if (!S_ISREG(status.st_mode)) file.refuse("this is not a regular file");
  file.size_ = static_cast<std::uint64_t>(status.st_size);
  return file;
}

RawFile RawFile::create(const std::filesystem::path& path, const std::filesystem::path& name) {
  std::string shown = (name.empty() ? path : name).string();
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("{}: cannot make the file: {}", shown, errno_text());
  return {descriptor, std::move(shown)};
}

void RawFile::read(std::uint64_t position, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t count =
        pread(descriptor_.number(), destination.data(), destination.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse("cannot read the file: {}", errno_text());
    if (count == 0) refuse("the file is cut off after {} bytes", position);
    position += static_cast<std::uint64_t>(count);
    destination = destination.subspan(static_cast<std::size_t>(count));
  }
}

void RawFile::expect_long_runs() const { posix_fadvise(descriptor_.number(), 0, 0, POSIX_FADV_SEQUENTIAL); }

std::string RawFile::read_all(std::uint64_t limit) const {
  if (size_ > limit) refuse("the file has {} bytes, and the limit is {}", size_, limit);
  std::string text(size_, '\0');
  read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

void RawFile::write(std::uint64_t position, std::span<const std::byte> bytes) const {
  // Writing past this limit would end the process with a signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && position + bytes.size() > limit.rlim_cur)
    fail("{}: cannot write the file: this process may write none over {} bytes", name_, limit.rlim_cur);
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pwrite(descriptor_.number(), &bytes[done], bytes.size() - done, static_cast<off_t>(position + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("{}: cannot write the file: {}", name_, errno_text());
    done += static_cast<std::size_t>(count);
  }
  // Only a hint: `sync` hears of any failure.
  if (bytes.size() >= least_eager_write) {
    sync_file_range(descriptor_.number(), static_cast<off_t>(position), static_cast<off_t>(bytes.size()),
                    SYNC_FILE_RANGE_WRITE);
  }
}

void RawFile::write(std::uint64_t position, std::string_view text) const {
  write(position, std::as_bytes(std::span(text)));
}

void RawFile::sync() const {
  if (fsync(descriptor_.number()) != 0) fail("{}: cannot write the file: {}", name_, errno_text());
}

void sync_folder(const std::filesystem::path& folder) {
  const FileDescriptor opened(
      ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Some file systems cannot sync a folder, and one that may be written but not listed cannot be opened.
  const bool worked = opened.number() >= 0 ? fsync(opened.number()) == 0 || errno == EINVAL : errno == EACCES;
  if (!worked) fail("{}: cannot write the folder: {}", folder.native(), errno_text());
}

}  // namespace weir::detail
