#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>

#include <weir/actors/trace/recorder.hpp>
#include <weir/actors/trace/thread_buffer.hpp>
#include <weir/actors/trace/writer.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

constexpr std::chrono::milliseconds flush_interval(10);

thread_local const Recorder* writing_for = nullptr;

Nanoseconds time_by(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// A closed pipe or a limit on file sizes must end the trace, and not the process.
void block_write_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void append_entry(std::string& bytes, std::uint64_t ticket, const Run& run) {
  append_varint(bytes, ticket);
  append_run(bytes, run);
}

}  // namespace

Nanoseconds steady_time() { return time_by(CLOCK_MONOTONIC); }
Nanoseconds coarse_time() { return time_by(CLOCK_MONOTONIC_COARSE); }

// Time 0 stands for "not known", so the session begins at 1.
Recorder::Recorder(Clock clock, Probe probe)
    : clock_(clock), origin_(clock() - 1), probe_(std::move(probe)) {}

Recorder::~Recorder() { stop(); }

void Recorder::start(const TraceOptions& options, const std::function<Header()>& describe, const Log& log,
                     bool gives_way) {
  if (writing_for == this)
    fail("a trace cannot be started from the log, while that reports the end of another");
  const std::lock_guard call(calls_);
  if (thread_.joinable() && !gives_way_) fail("the session is being traced already; call stop_trace first");
  if (options.buffer_bytes < (1U << 12U) || options.buffer_bytes > (1U << 30U))
    fail("a trace's buffer_bytes must be from 4 KiB to 1 GiB, not {}", options.buffer_bytes);
  finish();
  OutputFile file(options.path);
  Header header = describe();
  header.set_shows_kernels(options.kernels);
  const std::uint64_t first = tickets_;
  const Nanoseconds begin = now();
  buffer_bytes_ = options.buffer_bytes;
  dropped_firings_ = 0;
  gives_way_ = gives_way;
  is_on_ = true;
  thread_ = std::thread([=, this, file = std::move(file), header = std::move(header)]() mutable {
    pthread_setname_np(pthread_self(), "weir trace");
    writing_for = this;
    block_write_signals();
    try {
      TraceWriter writer(std::move(file), std::move(header), begin);
      write_until_stopped(writer, first);
    } catch (const std::exception& error) {
      is_on_ = false;
      outcome_.failure = fmt::format("{}: the trace ends early: {}", options.path.string(), error.what());
      log(outcome_.failure);
    }
  });
}

TraceOutcome Recorder::stop() {
  // The log is calling, so the trace has failed. A thread cannot join itself, and the next call will.
  if (writing_for == this) {
    gives_way_ = true;
    return outcome_;
  }
  const std::lock_guard call(calls_);
  return finish();
}

TraceOutcome Recorder::finish() {
  if (!thread_.joinable()) return {};
  {
    const std::lock_guard lock(mutex_);
    look();
    is_on_ = false;
  }
  stopped_.notify_one();
  thread_.join();
  return std::exchange(outcome_, {});
}

// Needs the mutex. Once the trace is off, a run that has just begun would seem to be from before it.
void Recorder::look() {
  if (!is_on_) return;
  looked_at_ = now();
  open_runs_ = probe_();
}

void Recorder::record(Run& run, ThreadBuffer*& buffer) {
  if (buffer == nullptr || !buffer->suits(buffer_bytes_)) buffer = &own_buffer();
  run.thread = buffer->number();
  if (buffer->push([&](std::string& bytes) { append_entry(bytes, tickets_++, run); })) return;
  dropped_firings_ += run.firings;
  if (!run.ends) return;
  // Without it, the ledger would keep all that this actor has yet to read.
  const std::lock_guard lock(mutex_);
  append_entry(ends_, tickets_++, run);
}

ThreadBuffer& Recorder::own_buffer() {
  const std::lock_guard lock(mutex_);
  const std::size_t capacity = buffer_bytes_;
  for (const std::unique_ptr<ThreadBuffer>& buffer : buffers_) {
    if (buffer->suits(capacity)) return *buffer;
  }
  return *buffers_.emplace_back(std::make_unique<ThreadBuffer>(buffers_.size(), capacity));
}

void Recorder::write_until_stopped(TraceWriter& writer, std::uint64_t first) {
  std::string held;
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    is_last = stopped_.wait_for(lock, flush_interval, [this] { return !is_on_; });
    look();
    std::vector<Run> open = std::exchange(open_runs_, {});
    for (auto thread = static_cast<std::uint32_t>(buffers_.size()); Run & run : open) {
      run.duration = looked_at_ - run.begin;
      run.thread = thread++;
    }
    lock.unlock();
    write_ready(writer, held, first);
    outcome_.dropped_firings = dropped_firings_;
    writer.flush(now(), open, outcome_.dropped_firings, is_last);
    outcome_.firings = writer.firings();
  }
}

// An actor records a run before others can see what it did. So if a run had its ticket before the buffers
// were drained, all that it waited for was drained too. Later runs are held for the next round.
void Recorder::write_ready(TraceWriter& writer, std::string& held, std::uint64_t first) {
  const std::uint64_t watermark = tickets_;
  std::string bytes = std::exchange(held, {});
  {
    const std::lock_guard lock(mutex_);
    for (const std::unique_ptr<ThreadBuffer>& buffer : buffers_) buffer->drain_into(bytes);
    bytes += std::exchange(ends_, {});
  }
  std::vector<std::pair<std::uint64_t, const char*>> ready;
  for (std::string_view rest = bytes; !rest.empty();) {
    const std::uint64_t ticket = take_varint(rest).value();
    const char* const start = rest.data();
    const Run run = take_run(rest).value();
    if (ticket >= watermark) {
      append_entry(held, ticket, run);
    } else if (ticket >= first) {  // Others are left over from an earlier trace.
      ready.emplace_back(ticket, start);
    }
  }
  std::ranges::sort(ready);
  for (const auto& entry : ready) {
    std::string_view rest(entry.second, bytes.data() + bytes.size());
    writer.add(take_run(rest).value());
  }
}

}  // namespace weir::detail::trace
