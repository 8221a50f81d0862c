#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <weir/actors/trace/options.hpp>
#include <weir/actors/trace/run.hpp>

namespace weir::detail::trace {

class Header;
class ThreadBuffer;
class TraceWriter;

using Clock = Nanoseconds (*)();
Nanoseconds steady_time();
/// Moves only with the kernel's tick.
Nanoseconds coarse_time();

/// Takes runs from any thread, into a buffer for each. While a trace is on, a thread of its own writes them
/// out.
class Recorder {
 public:
  using Log = std::function<void(std::string_view)>;
  /// Gives the runs that are going on, without their threads and durations.
  using Probe = std::function<std::vector<Run>()>;

  Recorder(Clock clock, Probe probe);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  Nanoseconds now() const { return clock_() - origin_; }
  /// The time 0, by the clock.
  Nanoseconds origin() const { return origin_; }
  bool is_on() const { return is_on_.load(std::memory_order_relaxed); }

  /// Throws `Error` if the file cannot be opened, or another trace is on that does not give way. `describe`
  /// is called last, so that its counts are fresh. `log` hears of a failure to write, and may call `stop`.
  void start(const TraceOptions& options, const std::function<Header()>& describe, const Log& log,
             bool gives_way);
  /// Writes out the rest. Gives an empty outcome if no trace was started.
  TraceOutcome stop();

  /// `buffer` remembers the calling thread's, from one call to the next.
  void record(Run& run, ThreadBuffer*& buffer);

 private:
  ThreadBuffer& own_buffer();
  TraceOutcome finish();
  void look();
  void write_until_stopped(TraceWriter& writer, std::uint64_t first);
  void write_ready(TraceWriter& writer, std::string& held, std::uint64_t first);

  Clock clock_;
  Nanoseconds origin_;
  std::atomic<bool> is_on_ = false;
  std::atomic<std::size_t> buffer_bytes_ = 0;

  alignas(64) std::atomic<std::uint64_t> tickets_ = 0;  // They order the runs of all threads.
  std::atomic<std::uint64_t> dropped_firings_ = 0;

  alignas(64) std::mutex mutex_;
  std::condition_variable stopped_;
  // They last as long as the session, since an actor may still be recording when a trace stops.
  std::vector<std::unique_ptr<ThreadBuffer>> buffers_;
  std::string ends_;  // The ends of actors that found their buffer full.
  Probe probe_;
  std::vector<Run> open_runs_;
  Nanoseconds looked_at_ = 0;

  std::mutex calls_;
  std::atomic<bool> gives_way_ = false;
  TraceOutcome outcome_;
  std::thread thread_;
};

}  // namespace weir::detail::trace
