#include "trace/simulation.hpp"

#include <semaphore.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <thread>

#include <weir/actors/monitor.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/kernels/cpu/backend.hpp>

#include "support/temp_folder.hpp"

namespace support {
namespace {

using weir::detail::Home;
using weir::detail::Nanoseconds;
using weir::detail::Network;

Nanoseconds nanoseconds(double ticks) { return std::llround(ticks * tick * 1e9); }

// The standard semaphore yields before it sleeps, which on a busy machine costs a time slice for each pass.
class Baton {
 public:
  Baton() { sem_init(&semaphore_, 0, 0); }
  Baton(const Baton&) = delete;
  Baton& operator=(const Baton&) = delete;
  ~Baton() { sem_destroy(&semaphore_); }

  void release() { sem_post(&semaphore_); }
  void acquire() {
    while (sem_wait(&semaphore_) != 0) {
    }
  }

 private:
  sem_t semaphore_{};
};

// Real threads, of which one runs at a time: the one that is due first.
class Threads {
 public:
  struct Thread {
    std::optional<Nanoseconds> due;
    Baton baton;
  };

  static Nanoseconds now() { return time; }

  Thread& add(std::function<void()> work) {
    Thread& thread = threads_.emplace_back();
    thread.due = now();
    running_.emplace_back([this, &thread, work = std::move(work)] {
      owner = this;
      self = &thread;
      thread.baton.acquire();
      work();
      returned_.release();
    });
    return thread;
  }

  // Once none is due, each is let go to end.
  void run() {
    for (;;) {
      const auto next = std::ranges::min_element(
          threads_, {}, [](const Thread& thread) { return thread.due.value_or(INT64_MAX); });
      if (!next->due) break;
      time = *std::exchange(next->due, std::nullopt);
      resume(*next);
    }
    is_over_ = true;
    for (Thread& thread : threads_) resume(thread);
  }

  // Returns false when the simulation is over.
  static bool sleep(std::optional<Nanoseconds> until) {
    self->due = until;
    owner->returned_.release();
    self->baton.acquire();
    return !owner->is_over_;
  }

 private:
  void resume(Thread& thread) {
    thread.baton.release();
    returned_.acquire();
  }

  static inline std::atomic<Nanoseconds> time = 0;
  static inline thread_local Threads* owner = nullptr;
  static inline thread_local Thread* self = nullptr;

  std::deque<Thread> threads_;
  Baton returned_;
  bool is_over_ = false;
  std::vector<std::jthread> running_;
};

// Each host's threads take its woken tasks in order, and fire each for as long as they can.
class Driver final : public Network::Listener {
 public:
  void staff(Network& network, Threads& threads, const World& world) {
    wake_time_ = nanoseconds(world.wake_ticks);
    tasks_left_ = network.size();
    for (std::size_t task = 0; task < network.size(); ++task) {
      const Home home = network.home(task);
      const std::string name = home.kind == Home::Kind::thread ? std::to_string(task) : home.thread;
      Host& host = *tasks_.emplace_back(Task{&hosts_[{home.kind, name}]}).host;
      if (host.threads++ < (home.kind == Home::Kind::pool ? world.cores : 1)) {
        Threads::Thread*& thread = staff_.emplace_back();
        thread = &threads.add([&, this] { serve(network, host, thread); });
      }
    }
  }

  void wake(std::size_t number) override {
    Task& task = tasks_[number];
    if (std::exchange(task.is_taken, true)) return;
    task.host->woken.push_back(number);
    for (Threads::Thread* thread : std::exchange(task.host->idle, {}))
      thread->due = Threads::now() + wake_time_;
  }

  std::function<void()> on_ended = [] {};

 private:
  struct Host {
    int threads = 0;
    std::deque<std::size_t> woken;
    std::vector<Threads::Thread*> idle;
  };
  struct Task {
    Host* host = nullptr;
    bool is_taken = false;
  };

  // Returns whether the task has ended, or thrown.
  static bool fire_to_end(Network& network, std::size_t task) try {
    auto outcome = Network::Outcome::fired;
    while (outcome == Network::Outcome::fired) outcome = network.advance(task);
    return outcome == Network::Outcome::finished;
  } catch (const weir::RunError&) {
    return true;
  }

  void serve(Network& network, Host& host, Threads::Thread* self) {
    do {
      while (!host.woken.empty()) {
        const std::size_t task = host.woken.front();
        host.woken.pop_front();
        tasks_[task].is_taken = fire_to_end(network, task);
        if (tasks_[task].is_taken && --tasks_left_ == 0) on_ended();
      }
      host.idle.push_back(self);
    } while (Threads::sleep(std::nullopt));
  }

  std::map<std::pair<Home::Kind, std::string>, Host> hosts_;
  std::vector<Task> tasks_;
  std::deque<Threads::Thread*> staff_;
  Nanoseconds wake_time_ = 0;
  std::size_t tasks_left_ = 0;
};

struct FlowJob {
  FlowJob(const weir::Plan& plan, const std::atomic<bool>& stopping)
      : resources({plan}, weir::detail::make_cpu_backend()),
        steps(plan, resources, driver, nullptr),
        flows(plan, driver, stopping, nullptr) {}

  Driver driver;
  weir::detail::Resources resources;
  weir::detail::StepNetwork steps;
  weir::detail::FlowNetwork flows;
};

weir::Value timed(const weir::Value& x, double ticks, bool is_transfer) {
  const weir::Operator op{
      .name = is_transfer ? "send" : "work",
      .infer = [](const weir::Call& call) { return call.inputs; },
      .kernel = weir::kernel_of([](const weir::Launch& launch, const weir::Attributes& attributes) {
        std::fill_n(launch.outputs[0].data, launch.outputs[0].bytes(), std::byte{0});
        spend(weir::attribute<double>(attributes, "ticks"));
      }),
      .gradient =
          [=](const weir::Backward& back, std::size_t) {
            return is_transfer ? back.gradients[0] : timed(back.gradients[0], ticks, false);
          },
      .splits =
          [](const weir::Call&) {
            return std::vector<weir::Signature>{{{weir::Layout::split(0)}, {weir::Layout::split(0)}}};
          },
      .pure = true,
      .is_transfer = is_transfer};
  return weir::call(op, {x}, {{"ticks", ticks}}).front();
}

}  // namespace

void spend(double ticks) {
  if (ticks > 0) Threads::sleep(Threads::now() + nanoseconds(ticks));
}

weir::Trace simulate(const weir::Plan& plan, const World& world) {
  const TempFolder folder;
  const std::filesystem::path path = folder.path() / "simulated.trace";
  const std::atomic<bool> stopping = false;
  Driver tasks;
  Driver stages;
  Threads::Thread* program = nullptr;
  int finished = 0;
  weir::detail::Resources resources({plan}, weir::detail::make_cpu_backend());
  weir::detail::StepNetwork steps(plan, resources, tasks, [&](std::int64_t, const weir::Tensors&) {
    ++finished;
    program->due = Threads::now();
  });
  weir::detail::FlowNetwork flows(plan, stages, stopping, nullptr);
  std::vector<weir::detail::Monitor::Job> jobs{{&steps, &flows}};
  std::optional<FlowJob> next;
  if (world.next_job) {
    next.emplace(*world.next_job, stopping);
    jobs.push_back({&next->steps, &next->flows});
    stages.on_ended = [&] { next->flows.start(); };
  }
  weir::detail::Monitor monitor(
      jobs, {.cores = world.cores, .log = [](std::string_view) {}, .clock = Threads::now});
  if (world.trace_from == 0) monitor.start_trace({.path = path});

  Threads threads;
  tasks.staff(steps, threads, world);
  stages.staff(flows, threads, world);
  if (next) next->driver.staff(next->flows, threads, world);
  threads.add([&] {
    spend(world.trace_from);
    if (world.trace_from > 0) monitor.start_trace({.path = path});
    spend(world.trace_until - world.trace_from);
    if (world.on_stopping) world.on_stopping(path);
    if (world.trace_until > 0) monitor.stop_trace();
    Threads::sleep(std::nullopt);
  });
  program = &threads.add([&] {
    flows.start();
    int begun = 0;
    do {
      for (; steps.size() > 0 && begun < std::min<std::int64_t>(world.steps, finished + steps.window());
           ++begun) {
        const weir::Shape shape =
            weir::detail::decode(weir::detail::proto_of(plan).feeds().inputs(0).type()).largest();
        steps.program().admitted(1);
        steps.begin_step({{"x", weir::Tensor(shape, std::vector<float>(shape.elements()))}}, shape[0]);
      }
    } while (Threads::sleep(std::nullopt));
  });
  threads.run();
  monitor.stop_trace();
  return weir::Trace::load(path);
}

weir::Plan chain(int items, const std::vector<Link>& links, const weir::CompileOptions& options) {
  weir::Job job("chain");
  const auto count = [items, ticks = links[0].ticks, next = 0]() mutable -> std::optional<int> {
    if (next == items) return std::nullopt;
    spend(ticks(next));
    return next++;
  };
  weir::Flow<int> flow = job.source("s0", count, links[0].options);
  for (std::size_t index = 1; index < links.size(); ++index) {
    const auto work = [ticks = links[index].ticks](int item) {
      spend(ticks(item));
      return item;
    };
    const std::string name = "s" + std::to_string(index);
    if (index + 1 == links.size()) weir::sink(name, flow, work, links[index].options);
    if (index + 1 < links.size()) flow = weir::map(name, flow, work, links[index].options);
  }
  return weir::compile(job, options);
}

std::function<double(int)> steady(double ticks) {
  return [ticks](int) { return ticks; };
}

std::function<double(int)> bursty(double mean_ticks, int period) {
  return [=](int item) { return item % period == period - 1 ? mean_ticks * period : 0; };
}

weir::Plan pipeline(const std::vector<double>& ticks, int micro_batches, double transfer_ticks,
                    const weir::Costs& costs) {
  weir::Job job("model");
  weir::Value x = job.input("x", {24, 2});
  for (std::size_t stage = 0; stage < ticks.size(); ++stage) {
    job.on(weir::cpu(static_cast<int>(stage)));
    const weir::NamedRange model = job.range("model");
    const weir::NamedRange layer = job.range("layer" + std::to_string(stage));
    x = timed(x * job.variable("w" + std::to_string(stage), {}, weir::init::constant(1)), ticks[stage],
              false);
    if (transfer_ticks > 0 && stage + 1 < ticks.size()) x = timed(x, transfer_ticks, true);
  }
  job.minimize(weir::mean(x * x), weir::Sgd{.rate = 0.1});
  return weir::compile(job, {.micro_batches = micro_batches, .threads = 1, .costs = costs});
}

const weir::TraceSummary::Actor& actor(const weir::TraceSummary& summary, const std::string& name) {
  const auto found = std::ranges::find(summary.actors, name, &weir::TraceSummary::Actor::name);
  if (found == summary.actors.end()) throw std::runtime_error("no actor " + name);
  return *found;
}

double waited(const weir::TraceSummary::Actor& actor, weir::WaitCause cause, const std::string& on) {
  double seconds = 0;
  for (const weir::TraceSummary::Wait& wait : actor.waits)
    seconds += wait.cause == cause && (on.empty() || wait.on == on) ? wait.seconds : 0;
  return seconds;
}

double unexplained(const weir::TraceSummary& summary) {
  double most = 0;
  for (const weir::TraceSummary::Actor& actor : summary.actors) {
    double rest = summary.wall_seconds - actor.busy_seconds;
    for (const weir::TraceSummary::Wait& wait : actor.waits) rest -= wait.seconds;
    most = std::max(most, std::abs(rest));
  }
  return most == 0 ? 0 : most / summary.wall_seconds;
}

}  // namespace support
