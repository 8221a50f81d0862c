#include "supervisor.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>

#include "signals.hpp"

namespace weir::tool {
namespace {

using SteadyClock = std::chrono::steady_clock;

// After a failure, the others first get time to report it, and then to obey SIGTERM.
constexpr std::chrono::seconds time_to_report{3};
constexpr std::chrono::seconds time_to_obey{1};

// Kills the processes whose parent or session this is. Gives the number of its children among them.
int kill_dependants(pid_t elder) {
  int killed = 0;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    std::string text;
    std::getline(std::ifstream(entry.path() / "stat"), text, '\0');
    pid_t id = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), id).ec != std::errc() || id == elder)
      continue;
    char state = 0;
    pid_t parent = 0;
    pid_t group = 0;
    pid_t session = 0;
    std::istringstream(text.substr(text.rfind(')') + 1)) >> state >> parent >> group >> session;
    if ((parent == elder || session == elder) && kill(id, SIGKILL) == 0 && parent == elder) ++killed;
  }
  return killed;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Returns only if the program cannot be executed.
void become_rank(std::vector<std::string> command, RankSetting& setting, pid_t supervisor) {
  if (setpgid(0, 0) != 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != supervisor) return;
  for (int number = 0; const Descriptor& file : setting.files) {
    if (file.number() >= 0 && dup2(file.number(), number) < 0) return;
    ++number;
  }
  setrlimit(RLIMIT_NOFILE, &setting.file_limit);
  sigset_t none{};
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  execvpe(command[0].c_str(), pointers_to(command).data(), pointers_to(setting.environment).data());
}

pid_t start_rank(const std::vector<std::string>& command, RankSetting setting) {
  Pipe errors;
  const pid_t supervisor = getpid();
  const pid_t id = checked(fork(), "fork");
  int error = 0;
  if (id == 0) {
    become_rank(command, setting, supervisor);
    error = errno;
    std::_Exit(write(errors.writer.number(), &error, sizeof error) > 0 ? 1 : 2);
  }
  errors.writer = {};
  if (read(errors.reader.number(), &error, sizeof error) > 0)
    throw std::system_error(error, std::generic_category());
  return id;
}

// The supervisor's view of the ranks.
class Watch {
 public:
  Watch(int line, std::chrono::duration<double> stop_timeout)
      : line_(line), stop_timeout_(std::chrono::ceil<SteadyClock::duration>(stop_timeout)) {}

  void add(pid_t id, int rank) { living_.emplace(id, rank); }

  // Returns once the ranks have ended, or what is left of them is to be killed.
  Ending run() {
    while (!living_.empty()) {
      const SignalQueue::News news = children_.wait(line_, std::min(terminate_at_, kill_at_));
      if (news.is_readable && !hear_launcher()) break;
      reap();
      if (SteadyClock::now() >= terminate_at_) {
        terminate_at_ = SteadyClock::time_point::max();
        ask_to_stop(SIGTERM, time_to_obey);
      }
      if (!living_.empty() && SteadyClock::now() >= kill_at_) {
        if (ending_.failed_rank < 0) ending_ = {.failed_rank = living_.begin()->second, .is_overdue = true};
        break;
      }
    }
    send(SIGKILL);
    return ending_;
  }

 private:
  void send(int signal) const {
    for (const auto& entry : living_) kill(-entry.first, signal);
  }

  void ask_to_stop(int signal, SteadyClock::duration time) {
    send(signal);
    send(SIGCONT);  // A stopped process would keep the signal for later.
    stop_signals_.insert(signal);
    kill_at_ = std::min(kill_at_, SteadyClock::now() + time);
  }

  // False if it is gone.
  bool hear_launcher() {
    int signal = 0;
    if (read(line_, &signal, sizeof signal) <= 0) return false;
    if (asks_to_stop(signal)) {
      terminate_at_ = SteadyClock::time_point::max();
      ask_to_stop(signal, stop_timeout_);
    } else {
      send(signal);
    }
    return true;
  }

  void reap() {
    const bool had_failed = ending_.failed_rank >= 0;
    int status = 0;
    for (pid_t id = 0; (id = waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto rank = living_.extract(id);
      if (rank.empty() || status == 0 || had_failed) continue;
      if (WIFSIGNALED(status) && stop_signals_.contains(WTERMSIG(status))) {
        ending_.obeyed_signal = WTERMSIG(status);
      } else if (ending_.failed_rank < 0 || (WIFSIGNALED(status) && !WIFSIGNALED(ending_.wait_status))) {
        // Of those that are found at once, one that was killed is likelier the cause than one that gave up.
        ending_.failed_rank = rank.mapped();
        ending_.wait_status = status;
      }
    }
    if (!had_failed && ending_.failed_rank >= 0 && stop_signals_.empty())
      terminate_at_ = SteadyClock::now() + time_to_report;
  }

  SignalQueue children_{std::array{SIGCHLD}};
  int line_;
  SteadyClock::duration stop_timeout_;
  std::map<pid_t, int> living_;
  std::set<int> stop_signals_;
  SteadyClock::time_point terminate_at_ = SteadyClock::time_point::max();
  SteadyClock::time_point kill_at_ = SteadyClock::time_point::max();
  Ending ending_;
};

[[noreturn]] void supervise(const std::vector<std::string>& command, std::vector<RankSetting> ranks,
                            std::chrono::duration<double> stop_timeout, int line) noexcept {
  Ending ending;
  try {
    checked(setsid(), "setsid");
    checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
    Watch watch(line, stop_timeout);
    for (int rank = 0; RankSetting & setting : ranks)
      watch.add(start_rank(command, std::move(setting)), rank++);
    ending = watch.run();
  } catch (const std::system_error& error) {
    ending.start_error = error.code().value();
  }
  // The children of each one that dies become this process's own.
  for (int killed = 0; (killed = kill_dependants(getpid())) > 0;) {
    while (killed-- > 0) wait(nullptr);
  }
  std::_Exit(send(line, &ending, sizeof ending, MSG_NOSIGNAL) > 0 ? 0 : 1);
}

}  // namespace

Supervisor::Supervisor(const std::vector<std::string>& command, std::vector<RankSetting> ranks,
                       std::chrono::duration<double> stop_timeout, std::span<const int> not_inherited) {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "cannot make a socket");
  line_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  id_ = checked(fork(), "cannot start a process");
  if (id_ != 0) return;
  line_ = {};
  for (const int descriptor : not_inherited) close(descriptor);
  supervise(command, std::move(ranks), stop_timeout, far_end.number());
}

void Supervisor::pass_on(int signal) const { send(line_.number(), &signal, sizeof signal, MSG_NOSIGNAL); }

Ending Supervisor::finish() {
  Ending ending;
  ssize_t count = 0;
  // A signal that the supervisor no longer read resets the line, which is reported once, before its last
  // word.
  while ((count = read(line_.number(), &ending, sizeof ending)) < 0 && errno == ECONNRESET) continue;
  if (count <= 0) kill_dependants(id_);
  waitpid(id_, nullptr, 0);
  if (count <= 0) throw std::runtime_error("the process that watched the ranks was killed, and they with it");
  return ending;
}

}  // namespace weir::tool
