#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// Threads, and the floating-point mode that kernels compute in: round to nearest, with denormals read and
// written as zero, because some CPUs take a hundred times as long over them. Every thread that takes part
// is in that mode while it does, and gets its own mode back afterwards.
namespace weir::detail::cpu_kernels {

/// The elements that a thread must get from a simple sweep to be worth waking.
inline constexpr std::int64_t sweep_grain = 32768;

/// One thread's part of a range. No two shares of a range have the same index, which is below `threads`.
struct Share {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  int index = 0;
};

void run_shares(int threads, std::int64_t count, std::int64_t grain, const std::function<void(Share)>& body);

/// Cuts [0, count) into shares of at least `grain`, and calls `body` with each, in parallel if the other
/// threads come in time. So no share may wait for another. Rethrows the exception of the first that threw.
template <class Body>
void parallel_for(int threads, std::int64_t count, std::int64_t grain, const Body& body) {
  run_shares(threads, count, grain, std::cref(body));  // Holding a reference never allocates.
}

/// While this lives, a library that starts OpenMP regions from the calling thread gets `threads` threads.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int previous_;
};

/// A `ThreadLimit` that also keeps all of those threads in the kernels' floating-point mode.
class LibraryTeam {
 public:
  explicit LibraryTeam(int threads);
  LibraryTeam(const LibraryTeam&) = delete;
  LibraryTeam& operator=(const LibraryTeam&) = delete;
  ~LibraryTeam();

 private:
  ThreadLimit limit_;
  std::uint64_t caller_mode_;
  std::vector<std::uint64_t> team_modes_;  // Empty for one thread.
};

}  // namespace weir::detail::cpu_kernels
