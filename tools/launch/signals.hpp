#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <span>

#include "descriptor.hpp"

namespace weir::tool {

/// Whether the signal asks a job to end, as Ctrl-C does.
inline bool asks_to_stop(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
}

/// While it lives, the signals are blocked in this thread and in those that it starts, and are taken from
/// here instead. Those that are left at its end are delivered.
class SignalQueue {
 public:
  explicit SignalQueue(std::span<const int> signals);
  SignalQueue(const SignalQueue&) = delete;
  SignalQueue& operator=(const SignalQueue&) = delete;
  ~SignalQueue();

  struct News {
    int signal = 0;
    bool is_readable = false;
  };

  /// Waits for a signal, for the other descriptor to be readable, or for the deadline.
  News wait(int other, std::optional<std::chrono::steady_clock::time_point> deadline = {}) const;

 private:
  sigset_t former_{};
  Descriptor queue_;
};

}  // namespace weir::tool
