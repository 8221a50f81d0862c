// Prints the rate of f32 multiply-adds, in registers alone, on all the cores that the process may use at
// once.
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <vector>

namespace {

constexpr std::size_t chains = 12;  // Enough to fill two units of four or five cycles, within 16 registers.
constexpr int rounds = 10'000'000;

// Gives the operations that it did. It is inlined into each caller, and so uses that one's instructions.
template <class Vector>
[[gnu::always_inline]] inline double multiply_and_add() {
  static volatile float seed = 0.5F;
  const Vector factor = Vector{} + seed;
  const Vector term = Vector{} + seed;
  std::array<Vector, chains> sums{};
  for (Vector& sum : sums) sum += seed;
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + term;
  }
  float total = 0;
  for (const Vector& sum : sums) total += sum[0] + sum[sizeof(Vector) / sizeof(float) - 1];
  [[maybe_unused]] const volatile float kept = total;
  return 2.0 * rounds * chains * (static_cast<double>(sizeof(Vector)) / sizeof(float));
}

using Floats4 [[gnu::vector_size(16)]] = float;

#ifdef __x86_64__
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

[[gnu::target("avx512f")]] double with_avx512() { return multiply_and_add<Floats16>(); }
[[gnu::target("avx2,fma")]] double with_avx2() { return multiply_and_add<Floats8>(); }
#endif

double with_widest_vectors() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return with_avx512();
  if (__builtin_cpu_supports("fma")) return with_avx2();
#endif
  return multiply_and_add<Floats4>();
}

double best_gflops() {
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = with_widest_vectors();
    best = std::max(
        best, operations /
                  std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

int main() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<double> rates(CPU_COUNT(&allowed));
  std::vector<std::jthread> threads;
  threads.reserve(rates.size());
  for (double& rate : rates) threads.emplace_back([&rate] { rate = best_gflops(); });
  threads.clear();
  double total = 0;
  for (const double rate : rates) total += rate;
  fmt::print("{{\"gflops\": {:.1f}}}\n", total);
}
