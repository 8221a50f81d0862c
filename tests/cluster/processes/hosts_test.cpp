// Jobs of real processes, each test on a network of its own.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <array>
#include <chrono>
#include <csignal>
#include <deque>
#include <optional>

#include <weir/register/environment.hpp>

#include "network.hpp"

using support::Child;
using support::contains;
using support::Words;
using support::operator+;  // NOLINT(misc-unused-using-decls): it is used as an operator.

namespace {

constexpr const char* endless = "1000000000";
constexpr const char* right_secret = "WEIR_SECRET=a secret that is long enough";

bool is_skipped() {
  const std::string obstacle = support::Namespace::obstacle();
  if (!obstacle.empty()) MESSAGE("SKIPPED: ", obstacle);
  return !obstacle.empty();
}

// Its lines from that step on, as one process prints them.
std::string losses_alone(int first, int last) {
  Child alone({WEIR_TRAINER, std::to_string(last)});
  REQUIRE_MESSAGE(alone.wait() == 0, alone.err());
  const std::string out = alone.out();
  const std::size_t begin = out.find(fmt::format("step {}:", first));
  return out.substr(begin, out.find("done") - begin);
}

class ThreeHosts {
 public:
  Child& start(int rank, const Words& arguments, const Words& variables = {}) {
    const Words usual{"WEIR_PROCESSES=3", fmt::format("WEIR_RANK={}", rank),
                      "WEIR_ADDRESS=" + support::Network::address_of(0), right_secret, "WEIR_TIMEOUT=100"};
    return processes_.emplace_back(
        Words{WEIR_TRAINER} + arguments,
        Child::Options{.variables = usual + variables, .network = network_.host(rank).descriptor()});
  }

  // Rank 0 comes last, so the others have to wait for it.
  void start_all(const Words& arguments, const Words& variables = {}) {
    for (const int rank : {2, 1, 0}) ranks_.at(rank) = &start(rank, arguments, variables);
  }

  Child& rank(int number) { return *ranks_.at(number); }
  const support::Network& network() const { return network_; }

  void await_step(int step) {
    for (Child* child : ranks_) REQUIRE_MESSAGE(child->prints(fmt::format("step {}:", step)), child->err());
  }

  void check_others_blame(int lost) {
    for (const int other : {(lost + 1) % 3, (lost + 2) % 3}) {
      CHECK(rank(other).wait() == 1);
      const std::string error = rank(other).err();
      INFO("rank ", other, " says: ", error);
      CHECK(error.starts_with("RunError: "));
      CHECK(contains(error, fmt::format("rank {}", lost)));
    }
  }

  static void check_ends_with(Child& child, int rank, const std::string& losses) {
    CHECK_MESSAGE(child.wait() == 0, child.err());
    CHECK(child.out() == losses + fmt::format("done: rank {} of 3, 1 here\n", rank));
  }

  void check_all_end_with(const std::string& losses) {
    for (const int number : {0, 1, 2}) check_ends_with(rank(number), number, losses);
  }

 private:
  support::Network network_{3};
  std::deque<Child> processes_;
  std::array<Child*, 3> ranks_{};
};

// The launcher mixes the ranks' lines.
void check_three_local_ranks(const Words& launcher) {
  const support::Namespace host;
  Child job(launcher + Words{WEIR_TRAINER, "4"}, {.network = host.descriptor()});
  REQUIRE_MESSAGE(job.wait() == 0, job.err());
  const std::string last_loss = losses_alone(4, 4);
  const std::string out = job.out();
  INFO(out);
  CHECK(contains(out, last_loss));
  for (const int rank : {0, 1, 2}) CHECK(contains(out, fmt::format("done: rank {} of 3, 3 here\n", rank)));
}

// The command, or nothing after a notice.
std::optional<Words> torchrun() {
  const std::string python(weir::detail::environment("WEIR_TORCH_PYTHON"));
  if (!python.empty()) return Words{python, "-m", "torch.distributed.run", "--no-python"};
  if (Child({"sh", "-c", "command -v torchrun"}).wait() == 0) return Words{"torchrun", "--no-python"};
  MESSAGE("SKIPPED: torchrun is not on the PATH, and WEIR_TORCH_PYTHON is not set");
  return std::nullopt;
}

}  // namespace

TEST_CASE("a killed host ends the job on the others within two seconds") {
  if (is_skipped()) return;
  for (const int victim : {0, 1}) {
    ThreeHosts job;
    job.start_all({endless});
    job.await_step(3);
    const auto death = std::chrono::steady_clock::now();
    job.rank(victim).send(SIGKILL);
    CHECK(support::eventually(
        [&] { return !job.rank(1 - victim).err().empty() && !job.rank(2).err().empty(); }));
    CHECK(std::chrono::duration<double>(std::chrono::steady_clock::now() - death).count() < 2);
    job.check_others_blame(victim);
  }
}

TEST_CASE("a frozen host ends the job on the others and fails when it thaws") {
  if (is_skipped()) return;
  ThreeHosts job;
  job.start_all({endless}, {"WEIR_TIMEOUT=3"});
  job.await_step(3);
  job.rank(1).send(SIGSTOP);
  job.check_others_blame(1);
  job.rank(1).send(SIGCONT);
  CHECK(job.rank(1).wait() == 1);
}

TEST_CASE("a partition ends the job on both of its sides") {
  if (is_skipped()) return;
  ThreeHosts job;
  job.start_all({endless}, {"WEIR_TIMEOUT=3"});
  job.await_step(3);
  job.network().unplug(2);
  job.check_others_blame(2);
  CHECK(job.rank(2).wait() == 1);
  CHECK(job.rank(2).err().starts_with("RunError: "));
}

TEST_CASE("a kernel that takes longer than the time-out is no death") {
  if (is_skipped()) return;
  ThreeHosts job;
  job.start_all({"4", "2", "6"}, {"WEIR_TIMEOUT=3"});
  job.check_all_end_with(losses_alone(1, 4));
}

TEST_CASE("a peer without the secret can neither join nor stop the job") {
  if (is_skipped()) return;
  ThreeHosts job;
  Child& first = job.start(0, {"4"});
  Child& second = job.start(1, {"4"});
  for (const char* secret : {"WEIR_SECRET=", "WEIR_SECRET=another secret that is long enough"}) {
    Child& stranger = job.start(2, {"4"}, {secret});
    CHECK(stranger.wait() == 1);
    CHECK_MESSAGE(contains(stranger.err(), "secret"), stranger.err());
    CHECK(stranger.out().empty());
  }
  Child& third = job.start(2, {"4"});
  const std::string losses = losses_alone(1, 4);
  for (int rank = 0; Child * child : {&first, &second, &third})
    ThreeHosts::check_ends_with(*child, rank++, losses);
}

TEST_CASE("hosts that restart from a checkpoint end with the losses of an unbroken run") {
  if (is_skipped()) return;
  const support::TempFolder folder;
  const std::string checkpoint = folder.path() / "checkpoint";
  ThreeHosts job;
  job.start_all({"12", "8", "1000", checkpoint});
  job.await_step(7);
  job.rank(1).send(SIGKILL);
  job.check_others_blame(1);
  job.start_all({"12", "0", "0", checkpoint});
  job.check_all_end_with(losses_alone(6, 12));
}

TEST_CASE("mpirun starts a job") {
  if (is_skipped()) return;
  if (Child({"sh", "-c", "command -v mpirun.openmpi"}).wait() != 0) {
    MESSAGE("SKIPPED: Debian's openmpi-bin is not installed");
    return;
  }
  check_three_local_ranks({"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", "3"});
}

TEST_CASE("torchrun starts a job on one host") {
  if (is_skipped()) return;
  if (const auto launcher = torchrun()) check_three_local_ranks(*launcher + Words{"--nproc-per-node=3"});
}

TEST_CASE("torchrun starts a job on two hosts") {
  if (is_skipped()) return;
  const auto launcher = torchrun();
  if (!launcher) return;
  const support::Network network(2);
  std::deque<Child> agents;
  for (const int host : {0, 1}) {
    const Words place{"--nnodes=2", fmt::format("--node-rank={}", host),
                      "--master-addr=" + support::Network::address_of(0)};
    agents.emplace_back(
        *launcher + place + Words{WEIR_TRAINER, "4"},
        Child::Options{.variables = {right_secret}, .network = network.host(host).descriptor()});
  }
  const std::string losses = losses_alone(1, 4);
  for (int rank = 0; Child & agent : agents) {
    CHECK_MESSAGE(agent.wait() == 0, agent.err());
    CHECK(agent.out() == losses + fmt::format("done: rank {} of 2, 1 here\n", rank++));
  }
}
