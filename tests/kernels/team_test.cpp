#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <weir/kernels/cpu/parallel.hpp>
#include <weir/kernels/cpu/team.hpp>

namespace weir::team_tests {

using detail::cpu_kernels::parallel_for;
using detail::cpu_kernels::Share;
using detail::cpu_kernels::Team;

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("a team does each part once and returns after the last") {
  Team team;
  std::vector<int> done(9);
  std::vector<int> expected(9);
  for (int round = 0; round < 3000; ++round) {
    const int count = 1 + round * 7 % 9;
    team.run(count, [&](int index) { ++done[index]; });
    for (int index = 0; index < count; ++index) ++expected[index];
    REQUIRE(done == expected);
  }
}

TEST_CASE("a team's helpers wake from their sleep and work beside the caller") {
  Team team;
  for (int round = 0; round < 3; ++round) {
    std::atomic<int> present = 0;
    std::vector<std::thread::id> threads(3);
    team.run(3, [&](int index) {
      threads[index] = std::this_thread::get_id();
      for (++present; present < 3;) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
    CHECK(threads[0] == std::this_thread::get_id());
    CHECK(threads[1] != threads[2]);
  }
}

#ifndef WEIR_THREAD_SANITIZER  // It does not follow a fork with threads.
TEST_CASE("the caller does the parts of helpers that never come") {
  auto team = std::make_unique<Team>();
  team->run(4, [](int) {});
  const pid_t child = fork();
  if (child == 0) {
    int sum = 0;
    team->run(4, [&](int index) { sum += index; });
    team.reset();
    _exit(sum);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WIFEXITED(status));
  CHECK(WEXITSTATUS(status) == 6);
}
#endif

TEST_CASE("shares may nest and the first failure is the one that is thrown") {
  std::atomic<std::int64_t> covered = 0;
  parallel_for(4, 4, 1, [&](Share) {
    parallel_for(4, 100, 1, [&](Share inner) { covered += inner.end - inner.begin; });
  });
  CHECK(covered == 400);
  const auto fail = [](Share share) {
    if (share.index > 0) throw std::runtime_error(std::to_string(share.index));
  };
  CHECK_THROWS_WITH(parallel_for(4, 4, 1, fail), "1");
}

TEST_SUITE_END();

}  // namespace weir::team_tests
