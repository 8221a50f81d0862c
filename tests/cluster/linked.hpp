#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/register/error.hpp>

#include "support/ranks.hpp"

// Processes that are only their links, for a test to drive from one thread.

namespace linked {

using weir::detail::Links;

/// Hands values from any thread to the test.
template <class T>
class Queue {
 public:
  void push(T value) {
    const std::scoped_lock lock(mutex_);
    values_.push_back(std::move(value));
    pushed_.notify_all();
  }

  T pop() {
    std::unique_lock lock(mutex_);
    if (!pushed_.wait_for(lock, std::chrono::seconds(50), [this] { return !values_.empty(); }))
      throw std::runtime_error("nothing has arrived");
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  std::size_t size() {
    const std::scoped_lock lock(mutex_);
    return values_.size();
  }

 private:
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<T> values_;
};

/// Has one channel, and keeps what arrives on it by sender.
struct Process : Links::Receiver {
  explicit Process(const weir::ClusterOptions& options)
      : words(options.processes), regions(options.processes), arriving(options.processes), links(options) {
    links.add(this);
    links.open([this](const std::string& cause) { failures.push(cause); });
  }
  ~Process() override { links.close(); }

  void on_word(int from, std::string word) override {
    before_arrival();
    words[from].push(std::move(word));
  }

  std::byte* place_for(int from, std::size_t bytes) override {
    before_arrival();
    arriving[from].resize(bytes);
    return reinterpret_cast<std::byte*>(arriving[from].data());
  }

  void on_region(int from) override { regions[from].push(std::move(arriving[from])); }

  void send(int to, const std::string& region) { links.send(to, 0, std::as_bytes(std::span(region))); }

  void on_arrival(std::function<void()> function) {
    const std::scoped_lock lock(mutex);
    hook = std::move(function);
  }

  void before_arrival() {
    std::unique_lock lock(mutex);
    const std::function<void()> function = hook;
    lock.unlock();
    if (function) function();
  }

  std::mutex mutex;
  std::function<void()> hook;
  std::vector<Queue<std::string>> words;
  std::vector<Queue<std::string>> regions;
  std::vector<std::string> arriving;
  Queue<std::string> failures;
  Links links;
};

using Job = std::vector<std::unique_ptr<Process>>;
using Starting = std::future<std::unique_ptr<Process>>;

inline Starting start(weir::ClusterOptions options, int rank) {
  options.rank = rank;
  return std::async(std::launch::async, [options] { return std::make_unique<Process>(options); });
}

/// The lowest ranks of a job: all of them, unless the others are started elsewhere.
inline Job start_job(const weir::ClusterOptions& options, int elsewhere = 0) {
  std::vector<Starting> starting;
  starting.reserve(options.processes);
  for (int rank = 0; rank < options.processes - elsewhere; ++rank) starting.push_back(start(options, rank));
  Job job;
  for (Starting& process : starting) job.push_back(process.get());
  return job;
}

inline Job start_job(int processes) { return start_job(support::loopback_cluster(processes)); }

/// The text of the `RunError` that the function throws.
inline std::string error_of(const std::function<void()>& function) {
  try {
    function();
  } catch (const weir::RunError& error) {
    return error.what();
  }
  return "no error";
}

inline std::string error_of(Starting process) {
  return error_of([&] { process.get(); });
}

/// Bytes that repeat only with a period that divides no power of two.
inline std::string pattern(std::size_t size, int seed = 0) {
  std::string bytes;
  for (int i = 0; i < 251; ++i) bytes.push_back(static_cast<char>(i + seed));
  while (bytes.size() < size) bytes.append(bytes, 0, size - bytes.size());
  bytes.resize(size);
  return bytes;
}

/// More than the buffers of a connection hold.
constexpr std::size_t flood_bytes = 64 << 20;

}  // namespace linked
