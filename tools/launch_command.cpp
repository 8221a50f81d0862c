#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include <weir/register/launcher.hpp>

#include "command.hpp"
#include "launch/attempt.hpp"

namespace weir::tool {
namespace {

constexpr double longest_stop_timeout = 1e6;

LocalJob job_of(const Arguments& arguments) {
  const auto processes = arguments.last("--processes");
  if (!processes) throw UsageError("-n is needed, with the number of processes");
  LocalJob job{.command = arguments.files,
               .processes = count_of("-n", *processes, detail::JobStart::max_processes)};
  if (const auto seconds = arguments.last("--stop-timeout")) {
    job.stop_timeout = std::chrono::duration<double>(
        std::min(number_of<double>("--stop-timeout", *seconds), longest_stop_timeout));
  }
  return job;
}

// Otherwise a pipe of the launcher's would take the number of one that is closed.
void open_standard_files() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) checked(open("/dev/null", O_RDWR), "cannot open /dev/null");
  }
}

bool has_lost_its_reader(int descriptor) {
  pollfd file{.fd = descriptor, .events = 0, .revents = 0};
  return poll(&file, 1, 0) > 0;
}

Failure failure_of(const Ending& ending, const LocalJob& job) {
  const int status = ending.wait_status;
  if (ending.is_overdue) {
    return {fmt::format(
                "rank {} was killed, since it had not stopped after {:g} seconds; --stop-timeout gives more",
                ending.failed_rank, job.stop_timeout.count()),
            1};
  }
  if (WIFEXITED(status))
    return {fmt::format("rank {} exited with status {}", ending.failed_rank, WEXITSTATUS(status)),
            WEXITSTATUS(status)};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread by now.
  const char* const name = strsignal(WTERMSIG(status));
  return {fmt::format("rank {} was ended by signal {} ({})", ending.failed_rank, WTERMSIG(status), name), 1};
}

std::string launch(const Arguments& arguments) {
  const LocalJob job = job_of(arguments);
  const std::string_view allowed = arguments.last("--restarts").value_or("0");
  const int restarts = allowed == "0" ? 0 : number_of<int>("--restarts", allowed);
  open_standard_files();

  for (int restart = 0;; ++restart) {
    const auto [ending, was_asked_to_stop] = run_once(job, restart);
    if (ending.start_error != 0) {
      throw std::system_error(ending.start_error, std::generic_category(),
                              fmt::format("cannot start \"{}\"", job.command.front()));
    }
    if (ending.failed_rank < 0) {
      // A shell ends its loop on Ctrl-C only if its child dies of that.
      if (ending.obeyed_signal != 0) std::raise(ending.obeyed_signal);
      return {};
    }
    const Failure failure = failure_of(ending, job);
    const bool would_recur = failure.status == 2 || has_lost_its_reader(STDOUT_FILENO);
    if (restart == restarts || was_asked_to_stop || would_recur) throw Failure(failure);
    fmt::print(stderr, "weir: {}; restart {} of {}\n", failure.what(), restart + 1, restarts);
  }
}

constexpr std::array launch_options{
    Option{"--processes", "N", "how many to start, up to 1024", "-n"},
    Option{"--restarts", "N", "how often to start them all again after a failure (default: 0)"},
    Option{"--stop-timeout", "S", "seconds from Ctrl-C or SIGTERM until they are killed (default: 30)"},
};

}  // namespace

Command launch_command() {
  return {.name = "launch",
          .summary = "Runs a program as one job of several processes on this host",
          .details =
              "Rank 0 has this command's input and output. The lines of the others are labelled, as in \"[1] "
              "\".\n"
              "Each process finds WEIR_RANK, WEIR_PROCESSES and WEIR_RESTART_COUNT in its environment.\n"
              "When one fails, the others get 3 seconds to end. Nothing that they started outlives the job.\n"
              "A restart runs the same command, which should resume from its own checkpoint. There is none "
              "after\n"
              "Ctrl-C, SIGTERM or status 2.\n"
              "Exit status: that of the first process to fail, or 1 if a signal ended it.",
          .operand = "-n N [OPTION...] -- PROGRAM [ARGUMENT...]",
          .takes_program = true,
          .options = launch_options,
          .run = launch};
}

}  // namespace weir::tool
