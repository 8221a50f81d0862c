#include "attempt.hpp"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <future>
#include <map>
#include <optional>
#include <string_view>

#include <weir/register/environment.hpp>

#include "relay.hpp"
#include "signals.hpp"

namespace weir::tool {
namespace {

using Assignments = std::map<std::string, std::string, std::less<>>;

// A socket that is bound but does not listen keeps the system from handing the port out again, and yet lets
// rank 0 listen there.
class ReservedPort {
 public:
  ReservedPort() {
    constexpr const char* failure = "cannot find a free port on loopback";
    socket_ = Descriptor(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), failure));
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address_;
    const int yes = 1;
    checked(bind(socket_.number(), reinterpret_cast<sockaddr*>(&address_), size), failure);
    checked(setsockopt(socket_.number(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), failure);
    checked(getsockname(socket_.number(), reinterpret_cast<sockaddr*>(&address_), &size), failure);
  }

  int number() const { return ntohs(address_.sin_port); }

 private:
  Descriptor socket_;
  sockaddr_in address_{};
};

// Each rank takes five descriptors to start, so the usual soft limit of 1,024 would allow only 200 of them.
class RaisedFileLimit {
 public:
  RaisedFileLimit() {
    checked(getrlimit(RLIMIT_NOFILE, &former_), "cannot read the limit on open files");
    const rlimit raised{.rlim_cur = former_.rlim_max, .rlim_max = former_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &raised);
  }
  RaisedFileLimit(const RaisedFileLimit&) = delete;
  RaisedFileLimit& operator=(const RaisedFileLimit&) = delete;
  ~RaisedFileLimit() { setrlimit(RLIMIT_NOFILE, &former_); }

  const rlimit& former() const { return former_; }

 private:
  rlimit former_{};
};

std::string random_secret() {
  std::array<unsigned char, 32> bytes{};
  checked(getentropy(bytes.data(), bytes.size()), "cannot draw a secret");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::vector<std::string> environment_with(const Assignments& assignments) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!assignments.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : assignments) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

// Rank 0 keeps the launcher's own files, and so sees whether they are a terminal.
RankSetting setting_of(int rank, Assignments assignments, const rlimit& file_limit,
                       std::vector<LabelledPipe>& pipes) {
  assignments["WEIR_RANK"] = assignments["WEIR_LOCAL_RANK"] = std::to_string(rank);
  RankSetting setting{.environment = environment_with(assignments), .files = {}, .file_limit = file_limit};
  if (rank == 0) return setting;
  setting.files[STDIN_FILENO] =
      Descriptor(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "cannot open /dev/null"));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    Pipe pipe;
    setting.files.at(static_cast<std::size_t>(stream)) = std::move(pipe.writer);
    pipes.push_back({std::move(pipe.reader), stream, fmt::format("[{}] ", rank)});
  }
  return setting;
}

// A shell has its background jobs ignore SIGINT, but whoever sends that to a job means it. The others stay
// ignored, as nohup wants.
std::vector<int> signals_to_pass_on() {
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) std::signal(signal, SIG_DFL);
  std::vector<int> signals;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) signals.push_back(signal);
  }
  return signals;
}

// Returns, once the ranks have ended, the last signal that asked them to, or 0.
int pass_signals_on(const SignalQueue& signals, const Supervisor& supervisor) {
  // `timeout` and its like signal both their child and its process group.
  constexpr std::chrono::milliseconds echo_time{100};
  std::map<int, std::chrono::steady_clock::time_point> echoes_until;
  int stop_signal = 0;
  for (;;) {
    const auto [signal, has_ended] = signals.wait(supervisor.descriptor());
    if (asks_to_stop(signal)) stop_signal = signal;
    if (signal == SIGTSTP) {
      supervisor.pass_on(SIGSTOP);
      std::raise(SIGSTOP);
      supervisor.pass_on(SIGCONT);
    } else if (signal != 0 && std::chrono::steady_clock::now() >= echoes_until[signal]) {
      supervisor.pass_on(signal);
      echoes_until[signal] = std::chrono::steady_clock::now() + echo_time;
    }
    if (has_ended && signal == 0) return stop_signal;
  }
}

// A thread of its own relays the lines, since that blocks for as long as nobody reads the launcher's output.
std::future<void> start_relay(std::vector<LabelledPipe> pipes) {
  const SignalQueue blocked(std::array{SIGPIPE});
  return std::async(std::launch::async, relay_lines, std::move(pipes));
}

}  // namespace

Attempt run_once(const LocalJob& job, int restart_count) {
  const RaisedFileLimit file_limit;  // It outlasts the relay, whose `poll` heeds the limit too.
  Assignments assignments{{"WEIR_PROCESSES", std::to_string(job.processes)},
                          {"WEIR_LOCAL_PROCESSES", std::to_string(job.processes)},
                          {"WEIR_RESTART_COUNT", std::to_string(restart_count)},
                          {"WEIR_SECRET", random_secret()}};
  std::optional<ReservedPort> port;
  if (detail::environment("WEIR_PORT").empty())
    assignments["WEIR_PORT"] = std::to_string(port.emplace().number());

  std::vector<LabelledPipe> pipes;
  std::vector<RankSetting> ranks;
  ranks.reserve(static_cast<std::size_t>(job.processes));
  for (int rank = 0; rank < job.processes; ++rank)
    ranks.push_back(setting_of(rank, assignments, file_limit.former(), pipes));
  std::vector<int> readers;
  readers.reserve(pipes.size());
  for (const LabelledPipe& pipe : pipes) readers.push_back(pipe.from.number());

  std::optional<SignalQueue> signals(std::in_place, signals_to_pass_on());
  Supervisor supervisor(job.command, std::move(ranks), job.stop_timeout, readers);
  const std::future<void> relay = start_relay(std::move(pipes));
  const int stop_signal = pass_signals_on(*signals, supervisor);
  const Ending ending = supervisor.finish();
  signals.reset();
  if (stop_signal != 0 && relay.wait_for(job.stop_timeout) == std::future_status::timeout)
    std::raise(stop_signal);
  return {ending, stop_signal != 0};
}

}  // namespace weir::tool
