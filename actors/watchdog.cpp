#include <pthread.h>

#include <algorithm>

#include <weir/actors/pause.hpp>
#include <weir/actors/watchdog.hpp>

namespace weir::detail {

Watchdog::Watchdog(const Monitor& monitor, WatchdogOptions options)
    : monitor_(monitor),
      options_(std::move(options)),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {}

void Watchdog::watch(const std::stop_token& stop) {
  constexpr int looks_per_timeout = 4;
  constexpr std::chrono::milliseconds longest = std::chrono::hours(24 * 365);
  const auto interval = std::chrono::microseconds(std::min(options_.timeout, longest)) / looks_per_timeout;
  pthread_setname_np(pthread_self(), "weir watchdog");

  std::vector<Meter::Reading> before = monitor_.readings();
  std::vector<std::int64_t> looks_unchanged(before.size());
  while (pause_for(interval, stop)) {
    std::vector<Meter::Reading> now = monitor_.readings();
    std::vector<std::size_t> stuck;
    for (std::size_t actor = 0; actor < now.size(); ++actor) {
      const bool is_same = now[actor].is_firing() && before[actor].is_firing() &&
                           now[actor].firings == before[actor].firings &&
                           now[actor].laps == before[actor].laps;
      looks_unchanged[actor] = is_same ? looks_unchanged[actor] + 1 : 0;
      if (looks_unchanged[actor] >= looks_per_timeout) stuck.push_back(actor);
    }
    if (std::ranges::count(looks_unchanged, looks_per_timeout) > 0) report(stuck);
    before = std::move(now);
  }
}

void Watchdog::report(const std::vector<std::size_t>& stuck) const {
  try {
    options_.report(monitor_.snapshot(stuck));
  } catch (...) {  // NOLINT(bugprone-empty-catch): a broken report must not end the process.
  }
}

}  // namespace weir::detail
