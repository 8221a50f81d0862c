#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <thread>

#include <weir/kernels/cores.hpp>
#include <weir/kernels/cpu/backend.hpp>
#include <weir/kernels/cpu/machine.hpp>
#include <weir/register/error.hpp>

#include "harness.hpp"
#include "support/temp_folder.hpp"

namespace weir::kernel_tests {
namespace {

TEST_CASE("a missing kernel is refused with its name and type") {
  const auto make = [](const std::string& name, DType dtype) {
    make_kernel(name, {}, {Array(dtype, {1, 1})}, {Array(dtype, {1, 1})});
  };
  const std::string device = tested_device().is_cpu() ? "the CPU" : "a GPU";
  CHECK_THROWS_WITH_AS(make("sine", f32), (device + " has no kernel \"sine\" for f32").c_str(), Error);
  CHECK_THROWS_WITH_AS(make("exp", i32), (device + " has no kernel \"exp\" for i32").c_str(), Error);
  CHECK_THROWS_AS(make("add", boolean), Error);
  CHECK_THROWS_AS(make("matmul", boolean), Error);
  CHECK_THROWS_AS(make("pack_weights", f64), Error);
  CHECK_THROWS_WITH_AS(make("sum", f32), doctest::Contains("axes"), Error);
}

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("a CPU stream works at once") {
  const auto backend = detail::make_cpu_backend();
  const auto stream = backend->make_stream({});
  const Array x = Array::of(f32, {1, 2});
  const Array y(f32, {2});
  stream->copy(y.region.data, x.region.data, x.region.bytes());
  stream->launch(*make_kernel("neg", {}, {y}, {y}), {{&y.region, 1}, {&y.region, 1}});
  CHECK(y.values() == Reals{-1, -2});
  CHECK_FALSE(static_cast<bool>(backend->make_event({}, weir::detail::Backend::Timing::off)));
}

TEST_CASE("memory is aligned and too much of it is refused") {
  const auto backend = detail::make_cpu_backend();
  for (const std::size_t bytes : {0, 1, 5 << 20}) {
    const auto memory = backend->allocate({}, bytes);
    std::fill_n(memory.get(), bytes, std::byte{1});
    CHECK(reinterpret_cast<std::uintptr_t>(memory.get()) % memory_alignment == 0);
  }
  CHECK(backend->capacity_bytes({}) < std::size_t{1} << 60U);
  CHECK_THROWS_AS(backend->allocate({}, std::size_t{1} << 60U), RunError);
}

TEST_CASE("available cores follow the affinity mask") {
  int cores = 0;
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) == 0) cores = weir::available_cores();
  }).join();
  CHECK(cores == 1);
}

detail::cpu_kernels::Allowance allowance_with(const std::vector<std::array<const char*, 2>>& files) {
  const auto root = std::filesystem::temp_directory_path() / ("weir-cgroup-" + std::to_string(getpid()));
  for (const auto& [path, text] : files) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }
  const auto allowance = detail::cpu_kernels::cgroup_allowance(root / "membership", root);
  std::filesystem::remove_all(root);
  return allowance;
}

TEST_CASE("the tightest cgroup v2 limit among the ancestors counts") {
  const auto allowance = allowance_with({{"membership", "0::/a/b"},
                                         {"cpu.max", "max 100000"},
                                         {"a/cpu.max", "250000 100000"},
                                         {"a/memory.max", "max"},
                                         {"a/b/cpu.max", "800000 100000"},
                                         {"a/b/memory.max", "4096"}});
  CHECK(allowance.cores == 3);
  CHECK(allowance.memory_bytes == 4096);
}

TEST_CASE("cgroup v1 limits count when a container sees its group as the root") {
  const auto allowance = allowance_with({{"membership", "4:memory:/docker/x\n3:cpu,cpuacct:/docker/x"},
                                         {"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                                         {"cpu,cpuacct/cpu.cfs_period_us", "100000"},
                                         {"memory/memory.limit_in_bytes", "8192"}});
  CHECK(allowance.cores == 1);
  CHECK(allowance.memory_bytes == 8192);
}

TEST_CASE("the tightest cgroup v1 quota among the ancestors counts") {
  const auto allowance = allowance_with({{"membership", "3:cpu:/job/step\n0::/"},
                                         {"cpu/job/cpu.cfs_quota_us", "400000"},
                                         {"cpu/job/cpu.cfs_period_us", "100000"},
                                         {"cpu/job/step/cpu.cfs_quota_us", "-1"},
                                         {"cpu/job/step/cpu.cfs_period_us", "100000"}});
  CHECK(allowance.cores == 4);
}

TEST_CASE("the processes on a host share its cores however they are bound") {
  using detail::cpu_kernels::share_of_cores;
  constexpr int no_quota = std::numeric_limits<int>::max();
  CHECK(share_of_cores(64, 0, no_quota, 1) == 64);
  CHECK(share_of_cores(64, 64, no_quota, 4) == 16);
  CHECK(share_of_cores(16, 64, no_quota, 4) == 16);  // Each has cores of its own.
  CHECK(share_of_cores(32, 64, no_quota, 4) == 16);  // Two are bound to each socket.
  CHECK(share_of_cores(1, 64, no_quota, 2) == 1);
  CHECK(share_of_cores(8, 8, no_quota, 2) == 4);  // The launcher itself is bound.
  CHECK(share_of_cores(8, 0, no_quota, 2) == 4);
  CHECK(share_of_cores(16, 64, 8, 4) == 2);
  CHECK(share_of_cores(2, 2, no_quota, 8) == 1);
}

TEST_CASE("the launcher's cores are found past a rank's wrappers") {
  using namespace std::string_literals;
  const support::TempFolder proc;
  proc.write("30/environ", "A=1\0RANK=2\0"s);
  proc.write("30/status", "PPid:\t20\nCpus_allowed:\t00,00000003\n");
  proc.write("20/environ", "OTHER_RANK=2\0"s);
  proc.write("20/status", "PPid:\t1\nCpus_allowed:\tf0,ffffffff\nCpus_allowed_list:\t0-31,36-39\n");
  CHECK(detail::cpu_kernels::launcher_cores(proc.path(), 30, "RANK") == 36);
  CHECK(detail::cpu_kernels::launcher_cores(proc.path(), 0, "RANK") == 0);
}

TEST_CASE("absent and unlimited cgroups set no limit") {
  constexpr int unlimited = std::numeric_limits<int>::max();
  CHECK(allowance_with({}).cores == unlimited);
  CHECK(allowance_with(
            {{"membership", "1:cpu:/"}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}})
            .cores == unlimited);
}

#if defined(__x86_64__)
int threads_that_flush(int threads) {
  int flushing = 0;
#pragma omp parallel num_threads(threads) reduction(+ : flushing)
  {
    const volatile float smallest = std::numeric_limits<float>::min();
    const volatile float half = smallest / 2;
    flushing += half == 0 ? 1 : 0;
  }
  return flushing;
}

void check_denormals(int threads) {
  const int usual_threads = omp_get_max_threads();
  const Array tiny(f32, {260, 260}, Reals(260 * std::size_t{260}, 1e-21));
  for (const char* kernel : {"mul", "matmul"}) {
    const Reals products = run(kernel, {}, {tiny, tiny}, {Array(f32, {260, 260})}, {.threads = threads});
    CHECK(std::ranges::count(products, 0) == 260 * 260);
    CHECK(threads_that_flush(threads) == 0);
    CHECK(omp_get_max_threads() == usual_threads);
  }
  CHECK_THROWS_AS(run("div", {}, {Array::of(i32, {1}), Array::of(i32, {0})}, {Array(i32, {1})}), Error);
  CHECK(threads_that_flush(threads) == 0);
}

TEST_CASE("kernels flush denormals and leave the caller's mode alone") { check_denormals(1); }

#ifndef WEIR_THREAD_SANITIZER  // It cannot follow the test's own use of OpenMP.
TEST_CASE("kernels flush denormals on two threads and leave the workers' mode alone") { check_denormals(2); }
#endif
#endif

TEST_SUITE_END();

}  // namespace
}  // namespace weir::kernel_tests
