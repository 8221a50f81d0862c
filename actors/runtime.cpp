#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/send.hpp>

#include <algorithm>
#include <map>

#include <weir/actors/runtime.hpp>
#include <weir/actors/scheduler.hpp>
#include <weir/kernels/cores.hpp>

#ifdef WEIR_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

namespace weir::detail {
namespace {

using StartAtom = caf::atom_constant<caf::atom("start")>;
using StopAtom = caf::atom_constant<caf::atom("stop")>;
using EndedAtom = caf::atom_constant<caf::atom("ended")>;

// The part of an actor that fires its task. The rings carry *ready* and *free*, so all that is left to say is
// "look again", and scheduling this costs a tenth of a message.
class Activation final : public caf::resumable {
 public:
  Activation(const Runtime::Task& task, caf::execution_unit& home, FirstCause& cause)
      : task_(task), home_(home), cause_(cause) {}

  void start() { home_.exec_later(this); }

  void wake() {
    if (state_.load() != State::woken && state_.exchange(State::woken) == State::parked)
      home_.exec_later(this);
  }

  // Once it has ended it never parks, and so is never scheduled again.
  resume_result resume(caf::execution_unit* /*unit*/, std::size_t max_firings) override {
    FirstCause::of_this_thread = &cause_;
    try {
      if (const resume_result result = fire_while_possible(max_firings); result != done) return result;
    } catch (...) {
      cause_.offer(std::current_exception());
    }
    caf::anon_send(std::exchange(owner, nullptr), EndedAtom::value);
    return done;
  }

  // The runtime keeps it until the threads have ended.
  void intrusive_ptr_add_ref_impl() override {}
  void intrusive_ptr_release_impl() override {}

  caf::actor owner;

 private:
  enum class State : std::uint8_t { parked, running, woken };

  resume_result fire_while_possible(std::size_t max_firings) {
    for (state_ = State::running; !cause_.exists();) {
      const Network::Outcome outcome = task_.network->advance(task_.index);
      if (outcome == Network::Outcome::finished) break;
      if (outcome == Network::Outcome::fired) {
        if (--max_firings == 0) return resume_later;
        continue;
      }
      // A wake since the last look makes this fail, so none is lost.
      State expected = State::running;
      if (state_.compare_exchange_strong(expected, State::parked)) return awaiting_message;
      state_ = State::running;
    }
    return done;
  }

  Runtime::Task task_;
  caf::execution_unit& home_;
  FirstCause& cause_;
  alignas(64) std::atomic<State> state_ = State::woken;
};

// An actor that runs only on its home worker, whoever sends to it.
class BoundActor : public caf::event_based_actor {
 public:
  BoundActor(caf::actor_config& config, Worker& home) : event_based_actor(config), home_(home) {
    // CAF's own handlers print.
    set_exception_handler(
        [](caf::scheduled_actor*, std::exception_ptr&) { return caf::error(caf::sec::runtime_error); });
    set_default_handler(caf::drop);
  }

  using event_based_actor::enqueue;
  void enqueue(caf::mailbox_element_ptr element, caf::execution_unit* /*unit*/) override {
#ifdef WEIR_THREAD_SANITIZER
    __tsan_release(this);  // The mailbox is in CAF's library, where the sanitizer cannot see it.
#endif
    event_based_actor::enqueue(std::move(element), &home_);
  }

  caf::invoke_message_result consume(caf::mailbox_element& element) override {
#ifdef WEIR_THREAD_SANITIZER
    __tsan_acquire(this);
#endif
    return event_based_actor::consume(element);
  }

  void launch(caf::execution_unit* /*unit*/, bool lazy, bool hide) override {
    event_based_actor::launch(&home_, lazy, hide);
  }

 private:
  Worker& home_;
};

// The one class of actor that does a plan's work. What it does is all in its task. It ends only once its
// activation has, so when it is down none of the user's code is running.
class TaskActor final : public BoundActor {
 public:
  TaskActor(caf::actor_config& config, Worker* home, Activation* activation)
      : BoundActor(config, *home), activation_(*activation) {}

  caf::behavior make_behavior() override {
    return {[this](StartAtom) { activation_.start(); }, [this](StopAtom) { activation_.wake(); },
            [this](EndedAtom) { quit(); }};
  }

 private:
  Activation& activation_;
};

// Starts and monitors the task actors, and stops them all once there is a cause.
class Supervisor final : public BoundActor {
 public:
  Supervisor(caf::actor_config& config, Worker* home, const std::vector<caf::actor>& actors,
             const FirstCause* cause, Runtime::Listener* listener)
      : BoundActor(config, *home), cause_(*cause), listener_(*listener) {
    for (const caf::actor& actor : actors) alive_.try_emplace(actor.id(), actor, alive_.size());
  }

  caf::behavior make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) {
      const std::size_t number = alive_.extract(down.source.id()).mapped().second;
      stop_all_if_caused();
      listener_.on_ended(number);
      quit_if_alone();
    });
    for (const auto& entry : alive_) {
      monitor(entry.second.first);
      send(entry.second.first, StartAtom::value);
    }
    return {[this](StopAtom) {
      stop_all_if_caused();
      quit_if_alone();
    }};
  }

 private:
  void stop_all_if_caused() {
    if (!cause_.exists() || std::exchange(is_stopping_, true)) return;
    listener_.on_stopping();
    for (const auto& entry : alive_) send(entry.second.first, StopAtom::value);
  }

  void quit_if_alone() {
    if (is_stopping_ && alive_.empty()) quit();
  }

  const FirstCause& cause_;
  Runtime::Listener& listener_;
  std::map<caf::actor_id, std::pair<caf::actor, std::size_t>> alive_;
  bool is_stopping_ = false;
};

// Linux refuses a longer name, and the thread then keeps that of whoever started it.
std::string worker_name(const std::string& thread) {
  constexpr std::size_t longest = 15;
  const std::string whole = "weir " + thread;
  return (whole.size() <= longest ? whole : thread).substr(0, longest);
}

// Gives each task the number of its worker, or none if it runs in the pool.
Scheduler::Staff staff_for(const std::vector<Runtime::Task>& tasks,
                           std::vector<std::optional<std::size_t>>& workers) {
  Scheduler::Staff staff;
  std::map<std::string, std::size_t> devices;
  std::map<std::string, std::size_t> links;
  const auto cores = static_cast<std::size_t>(available_cores());
  for (const Runtime::Task& task : tasks) {
    const Home home = task.network->home(task.index);
    if (home.kind == Home::Kind::pool) {
      staff.pool_threads = std::min(staff.pool_threads + 1, cores);
      workers.emplace_back();
      continue;
    }
    const bool is_placed = home.kind != Home::Kind::thread;
    std::map<std::string, std::size_t>& named = home.kind == Home::Kind::link ? links : devices;
    workers.emplace_back(is_placed ? named.try_emplace(home.thread, staff.workers.size()).first->second
                                   : staff.workers.size());
    if (workers.back() == staff.workers.size())
      staff.workers.push_back({worker_name(is_placed ? home.thread : "stage")});
  }
  // With more devices than cores, one that spins only keeps another from its work.
  for (const auto& entry : devices) staff.workers[entry.second].spins = devices.size() <= cores;
  return staff;
}

}  // namespace

struct Runtime::State {
  FirstCause& cause;
  std::vector<std::unique_ptr<Activation>> activations;
  caf::actor_system_config config;
  std::optional<caf::actor_system> system;
  caf::actor supervisor;
};

Runtime::Runtime(const std::vector<Task>& tasks, FirstCause& cause, Listener& listener)
    : state_(new State{cause}) {
  std::vector<std::optional<std::size_t>> workers;
  state_->config.module_factories.emplace_back(
      [staff = staff_for(tasks, workers)](caf::actor_system& system) {
        return new Scheduler(system, staff);
      });
  caf::actor_system& system = state_->system.emplace(state_->config);
  auto& scheduler = static_cast<Scheduler&>(system.scheduler());

  std::vector<caf::actor> actors;
  for (const Task& task : tasks) {
    const std::optional<std::size_t> number = workers[actors.size()];
    Worker& worker = number ? scheduler.worker(*number) : scheduler.spare_worker();
    caf::execution_unit& home = number ? static_cast<caf::execution_unit&>(worker) : scheduler.pool();
    Activation& activation =
        *state_->activations.emplace_back(std::make_unique<Activation>(task, home, cause));
    activation.owner = actors.emplace_back(system.spawn<TaskActor>(&worker, &activation));
  }
  state_->supervisor = system.spawn<Supervisor>(&scheduler.spare_worker(), actors, &cause, &listener);
}

Runtime::~Runtime() {
  state_->system->await_all_actors_done();
  state_->supervisor = nullptr;
  state_->system.reset();
}

void Runtime::wake(std::size_t actor) { state_->activations[actor]->wake(); }

void Runtime::stop(const std::exception_ptr& cause) {
  state_->cause.offer(cause);
  caf::anon_send(state_->supervisor, StopAtom::value);
}

}  // namespace weir::detail
