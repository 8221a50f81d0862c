#include <doctest/doctest.h>
#include <fmt/format.h>

#include <system_error>
#include <thread>

#include <weir/actors/cluster/transport/clock.hpp>
#include <weir/actors/cluster/transport/door.hpp>
#include <weir/actors/cluster/transport/join.hpp>

#include "cluster/linked.hpp"

using namespace linked;
using namespace std::chrono_literals;
namespace transport = weir::detail::transport;
using transport::Socket;

namespace {

// Equal to any text that has the part. doctest's own does not take a std::string.
struct Contains {
  explicit Contains(std::string text) : part(std::move(text)) {}

  friend bool operator==(const std::string& text, const Contains& wanted) {
    return text.find(wanted.part) != std::string::npos;
  }

  std::string part;
};

transport::Deadline generous_deadline() { return transport::Clock::now() + 50s; }

transport::Endpoint door_of(const weir::ClusterOptions& options) {
  return transport::Endpoint::look_up(options.address, options.port).front();
}

Socket call_rank_0(const weir::ClusterOptions& options) {
  for (const transport::Deadline deadline = generous_deadline();; std::this_thread::sleep_for(2ms)) {
    try {
      return Socket::connect(door_of(options), deadline);
    } catch (const std::system_error&) {
      if (transport::Clock::now() > deadline) throw;
    }
  }
}

Socket accept_one(const Socket& listener) {
  transport::readable({&listener, 1}, generous_deadline());
  return listener.accept();
}

void check_linked(Process& from, Process& to) {
  from.send(to.links.rank(), "region");
  from.links.post(to.links.rank(), 0, "word");
  CHECK(to.regions[from.links.rank()].pop() == "region");
  CHECK(to.words[from.links.rank()].pop() == "word");
}

bool has_ipv6() {
  try {
    return bool(Socket::listen(transport::Endpoint::look_up("::1", 0).front()));
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

TEST_CASE("processes may start in any order") {
  const weir::ClusterOptions options = support::loopback_cluster(3);
  Starting last = start(options, 2);
  std::this_thread::sleep_for(150ms);
  Starting first = start(options, 0);
  std::this_thread::sleep_for(150ms);
  const auto middle = start(options, 1).get();
  check_linked(*last.get(), *middle);
  check_linked(*middle, *first.get());
}

TEST_CASE("a job joins by any kind of address") {
  weir::ClusterOptions options = support::loopback_cluster(3);
  SUBCASE("a name and no secret") {
    options.address = "localhost";
    options.secret.clear();
  }
  SUBCASE("addresses of their own") { options.own_address = "127.0.0.2"; }
  SUBCASE("IPv6") {
    if (!has_ipv6()) {
      MESSAGE("skipped: this host has no IPv6 loopback");
      return;
    }
    options.address = "::1";
  }
  const Job job = start_job(options);
  check_linked(*job[2], *job[1]);
  check_linked(*job[0], *job[2]);
}

TEST_CASE("strangers neither join nor stop a job") {
  const weir::ClusterOptions options = support::loopback_cluster(2);
  Starting host = start(options, 0);
  std::vector<Socket> strangers;
  for (const std::string& bytes : {std::string("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), pattern(4000),
                                   std::string(8, '\xff'), std::string(4000, '\0')})
    strangers.emplace_back(call_rank_0(options)).write(bytes, generous_deadline());
  call_rank_0(options);
  for (int idle = 0; idle < 200; ++idle) strangers.push_back(call_rank_0(options));

  weir::ClusterOptions impostor = options;
  for (const char* secret : {"a guess", ""}) {
    impostor.secret = secret;
    CHECK(error_of(start(impostor, 1)) == Contains("rank 1 and rank 0 have different secrets"));
  }
  const auto guest = start(options, 1).get();
  check_linked(*guest, *host.get());
  CHECK_THROWS_AS(Socket::connect(door_of(options), generous_deadline()), std::system_error);
}

TEST_CASE("a handshake shows no secret and cannot be replayed") {
  const weir::ClusterOptions options = support::loopback_cluster(2);
  const weir::ClusterOptions tapped = [&] {
    weir::ClusterOptions copy = options;
    copy.port = support::free_port();
    return copy;
  }();
  const Socket tap = Socket::listen(door_of(tapped));
  Starting host = start(options, 0);
  Starting guest = start(tapped, 1);

  const Socket to_guest = accept_one(tap);
  const std::string greeting = call_rank_0(options).read(40, generous_deadline());
  to_guest.write(greeting, generous_deadline());
  const std::string answer = to_guest.read(32 + transport::claim_bytes + 32, generous_deadline());
  CHECK(answer.find(options.secret) == std::string::npos);

  const Socket replay = call_rank_0(options);
  CHECK(replay.read(40, generous_deadline()) != greeting);
  replay.write(answer, generous_deadline());
  CHECK(replay.read(32, generous_deadline()) == std::string(32, '\0'));

  // Nor does a guest take its own proof for the door's.
  to_guest.write(answer.substr(answer.size() - 32), generous_deadline());
  CHECK(error_of(std::move(guest)) == Contains("different secrets"));
  const auto rightful = start(options, 1).get();
  check_linked(*rightful, *host.get());
}

TEST_CASE("a time-out names the missing ranks in every process that has come") {
  weir::ClusterOptions options = support::loopback_cluster(4);
  weir::ClusterOptions hasty = options;
  hasty.start_timeout = 3s;
  bool host_is_hasty = true;
  SUBCASE("rank 0 gives up") {}
  SUBCASE("another gives up") { host_is_hasty = false; }

  Starting host = start(host_is_hasty ? hasty : options, 0);
  weir::ClusterOptions impostor = options;
  impostor.secret = "a guess";
  CHECK(error_of(start(impostor, 1)) == Contains("different secrets"));
  Starting guest = start(host_is_hasty ? options : hasty, 2);
  const std::string expected = fmt::format(
      "the job did not start within 3 s: ranks 1, 3 did not reach rank 0 at 127.0.0.1:{}, which only its own "
      "host can; callers turned away: 1, of which 1 for a wrong secret",
      options.port);
  CHECK(error_of(std::move(host)) == expected);
  CHECK(error_of(std::move(guest)) == expected);
}

TEST_CASE("a process that finds no rank 0 says what it found") {
  weir::ClusterOptions options = support::loopback_cluster(2);
  options.start_timeout = 200ms;
  CHECK(error_of(start(options, 1)) ==
        fmt::format("the job did not start within 0.2 s: rank 1 did not find rank 0 at 127.0.0.1, port {} "
                    "(Connection refused)",
                    options.port));
  const Socket other_program = Socket::listen(door_of(options));
  CHECK(error_of(start(options, 1)) == Contains("something has that port, but does not answer as weir does"));
  CHECK(error_of(start(options, 0)) == Contains("the port is in use"));
}

TEST_CASE("options that cannot work are refused before anything listens or calls") {
  weir::ClusterOptions options = support::loopback_cluster(2);
  CHECK(error_of(start(options, 2)) == "there is no rank 2 among 2 processes");

  options.address = "192.0.2.1";  // Reserved for documentation. Rank 0 only tries to bind it.
  CHECK(error_of(start(options, 0)) ==
        "rank 0 cannot listen at 192.0.2.1: that is not an address of this host");
  options.secret.clear();
  CHECK(error_of(start(options, 0)) == Contains("192.0.2.1 is beyond loopback, so the job needs a secret"));
  options.own_address = std::exchange(options.address, "127.0.0.1");
  CHECK(error_of(start(options, 1)) == Contains("192.0.2.1 is beyond loopback, so the job needs a secret"));

  options.port = 70000;
  CHECK(error_of(start(options, 0)) == "rank 0's port must be from 1 to 65535, not 70000");
}

TEST_CASE("processes that disagree about the job all say how") {
  const weir::ClusterOptions options = support::loopback_cluster(3);
  Starting host = start(options, 0);
  weir::ClusterOptions other = options;
  other.rank = 1;
  std::string expected;
  SUBCASE("the number of processes") {
    other.processes = 2;
    expected = "rank 1 was started as one of 2 processes, but rank 0 as one of 3";
    CHECK(error_of(start(other, 1)) == expected);
  }
  SUBCASE("a rank") {
    Starting twin = start(options, 1);
    expected = "two processes have rank 1; give each its own, and each job its own port";
    CHECK(error_of(start(options, 1)) == expected);
    CHECK(error_of(std::move(twin)) == expected);
  }
  SUBCASE("the version") {
    expected = error_of([&] { transport::join(other, "9.9.9/9"); });
    CHECK(expected == Contains("rank 1 has 9.9.9/9, but rank 0 has " + transport::wire_version()));
  }
  CHECK(error_of(std::move(host)) == expected);
}

TEST_CASE("a process that goes or cannot be reached while the job starts is named everywhere") {
  const weir::ClusterOptions options = support::loopback_cluster(3);
  Starting host = start(options, 0);
  Socket guest = call_rank_0(options);
  const int dead_port = support::free_port();
  const std::string claim = fmt::format("{} 1 3 j 127.0.0.1 {}\n", transport::wire_version(), dead_port);
  REQUIRE(transport::knock(guest, options.secret, claim, generous_deadline()) ==
          transport::Reception::admitted);
  SUBCASE("it goes") {
    guest = {};
    CHECK(error_of([&] { host.get(); }) == Contains("rank 1 was lost while the job was starting"));
  }
  SUBCASE("it cannot be reached") {
    const std::string error = error_of(start(options, 2));
    CHECK(error.starts_with(fmt::format("rank 2 cannot reach rank 1 at 127.0.0.1:{} (", dead_port)));
    CHECK(error_of(std::move(host)) == error);
  }
}

TEST_CASE("a clock's offset is taken from the quickest round trip") {
  int trip = 0;
  const std::chrono::nanoseconds offset = transport::estimate_clock_offset([&] {
    const std::chrono::nanoseconds theirs = transport::Clock::now().time_since_epoch() + 1h;
    if (trip++ % 15 == 0) std::this_thread::sleep_for(100ms);  // The first and the last.
    return theirs;
  });
  CHECK(std::chrono::abs(offset - 1h) < 10ms);
}
