#include "support/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <random>
#include <system_error>

#include <weir/register/process.hpp>

namespace example {
namespace {

[[noreturn]] void fail(const char* action, const std::string& name) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), std::string("cannot ") + action + " " + name);
}

int leave_open(std::FILE* /*file*/) { return 0; }

}  // namespace

Input::Input(const std::string& path)
    : name_(path == "-" ? "standard input" : path), file_(stdin, leave_open) {
  if (path != "-") file_ = File(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file_) fail("open", name_);
}

std::size_t Input::read(std::span<char> bytes) {
  const std::size_t count = std::fread(bytes.data(), 1, bytes.size(), file_.get());
  if (std::ferror(file_.get()) != 0) fail("read", name_);
  return count;
}

Output::Output(const std::string& path, const Input& source)
    : name_(path == "-" ? "standard output" : path), file_(stdout, leave_open) {
  // These would end the program without a word, where `write` can report the cause.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  struct stat from{};
  struct stat to{};
  const bool is_from_file = fstat(source.descriptor(), &from) == 0 && S_ISREG(from.st_mode);
  const bool exists = (path == "-" ? fstat(STDOUT_FILENO, &to) : stat(path.c_str(), &to)) == 0;
  if (is_from_file && exists && from.st_dev == to.st_dev && from.st_ino == to.st_ino) {
    throw std::runtime_error(name_ + " is also the input; name another output");
  }
  // Sinks run in rank 0, so another rank's file would replace the real one.
  if (path == "-" || weir::this_process().rank != 0) return;

  if (exists && !S_ISREG(to.st_mode)) {
    file_ = File(std::fopen(path.c_str(), "wbe"), std::fclose);
  } else {
    final_path_ = std::filesystem::weakly_canonical(path);
    unfinished_path_ =
        final_path_.parent_path() / ("weir-" + std::to_string(std::random_device()()) + ".part");
    const mode_t mode = (is_from_file ? from.st_mode : DEFFILEMODE) & DEFFILEMODE;
    const int descriptor = open(unfinished_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0) fail("create", name_);
    file_ = File(fdopen(descriptor, "wb"), std::fclose);
  }
  if (!file_) fail("create", name_);
}

Output::~Output() {
  if (!unfinished_path_.empty()) unlink(unfinished_path_.c_str());
}

bool Output::is_terminal() const { return isatty(fileno(file_.get())) != 0; }

void Output::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file_.get()) != 1) fail("write", name_);
}

void Output::finish() {
  if (std::fflush(file_.get()) != 0) fail("write", name_);
  if (unfinished_path_.empty()) return;
  // Some file systems admit to being full only now.
  if (fsync(fileno(file_.get())) != 0) fail("write", name_);
  if (std::rename(unfinished_path_.c_str(), final_path_.c_str()) != 0) fail("create", name_);
  unfinished_path_.clear();
}

}  // namespace example
