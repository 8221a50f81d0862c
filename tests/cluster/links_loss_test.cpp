#include <doctest/doctest.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include <weir/actors/cluster/transport/join.hpp>
#include <weir/actors/cluster/transport/words.hpp>

#include "cluster/linked.hpp"
#include "support/process.hpp"

using namespace linked;
using namespace std::chrono_literals;

namespace {

// links_peer.cpp as a child process.
class RealPeer {
 public:
  RealPeer(const weir::ClusterOptions& options, int rank, std::vector<std::string> command = {}) {
    command.insert(command.end(),
                   {WEIR_LINKS_PEER, std::to_string(options.processes), std::to_string(rank),
                    std::to_string(options.port), options.secret, std::to_string(options.timeout.count())});
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    terminal_ = Socket(ends[0]);
    const Socket theirs(ends[1]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int stream : {0, 1, 2}) posix_spawn_file_actions_adddup2(&actions, ends[1], stream);
    const int code = posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    REQUIRE(code == 0);
  }
  RealPeer(const RealPeer&) = delete;
  RealPeer& operator=(const RealPeer&) = delete;

  ~RealPeer() {
    signal(SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  void signal(int number) const { kill(id_, number); }

  void freeze() const {
    signal(SIGSTOP);
    waitpid(id_, nullptr, WUNTRACED);
  }

  void let_gather() const { terminal_.shut_down(SHUT_WR); }

  std::string line() const {
    std::string text;
    while (!text.ends_with('\n')) text += terminal_.read(1, std::chrono::steady_clock::now() + 50s);
    text.pop_back();
    return text;
  }

 private:
  using Socket = weir::detail::transport::Socket;

  pid_t id_ = 0;
  Socket terminal_;
};

// Keeps sending until that fails.
std::future<std::string> flood(Process& from, int to) {
  return std::async(std::launch::async, [&from, to] {
    return error_of([&, region = pattern(4 << 20)] {
      while (true) from.send(to, region);
    });
  });
}

}  // namespace

TEST_CASE("a killed process is named by all the others without waiting for the time-out") {
  weir::ClusterOptions options = support::loopback_cluster(3);
  options.timeout = 1h;
  const RealPeer peer(options, 2);
  const Job job = start_job(options, 1);
  REQUIRE(peer.line() == "0");
  std::future<std::string> send = flood(*job[0], 2);
  std::this_thread::sleep_for(50ms);
  peer.signal(SIGKILL);

  const std::string cause =
      "rank 2 was lost: its connection closed, so it has probably crashed or been killed";
  CHECK(job[0]->failures.pop() == cause);
  CHECK(job[1]->failures.pop() == cause);
  CHECK(send.get() == cause);
  CHECK(error_of([&] { job[1]->links.gather(""); }) == cause);
}

TEST_CASE("a frozen process is named by all the others and by itself once it thaws") {
  weir::ClusterOptions options = support::loopback_cluster(3);
  options.timeout = 2s;
  const RealPeer peer(options, 2);
  Job job = start_job(options, 1);
  REQUIRE(peer.line() == "0");
  peer.freeze();
  std::future<std::string> send = flood(*job[0], 2);

  const auto names_rank_2 = [](const std::string& cause) {
    return cause.starts_with("rank 2 was lost: rank ") &&
           cause.ends_with("heard nothing from it for 2 s, so it is frozen or cut off");
  };
  CHECK(names_rank_2(job[0]->failures.pop()));
  CHECK(names_rank_2(job[1]->failures.pop()));
  CHECK(names_rank_2(send.get()));
  job.clear();
  peer.signal(SIGCONT);
  peer.let_gather();
  CHECK(names_rank_2(peer.line()));
}

TEST_CASE("closing does not wait for a frozen process to time out") {
  weir::ClusterOptions options = support::loopback_cluster(2);
  options.timeout = 1h;
  const RealPeer peer(options, 1);
  Job job = start_job(options, 1);
  REQUIRE(peer.line() == "0");
  peer.freeze();
  job[0]->links.post(1, 0, pattern(flood_bytes));
  std::future<std::string> send = flood(*job[0], 1);
  job[0]->links.close();
  CHECK(send.get() == "rank 0 has ended its session while it was still needed");
  CHECK(job[0]->failures.size() == 0);
}

TEST_CASE("a job that is suspended as a whole for longer than the time-out goes on") {
  weir::ClusterOptions options = support::loopback_cluster(2);
  options.timeout = 2s;
  const std::array<RealPeer, 2> peers{RealPeer(options, 0), RealPeer(options, 1)};
  for (const RealPeer& peer : peers) REQUIRE(peer.line() == "0");
  for (const RealPeer& peer : peers) peer.freeze();
  std::this_thread::sleep_for(3s);
  for (const RealPeer& peer : peers) {
    peer.signal(SIGCONT);
    std::this_thread::sleep_for(100ms);
  }
  for (const RealPeer& peer : peers) peer.let_gather();
  for (const RealPeer& peer : peers) CHECK(peer.line() == "gathered");
}

TEST_CASE("a connection for regions that breaks alone fails the job") {
  namespace transport = weir::detail::transport;
  struct Listener : transport::Words::Listener {
    void on_word(int /*from*/, std::uint32_t /*channel*/, std::string /*word*/) override {}
    void on_goodbye(int /*from*/) override {}
    void on_failure(const std::string& cause) override { failures.push(cause); }
    Queue<std::string> failures;
  };
  const std::string cause = "rank 1 was lost: its connection for tensors to rank 0 broke";
  support::on_ranks(2, [&](weir::ClusterOptions options) {
    options.timeout = 2s;
    if (options.rank == 0) {
      Links links(options);
      CHECK(error_of([&] { links.send(1, 0, std::vector<std::byte>(flood_bytes)); }) == cause);
      return;
    }
    Listener listener;
    transport::Words words(1, transport::join(options).words, options.timeout, listener);
    words.start();
    CHECK(listener.failures.pop() == cause);
  });
}

TEST_CASE("a process with another clock learns its offset") {
  const std::vector<std::string> ahead{"/usr/bin/env", "unshare", "--time", "--monotonic=1000",
                                       "--kill-child"};
  std::vector<std::string> trial = ahead;
  trial.emplace_back("true");
  if (support::run_program(trial).status != 0) {
    MESSAGE("skipped: this user cannot make a time namespace");
    return;
  }
  const weir::ClusterOptions options = support::loopback_cluster(2);
  const RealPeer peer(options, 1, ahead);
  const Job job = start_job(options, 1);
  CHECK(peer.line() == "-1000");
}
