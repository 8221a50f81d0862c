#include "signals.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>

namespace weir::tool {

SignalQueue::SignalQueue(std::span<const int> signals) {
  sigset_t set{};
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  queue_ = Descriptor(checked(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch for signals"));
  pthread_sigmask(SIG_BLOCK, &set, &former_);
}

SignalQueue::~SignalQueue() { pthread_sigmask(SIG_SETMASK, &former_, nullptr); }

SignalQueue::News SignalQueue::wait(int other,
                                    std::optional<std::chrono::steady_clock::time_point> deadline) const {
  using namespace std::chrono_literals;
  std::chrono::milliseconds timeout = -1ms;
  if (deadline) {
    timeout = std::chrono::ceil<std::chrono::milliseconds>(*deadline - std::chrono::steady_clock::now());
    timeout = std::clamp<std::chrono::milliseconds>(timeout, 0ms, 1h);
  }
  std::array<pollfd, 2> watched{{{.fd = queue_.number(), .events = POLLIN, .revents = 0},
                                 {.fd = other, .events = POLLIN, .revents = 0}}};
  poll(watched.data(), watched.size(), static_cast<int>(timeout.count()));
  signalfd_siginfo taken{};
  const bool has_signal = read(queue_.number(), &taken, sizeof taken) > 0;
  return {.signal = has_signal ? static_cast<int>(taken.ssi_signo) : 0,
          .is_readable = watched[1].revents != 0};
}

}  // namespace weir::tool
