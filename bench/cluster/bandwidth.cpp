// Times large regions from one process to another on loopback: in a job, on its links alone, or by bare Gloo.
#include <fmt/core.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <semaphore>
#include <stdexcept>
#include <string>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/cluster/transport/socket.hpp>
#include <weir/weir.hpp>

#include "support/command_line.hpp"

namespace {

using namespace std::chrono_literals;
using weir::detail::transport::Socket;

// Rank 0 sends, and rank 1 receives.
struct Run {
  weir::ClusterOptions cluster;
  Socket to_other;
  std::size_t bytes = 0;
  std::int64_t regions = 0;
  std::int64_t slots = 0;
};

// As much memory as the job's register goes round, so that the cache favours nobody.
std::vector<std::vector<std::byte>> make_slots(const Run& run) {
  return std::vector(static_cast<std::size_t>(run.slots), std::vector(run.bytes, std::byte{1}));
}

// `move(n)` returns in rank 0 once n regions have arrived.
void measure(const Run& run, const std::function<void(std::int64_t)>& move) {
  move(8);
  const auto begin = std::chrono::steady_clock::now();
  move(run.regions);
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - begin;
  const double seconds = took.count() / static_cast<double>(run.regions);
  if (run.cluster.rank == 0)
    fmt::print(R"({{"ms_per_region": {:.4f}, "gb_per_second": {:.3f}}})"
               "\n",
               seconds * 1e3, static_cast<double>(run.bytes) / seconds / 1e9);
}

// Makes a region at no cost: it writes all of a slot only the first time, so that its pages are real.
weir::Operator stamp() {
  return {.name = "stamp",
          .infer = [](const weir::Call& call) { return call.inputs; },
          .kernel = weir::kernel_of([](const weir::Launch& launch) {
            const weir::Region& region = launch.outputs[0];
            if (region.as<float>()[0] != 1) std::fill_n(region.as<float>(), region.shape.elements(), 1.0F);
          })};
}

void measure_job(const Run& run) {
  const auto elements = static_cast<std::int64_t>(run.bytes / sizeof(float));
  weir::Job job("cross");
  const weir::Value model = job.variable("model", {elements}, weir::init::constant(0));
  const weir::Value region = weir::call(stamp(), {model}).front();
  job.on(weir::cpu(1));
  job.output("last", weir::slice(region, 0, elements - 1, elements));
  weir::Session session(weir::compile(job), {.cluster = run.cluster});
  measure(run, [&](std::int64_t count) {
    std::deque<std::future<weir::Tensors>> steps;
    while (std::ssize(steps) < count) steps.push_back(session.submit());
    for (std::future<weir::Tensors>& step : steps)
      if (step.get().at("last").data<float>()[0] != 1) throw std::runtime_error("a region was damaged");
  });
}

void measure_links(const Run& run) {
  struct Ring : weir::detail::Links::Receiver {
    std::byte* place_for(int /*from*/, std::size_t /*bytes*/) override { return next().data(); }
    void on_region(int /*from*/) override { arrived.release(); }
    std::vector<std::byte>& next() { return slots[used++ % slots.size()]; }

    std::vector<std::vector<std::byte>> slots;
    std::size_t used = 0;
    std::counting_semaphore<> arrived{0};
  } ring;
  ring.slots = make_slots(run);
  weir::detail::Links links(run.cluster);
  const weir::detail::Links::Channel channel = links.add(&ring);
  links.open({});
  measure(run, [&](std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (links.rank() == 0)
        links.send(1, channel, ring.next());
      else
        ring.arrived.acquire();
    }
    links.gather("");
  });
}

void measure_gloo(const Run& run) {
  const int other = 1 - run.cluster.rank;
  const auto exchange = [&](const std::string& word) {
    const auto deadline = std::chrono::steady_clock::now() + run.cluster.timeout;
    run.to_other.write(word, deadline);
    return run.to_other.read(word.size(), deadline);
  };
  const auto context = gloo::transport::tcp::CreateDevice("127.0.0.1")->createContext(run.cluster.rank, 2);
  context->setTimeout(run.cluster.timeout);
  gloo::transport::Pair& pair = *context->createPair(other);
  const std::vector<char> own = pair.address().bytes();
  const std::string theirs = exchange({own.begin(), own.end()});
  pair.connect({theirs.begin(), theirs.end()});

  std::vector<std::vector<std::byte>> slots = make_slots(run);
  std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers(slots.size());
  std::ranges::transform(slots, buffers.begin(), [&](std::vector<std::byte>& slot) {
    return context->createUnboundBuffer(slot.data(), slot.size());
  });
  const bool sends = run.cluster.rank == 0;
  measure(run, [&](std::int64_t count) {
    // Every slot is kept in flight.
    for (std::int64_t i = 0; i < count + run.slots; ++i) {
      gloo::transport::UnboundBuffer& buffer = *buffers[static_cast<std::size_t>(i % run.slots)];
      if (i >= run.slots) sends ? buffer.waitSend() : buffer.waitRecv();
      if (i < count) sends ? buffer.send(other, 0) : buffer.recv(other, 0);
    }
    exchange("done");
  });
}

// Returns in both processes, with the child's id in the parent.
pid_t split(Run& run) {
  const auto any_port = weir::detail::transport::Endpoint::look_up("127.0.0.1", 0).front();
  run.cluster = {.processes = 2,
                 .address = any_port.host(),
                 .port = Socket::listen(any_port).local().port(),
                 .start_timeout = 60s,
                 .timeout = 60s};
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) != 0)
    throw std::runtime_error("cannot make a pair of sockets");
  std::array sockets{Socket(ends[0]), Socket(ends[1])};
  const pid_t child = fork();
  if (child < 0) throw std::runtime_error("cannot start the second process");
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  run.cluster.rank = child == 0 ? 1 : 0;
  run.to_other = std::move(sockets.at(run.cluster.rank));
  return child;
}

}  // namespace

int main(int argc, char** argv) {
  std::string part = "job";
  std::int64_t kib = 16 << 10;
  Run run;
  run.regions = 200;
  run.slots = 2;
  example::CommandLine line("bench-links", "Times regions between two processes.");
  line.text("part", "PART", part, "what moves them (default: job)", {"job", "links", "gloo"});
  line.number("kib", kib, 1, 1 << 20, "the size of a region (default: 16384)");
  line.number("regions", run.regions, 1, 1'000'000, "how many to time (default: 200)");
  line.number("slots", run.slots, 1, 8, "buffers on each side, except in the job (default: 2, as there)");
  return line.run(argc, argv, [&] {
    run.bytes = static_cast<std::size_t>(kib) << 10;
    const pid_t child = split(run);
    if (part == "job") measure_job(run);
    if (part == "links") measure_links(run);
    if (part == "gloo") measure_gloo(run);
    int status = 0;
    if (child > 0 && (waitpid(child, &status, 0) < 0 || status != 0))
      throw std::runtime_error("the second process failed");
  });
}
