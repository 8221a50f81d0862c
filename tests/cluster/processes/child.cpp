#include "child.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace support {
namespace {

bool redirect(int number, const std::filesystem::path& file, int flags) {
  const int opened = open(file.c_str(), flags, 0600);
  return opened == number || (dup2(opened, number) == number && close(opened) == 0);
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool eventually(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

std::string text_of(const std::filesystem::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return text.str();
}

Child::Child(Words command, const Options& options) {
  const char* const path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): nothing sets any.
  command = Words{"/usr/bin/env",
                  "PATH=" WEIR_PROGRAMS ":" + std::string(path != nullptr ? path : "") + ":/usr/sbin"} +
            options.variables + command;
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  id_ = fork();
  if (id_ < 0) throw std::runtime_error("cannot fork");
  if (id_ > 0) return;
  constexpr int appending = O_WRONLY | O_CREAT | O_APPEND;
  if (setsid() > 0 && redirect(STDERR_FILENO, folder_.path() / "err", appending) &&
      redirect(STDOUT_FILENO, folder_.path() / "out", appending) &&
      redirect(STDIN_FILENO, options.input, O_RDONLY) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
      (options.network < 0 || setns(options.network, CLONE_NEWNET) == 0))
    execv(arguments[0], arguments.data());
  std::perror("cannot start the child");
  std::_Exit(127);
}

Child::~Child() {
  if (has_ended_) return;
  kill(-id_, SIGKILL);
  kill(id_, SIGKILL);  // It may not have its group yet.
  waitpid(id_, nullptr, 0);
}

void Child::send(int signal) const {
  if (has_ended_ || kill(id_, signal) != 0) throw std::runtime_error("the child has ended: " + err());
}

bool Child::has_ended() {
  has_ended_ = has_ended_ || waitpid(id_, &status_, WNOHANG) == id_;
  return has_ended_;
}

int Child::wait() {
  if (!eventually([&] { return has_ended(); })) throw std::runtime_error("the child does not end: " + err());
  return WIFEXITED(status_) ? WEXITSTATUS(status_) : -WTERMSIG(status_);
}

bool Child::prints(std::string_view text) {
  const auto has_printed = [&] { return contains(out(), text); };
  return eventually([&] { return has_printed() || has_ended(); }) && has_printed();
}

}  // namespace support
