#include "support/checkpoints.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>

#include <weir/register/error.hpp>

namespace example {
namespace {

std::atomic<int> caught_signal = 0;

// Below the progress bar.
void tell(const std::string& line) { std::fprintf(stderr, "\n%s\n", line.c_str()); }

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// A second Ctrl-C ends the process at once, which a save is made to survive. Wrappers such as `timeout` send
// their one signal twice, so the default comes back only once the save begins.
void save_and_exit_if_signalled(weir::Session& session, const std::string& folder) {
  if (caught_signal == 0) return;
  std::signal(SIGPIPE, SIG_IGN);  // The same Ctrl-C may have ended a `tee`.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  handle_stop_signals(SIG_DFL);
  session.lead([&] {
    try {
      session.save(folder);
    } catch (const std::exception& error) {
      tell(fmt::format("Stopped, and could not save: {}", error.what()));
      std::_Exit(1);
    }
    std::fflush(stdout);
    tell(fmt::format("Stopped, and saved to {}. The same command goes on from there.", folder));
    std::raise(caught_signal);
  });
}

// Processes would not agree on the moment, so rank 0 decides.
void save_now_and_then(const std::stop_token& stop, weir::Session& session, const CheckpointFlags& flags) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  std::future<void> writing;
  Clock::time_point last = Clock::now();
  std::mutex mutex;
  std::condition_variable_any never;
  for (std::unique_lock lock(mutex);
       !never.wait_for(lock, stop, 20ms, [&] { return stop.stop_requested(); });) {
    save_and_exit_if_signalled(session, flags.folder);
    try {
      if (!writing.valid() && Clock::now() - last >= std::chrono::seconds(flags.seconds)) {
        last = Clock::now();
        session.lead([&] { writing = session.save_async(flags.folder); });
      }
      if (writing.valid() && writing.wait_for(0s) == std::future_status::ready) writing.get();
    } catch (const weir::RunError&) {
      return;  // The training gets the same error.
    } catch (const std::exception& error) {
      tell(fmt::format("Could not save, and will try again: {}", error.what()));
    }
  }
}

}  // namespace

void add_flags(CommandLine& line, CheckpointFlags& flags) {
  line.text("checkpoint", "FOLDER", flags.folder,
            "resume from this folder, and save to it now and then, at the end and on Ctrl-C");
  line.number("checkpoint-seconds", flags.seconds, 1, 1'000'000, "the time between saves (default: 300)");
}

std::int64_t resume(weir::Session& session, std::string_view job, const CheckpointFlags& flags) {
  if (flags.folder.empty()) return 0;
  // Better now than after the training.
  std::error_code error;
  std::filesystem::create_directories(flags.folder, error);
  if (!error && access(flags.folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw weir::Error(fmt::format("{}: cannot save there: {}", flags.folder, error.message()));

  if (!weir::has_checkpoint(flags.folder)) return 0;
  session.load(flags.folder);
  const std::int64_t steps = session.bookmark(job).steps;
  fmt::print("Resuming from {} after step {}.\n", flags.folder, steps);
  std::fflush(stdout);
  return steps;
}

void train_with_checkpoints(weir::Session& session, const CheckpointFlags& flags,
                            const std::function<void()>& train) {
  if (flags.folder.empty()) {
    train();
    return;
  }
  handle_stop_signals([](int signal) { caught_signal = signal; });
  try {
    const std::jthread saver(save_now_and_then, std::ref(session), std::cref(flags));
    train();
  } catch (const weir::RunError&) {
    // The other processes stay for rank 0's last save, and then lose it.
    if (caught_signal == 0 || weir::this_process().rank == 0) throw;
    handle_stop_signals(SIG_DFL);
    std::raise(caught_signal);
  }
  session.save(flags.folder);
  handle_stop_signals(SIG_DFL);
  if (caught_signal != 0) std::raise(caught_signal);
}

}  // namespace example
