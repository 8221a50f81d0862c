#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <atomic>
#include <filesystem>
#include <set>
#include <thread>

#include <weir/actors/cluster/transport/frames.hpp>

#include "cluster/linked.hpp"

using namespace linked;
using namespace std::chrono_literals;

namespace {

std::set<int> numbers_in(const char* folder) {
  std::set<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    numbers.insert(std::stoi(entry.path().filename().string()));
  return numbers;
}

// -1 for what is no socket.
int socket_option(int descriptor, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  return getsockopt(descriptor, SOL_SOCKET, name, &value, &size) == 0 ? value : -1;
}

// Holds up a process's receiver, as long as it lasts.
class Stall {
 public:
  explicit Stall(Process& process) {
    process.on_arrival([entered = entered_, released = release_.get_future().share()] {
      entered->push(true);
      released.wait();
    });
  }
  ~Stall() { release_.set_value(); }

  void await_arrival() { entered_->pop(); }

 private:
  std::shared_ptr<Queue<bool>> entered_ = std::make_shared<Queue<bool>>();
  std::promise<void> release_;
};

std::future<std::string> error_later(std::function<void()> function) {
  return std::async(std::launch::async, [function = std::move(function)] { return error_of(function); });
}

}  // namespace

TEST_CASE("gather gives every process all the words by rank in each round") {
  for (const int processes : {1, 2, 5})
    support::on_ranks(processes, [&](const weir::ClusterOptions& options) {
      Links links(options);
      CHECK(links.size() == processes);
      CHECK(links.clock_offset() == 0ns);
      for (int round = 0; round < 20; ++round) {
        std::vector<std::string> expected(processes);
        for (int rank = 0; rank < processes; ++rank)
          expected[rank] = pattern(static_cast<std::size_t>(rank) * round);
        CHECK(links.gather(expected[links.rank()]) == expected);
      }
    });
}

TEST_CASE("gathers of different meetings may cross") {
  const Job job = start_job(2);
  const auto gather = [&](int rank, const char* word, Links::Meeting meeting) {
    return std::async(std::launch::async, [=, &job] { return job[rank]->links.gather(word, meeting); });
  };
  auto background = gather(0, "a", Links::Meeting::background);
  auto calls = gather(1, "d", Links::Meeting::calls);
  CHECK(job[0]->links.gather("c") == std::vector<std::string>{"c", "d"});
  CHECK(gather(1, "b", Links::Meeting::background).get() == std::vector<std::string>{"a", "b"});
  CHECK(background.get() == std::vector<std::string>{"a", "b"});
  CHECK(calls.get() == std::vector<std::string>{"c", "d"});
}

TEST_CASE("words and regions of any size arrive whole and in order between all pairs") {
  const std::vector<std::size_t> sizes{0, 1, 8191, 8192, 8193, 0, 262143, 262144, 262145, 524288, 5000001, 3};
  support::on_ranks(3, [&](const weir::ClusterOptions& options) {
    Process process(options);
    const int rank = options.rank;
    for (const std::size_t size : sizes)
      for (const int other : {(rank + 1) % 3, (rank + 2) % 3}) {
        process.links.post(other, 0, pattern(size, rank));
        process.send(other, pattern(size, 10 + rank));
      }
    for (const int other : {(rank + 1) % 3, (rank + 2) % 3})
      for (const std::size_t size : sizes) {
        CHECK((process.words[other].pop() == pattern(size, other)));
        CHECK((process.regions[other].pop() == pattern(size, 10 + other)));
      }
    process.links.gather("");
    CHECK(process.failures.size() == 0);
  });
}

TEST_CASE("regions that several threads send at once do not mix") {
  const Job job = start_job(2);
  std::vector<std::jthread> senders(4);
  for (int seed = 0; seed < 4; ++seed)
    senders[seed] = std::jthread([&, seed] {
      for (int i = 0; i < 10; ++i) job[0]->send(1, pattern(600'000, seed));
    });
  for (int i = 0; i < 40; ++i) {
    const std::string region = job[1]->regions[0].pop();
    CHECK((region == pattern(600'000, region.at(0))));
  }
}

TEST_CASE("each channel has its own receiver and a gather comes after the words before it") {
  struct Counter : Links::Receiver {
    void on_word(int /*from*/, std::string word) override { sum += std::stoi(word); }
    int sum = 0;
  };
  support::on_ranks(2, [](const weir::ClusterOptions& options) {
    Counter ones;
    Counter tens;
    Links links(options);
    CHECK(links.add(&ones) == 0);
    CHECK(links.add(nullptr) == 1);
    CHECK(links.add(&tens) == 2);
    links.open({});
    for (int i = 0; i < 1000; ++i) {
      links.post(1 - links.rank(), 0, "1");
      links.post(1 - links.rank(), 2, "10");
    }
    links.gather("");
    CHECK(ones.sum == 1000);
    CHECK(tens.sum == 10000);
  });
}

TEST_CASE("processes with different channels refuse to open") {
  support::on_ranks(2, [](const weir::ClusterOptions& options) {
    Links links(options);
    if (links.rank() == 1) links.add(nullptr);
    CHECK(error_of([&] { links.open({}); }) ==
          "the processes' plans differ: rank 1 has 1 channels, but rank 0 has 0");
  });
}

TEST_CASE("a failure reaches the others with its text and ends every wait") {
  const Job job = start_job(3);
  Stall stall(*job[2]);
  auto send = error_later([&] { job[0]->send(2, pattern(flood_bytes)); });
  auto gather = error_later([&] { job[0]->links.gather(""); });
  auto own_gather = error_later([&] { job[1]->links.gather(""); });
  stall.await_arrival();
  job[1]->links.post(0, 0, pattern(flood_bytes));
  job[1]->links.fail("the disk is full");

  const std::string cause = "rank 1: the disk is full";
  CHECK(send.get() == cause);
  CHECK(gather.get() == cause);
  CHECK(own_gather.get() == cause);
  CHECK(job[0]->failures.pop() == cause);
  CHECK(job[2]->failures.pop() == cause);
  job[0]->links.fail("a consequence");
  CHECK(error_of([&] { job[0]->send(1, "late"); }) == cause);
  job[0]->links.close();
  job[1]->links.close();
  CHECK(job[0]->failures.size() == 0);
  CHECK(job[1]->failures.size() == 0);
}

TEST_CASE("what a receiver throws fails the job everywhere") {
  const Job job = start_job(3);
  job[1]->on_arrival([] { throw std::runtime_error("no room"); });
  SUBCASE("for a word") { job[0]->links.post(1, 0, "word"); }
  SUBCASE("for a region") { job[0]->send(1, "region"); }
  for (const auto& process : job) CHECK(process->failures.pop() == "rank 1: no room");
}

TEST_CASE("a word for a channel or a rank that is not there fails the job") {
  const Job job = start_job(2);
  SUBCASE("channel") {
    job[0]->links.post(1, 7, "word");
    CHECK(job[0]->failures.pop() == "rank 1: something has arrived on channel 7, where nothing was expected");
  }
  SUBCASE("rank") {
    job[0]->links.post(2, 0, "word");
    CHECK(job[1]->failures.pop() == "rank 0: there is no link to rank 2");
  }
}

TEST_CASE("closing delivers the posted words and is no failure") {
  Job job = start_job(2);
  job[1]->links.post(0, 0, pattern(flood_bytes));
  job[1]->links.post(0, 0, "last");
  job[1].reset();
  CHECK((job[0]->words[1].pop() == pattern(flood_bytes)));
  CHECK(job[0]->words[1].pop() == "last");

  const std::string gone = "rank 1 has ended its session while it was still needed";
  CHECK(error_of([&] { job[0]->links.gather(""); }) == gone);
  CHECK(error_of([&] { job[0]->send(1, "region"); }) == gone);
  job[0]->links.close();
  CHECK(job[0]->failures.size() == 0);
}

TEST_CASE("closing ends the process's own waits") {
  const Job job = start_job(2);
  Stall stall(*job[1]);
  auto send = error_later([&] { job[0]->send(1, pattern(flood_bytes)); });
  auto gather = error_later([&] { job[0]->links.gather(""); });
  stall.await_arrival();
  job[0]->links.close();
  CHECK(send.get() == "rank 0 has ended its session while it was still needed");
  CHECK(gather.get() == "rank 0 has ended its session while it was still needed");
}

TEST_CASE("a slow receiver is not taken for a lost process") {
  weir::ClusterOptions options = support::loopback_cluster(2);
  options.timeout = 2s;
  const Job job = start_job(options);
  std::future<std::string> send;
  {
    const Stall stall(*job[1]);
    job[0]->links.post(1, 0, "word");
    send = error_later([&] { job[0]->send(1, pattern(flood_bytes)); });
    std::this_thread::sleep_for(5s);
  }
  CHECK(send.get() == "no error");
  CHECK(job[1]->words[0].pop() == "word");
  CHECK(job[1]->regions[0].pop().size() == flood_bytes);
  CHECK(job[0]->failures.size() + job[1]->failures.size() == 0);
}

TEST_CASE("a running job has no socket that listens or that a child program would inherit") {
  const std::set<int> before = numbers_in("/proc/self/fd");
  const Job job = start_job(3);
  int sockets = 0;
  for (const int descriptor : numbers_in("/proc/self/fd")) {
    if (before.contains(descriptor) || socket_option(descriptor, SO_TYPE) < 0) continue;
    ++sockets;
    CHECK(socket_option(descriptor, SO_ACCEPTCONN) == 0);
    CHECK(fcntl(descriptor, F_GETFD) == FD_CLOEXEC);
  }
  CHECK(sockets >= 12);
}

TEST_CASE("sessions follow each other on one port and leave no descriptor or thread") {
  support::on_ranks(2, [](const weir::ClusterOptions& options) { const Links warm_up(options); });
  const std::size_t descriptors = numbers_in("/proc/self/fd").size();
  const std::size_t threads = numbers_in("/proc/self/task").size();
  support::on_ranks(3, [](const weir::ClusterOptions& options) {
    for (int session = 0; session < 30; ++session) {
      Links links(options);
      const std::string word = std::to_string(session);
      CHECK(links.gather(word) == std::vector(3, word));
      if (session % 3 == 0) error_of([&] { links.open({}); });
      if (session % 6 == 0 && links.rank() == 1) links.fail("on purpose");
    }
  });
  CHECK(numbers_in("/proc/self/fd").size() == descriptors);
  // A thread that has been joined may still be listed for a moment.
  for (int i = 0; i < 1000 && numbers_in("/proc/self/task").size() > threads; ++i)
    std::this_thread::sleep_for(10ms);
  CHECK(numbers_in("/proc/self/task").size() <= threads);
}

TEST_CASE("frames are read however the bytes are cut and a failure may interrupt a word") {
  using namespace weir::detail::transport;
  const auto text = [](std::string bytes) { return std::make_shared<const std::string>(std::move(bytes)); };
  FrameWriter writer;
  std::vector<char> wire;
  writer.push({FrameKind::word, 3, text(pattern(300'000))});
  writer.push({FrameKind::heartbeat});
  writer.push({FrameKind::word, 4, text(pattern(300'000))});
  for (int frame = 0; frame < 4; ++frame) writer.write_next(wire);
  writer.clear();
  writer.push({FrameKind::failure, 0, text("why")});
  writer.write_next(wire);

  for (const std::size_t cut : {7UL, 16UL, 65536UL, wire.size()}) {
    FrameReader reader;
    std::vector<FrameReader::Message> messages;
    for (std::size_t offset = 0; offset < wire.size(); offset += cut)
      for (auto bytes = std::string_view(wire.data(), wire.size()).substr(offset, cut); !bytes.empty();)
        if (auto message = reader.read(bytes)) messages.push_back(*message);
    REQUIRE(messages.size() == 3);
    CHECK(messages[0].channel == 3);
    CHECK((messages[0].text == pattern(300'000)));
    CHECK(messages[1].kind == FrameKind::heartbeat);
    CHECK(messages[2].text == "why");
  }

  const std::string damage(16, '\xff');
  std::string_view bytes = damage;
  CHECK_THROWS_AS(FrameReader().read(bytes), weir::RunError);
}
