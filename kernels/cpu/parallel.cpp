#include <omp.h>

#include <algorithm>
#include <chrono>
#include <exception>
#include <mutex>

#include <weir/kernels/cpu/parallel.hpp>
#include <weir/kernels/cpu/team.hpp>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace weir::detail::cpu_kernels {
namespace {

#if defined(__x86_64__)
constexpr std::uint64_t denormals_are_zero = 0x40;
constexpr std::uint64_t kernel_mode =
    _MM_MASK_MASK | _MM_ROUND_NEAREST | _MM_FLUSH_ZERO_ON | denormals_are_zero;
std::uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#else
// Other processors keep their mode.
constexpr std::uint64_t kernel_mode = 0;
std::uint64_t float_mode() { return 0; }
void set_float_mode(std::uint64_t /*mode*/) {}
#endif

class KernelMode {
 public:
  KernelMode() { set_float_mode(kernel_mode); }
  KernelMode(const KernelMode&) = delete;
  KernelMode& operator=(const KernelMode&) = delete;
  ~KernelMode() { set_float_mode(previous_); }

 private:
  std::uint64_t previous_ = float_mode();
};

thread_local bool is_in_share = false;
thread_local std::chrono::steady_clock::time_point library_team_is_awake_until;

// The thread sanitizer cannot see into OpenMP's library, and would take each of its barriers for a race.
int library_threads([[maybe_unused]] int wanted) {
#ifdef WEIR_THREAD_SANITIZER
  return 1;
#else
  return wanted;
#endif
}

void run_on_a_team(int threads, int count, const Team::Part& part) {
  // OpenMP's threads spin for milliseconds after a region, and another team would fight them for the cores.
  // Packaged oneDNN is built for OpenMP, and cannot be given ours.
  if (std::chrono::steady_clock::now() >= library_team_is_awake_until) {
    thread_local Team team;
    team.run(count, part);
    return;
  }
  // The team has one size whatever the work, since libgomp ends the threads that a region leaves out.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int index = 0; index < count; ++index) part(index);
}

}  // namespace

void run_shares(int threads, std::int64_t count, std::int64_t grain, const std::function<void(Share)>& body) {
  if (count == 0) return;
  const auto shares =
      static_cast<int>(std::min<std::int64_t>(threads, count / std::max<std::int64_t>(grain, 1)));
  if (shares <= 1 || is_in_share) {
    const KernelMode mode;
    body({0, count, 0});
    return;
  }

  std::mutex mutex;
  std::exception_ptr failure;
  int failed_share = shares;
  const auto run_share = [&](int index) {
    is_in_share = true;
    try {
      // Only in here: a new thread inherits the mode of its creator, and would keep it.
      const KernelMode mode;
      body({count * index / shares, count * (index + 1) / shares, index});
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (index < failed_share) {
        failed_share = index;
        failure = std::current_exception();
      }
    }
    is_in_share = false;
  };
  run_on_a_team(threads, shares, std::cref(run_share));
  if (failure) std::rethrow_exception(failure);
}

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(library_threads(threads));
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

// OpenMP gives one thread's consecutive regions the same workers, so the library finds them as they are left.
LibraryTeam::LibraryTeam(int threads) : limit_(threads), caller_mode_(float_mode()) {
  if (library_threads(threads) > 1) {
    team_modes_.assign(threads, caller_mode_);
#pragma omp parallel num_threads(threads)
    {
      team_modes_[omp_get_thread_num()] = float_mode();
      set_float_mode(kernel_mode);
    }
  }
  set_float_mode(kernel_mode);
}

LibraryTeam::~LibraryTeam() {
  if (!team_modes_.empty()) {
#pragma omp parallel num_threads(team_modes_.size())
    set_float_mode(team_modes_[omp_get_thread_num()]);
    library_team_is_awake_until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  }
  set_float_mode(caller_mode_);
}

}  // namespace weir::detail::cpu_kernels
