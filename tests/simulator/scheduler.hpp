#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <utility>

#include "simulator/clock.hpp"
#include "simulator/simulator.hpp"

namespace weir::simulator {

struct Work {
  const char* name = "";
  std::vector<Access> accesses;
  std::function<void()> run;
  /// A copy engine reaches every device's memory, even without peer access.
  bool is_copy = false;
};

/// What came of trying the first operation of a queue.
enum class Attempt : std::uint8_t {
  done,
  advanced,
  blocked,     ///< On other queued operations.
  needs_host,  ///< On a call that has not been made.
};

struct Operation {
  const char* name = "";
  std::function<Attempt()> attempt;
};

struct Capture {
  std::thread::id thread;
  std::vector<std::shared_ptr<const Work>> works;
  bool is_spoiled = false;
};

/// A stream. Queues are reused, with ticks that go on rising, so that clocks stay short.
struct Queue {
  std::size_t index = 0;
  int device = 0;
  bool is_open = true;
  Clock clock;  ///< Of the last operation enqueued.
  std::uint64_t enqueued = 0;
  std::deque<Operation> pending;
  std::optional<Capture> capture;

  Point end() const { return {index, enqueued}; }
  std::string name() const {
    return "stream " + std::to_string(index) + " of device " + std::to_string(device);
  }
};

class Scheduler {
 public:
  Queue& open(int device);
  /// The queue of the null stream, which is not ordered with non-blocking streams.
  Queue& default_queue(int device);
  const std::deque<Queue>& queues() const { return queues_; }
  /// Those of every thread on a device. Tells whether there are any.
  bool spoil_captures(int device);

  void push(Queue& queue, Operation operation);
  /// Checks the work's accesses too.
  void push(Queue& queue, const std::shared_ptr<const Work>& work);

  bool has_run(Point point) const;
  /// Runs some operations, and tells whether the point has been reached.
  bool poll(Point point);
  /// Runs operations until the point is reached or the machine fails. May release the lock meanwhile.
  void run_until(Point point);
  /// The same for all the work of one device, or with a negative number of the thread's process.
  /// Gives that work's clock.
  Clock drain(int device);

  /// What some host thread has seen complete, and so comes before all that is enqueued from now on.
  const Clock& host() const { return host_; }
  void tell_host(const Clock& clock);

  /// The work that is running, if any.
  const Work* running() const { return running_; }
  void drop_work();

 private:
  Attempt step();
  void judge_standstill(Attempt outcome);

  std::deque<Queue> queues_;
  std::map<int, Queue*> default_queues_;
  Clock host_;
  const Work* running_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> stuck_since_;
};

}  // namespace weir::simulator
