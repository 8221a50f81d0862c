#pragma once

#include <sys/types.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include <weir/register/counter.hpp>

namespace weir::detail::cpu_kernels {

/// Threads that help one other thread. It never waits for a helper that has not begun, but does that one's
/// part itself, and nobody spins for long. So a busy neighbour costs only the time that it takes.
class Team {
 public:
  using Part = std::function<void(int index)>;

  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// Calls `part`, which must not throw, once with each index below `count`. Starts the helpers that it
  /// lacks, or does without them if it cannot.
  void run(int count, const Part& part);

 private:
  // A helper always gets the same index, so that it finds its data in its caches.
  struct alignas(64) Seat {
    std::atomic<bool> has_work = false;
    std::thread helper;
  };
  struct Room {
    std::deque<Seat> seats;
    const Part* part = nullptr;
    std::atomic<bool> is_closing = false;
    alignas(64) Counter calls;
    alignas(64) Counter finished;
  };

  void add_seat();
  static void help(Room& room, Seat& seat, int index);

  std::unique_ptr<Room> room_ = std::make_unique<Room>();
  pid_t process_ = getpid();
};

}  // namespace weir::detail::cpu_kernels
