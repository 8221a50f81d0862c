#include <pthread.h>

#include <algorithm>
#include <system_error>

#include <weir/actors/capture.hpp>
#include <weir/actors/cluster/resolve.hpp>
#include <weir/actors/failure.hpp>
#include <weir/actors/keeper.hpp>
#include <weir/actors/restoration.hpp>
#include <weir/graph/plan/callables.hpp>
#include <weir/graph/plan/item_routes.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/kernels/cores.hpp>
#include <weir/kernels/cpu/backend.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

std::vector<Plan> checked(std::vector<Plan> plans) {
  if (plans.empty()) fail("a session needs at least one plan");
  for (const Plan& plan : plans) {
    if (std::ranges::count(plans, plan.name(), &Plan::name) == 1) continue;
    fail("two jobs are called \"{}\"; the jobs of a session need names of their own", plan.name());
  }
  return plans;
}

SessionOptions resolved(SessionOptions options) {
  options.cluster = resolve(std::move(options.cluster));
  return options;
}

Sites sites_for(const std::vector<Plan>& plans, const ClusterOptions& cluster) {
  const Sites sites(protos_of(plans), cluster.processes, cluster.rank, cluster.devices_per_process);
  for (const Plan& plan : plans) expect_items_to_cross(plan, sites);
  return sites;
}

// It joins first, so that the others learn why if this process lacks memory or GPUs.
Resources resources_for(const std::vector<Plan>& plans, const SessionOptions& options,
                        std::unique_ptr<Links>& links) {
  const Sites sites = sites_for(plans, options.cluster);
  links = Engine::join(plans, options);
  try {
    return {plans, make_cpu_backend(), sites, links.get()};
  } catch (const std::exception& error) {
    if (links) links->fail(error.what());
    throw;
  }
}

Call call_on_path(Call::Kind kind, const std::filesystem::path& path, CheckpointFormat format = {}) {
  return {kind, path.string(), static_cast<std::uint8_t>(format)};
}

void expect_copyable_stages(const std::vector<Plan>& plans) {
  for (const Plan& plan : plans) {
    for (const std::shared_ptr<const Stage>& stage : callables_of(plan).stages) {
      if (stage->code.is_copyable) continue;
      fail(
          "the session has stopped and cannot be revived, because what the stage \"{}\" holds cannot be "
          "copied; build the job again, and load into a new session",
          stage->name);
    }
  }
}

}  // namespace

Engine* Keeper::Lease::operator->() const {
  if (engine_ != nullptr) return engine_;
  const std::lock_guard lock(keeper_.mutex_);
  std::rethrow_exception(keeper_.last_cause_);
}

Keeper::Keeper(const std::vector<Plan>& plans, SessionOptions options)
    : plans_(checked(plans)),
      options_(resolved(std::move(options))),
      resources_(resources_for(plans_, options_, first_links_)),
      owned_engine_(std::make_unique<Engine>(plans_, resources_, options_, std::move(first_links_))) {
  publish_engine();
  options_.trace = {};  // A later engine must not overwrite the trace of a failure.
}

// During an exception the other processes are not on their way here, and learn of it as a failure.
Keeper::~Keeper() {
  if (!owned_engine_ || is_alone()) return;
  after_earlier_saves();
  if (std::uncaught_exceptions() <= exceptions_at_start_) owned_engine_->leave();
  // A stage or the deputy may still begin a save, whose writer must not outlive the engine's links.
  const std::unique_lock saving = after_earlier_saves();
  is_ending_ = true;
}

void Keeper::publish_engine() {
  own_threads_ = &owned_engine_->cause();
  engine_ = owned_engine_.get();
  owned_engine_->serve([this](const Call& call) {
    const SaveOptions options{static_cast<CheckpointFormat>(call.format)};
    if (call.kind == Call::Kind::save) save(call.subject, options);
    if (call.kind == Call::Kind::save_async) save_async(call.subject, options);
  });
}

std::unique_lock<std::mutex> Keeper::after_earlier_saves() {
  std::unique_lock lock(saves_);
  if (writer_.joinable()) writer_.join();
  return lock;
}

// It lasts as long as the current engine.
Crew Keeper::crew(Links::Meeting meeting) const {
  Links* const links = resources_.links();
  if (links == nullptr) return {};
  return {links->rank(), links->size(),
          [links, meeting](std::string word) { return links->gather(std::move(word), meeting); }};
}

void Keeper::save(const std::filesystem::path& path, const SaveOptions& options) {
  const Lease lease = engine();
  const Agenda::Turn turn = lease->take_turn(call_on_path(Call::Kind::save, path, options.format));
  const std::unique_lock saving = after_earlier_saves();
  lease->between_steps([&](const std::vector<Engine::JobAtRest>& jobs) {
    write_checkpoint(path, options.format, capture(resources_, jobs, options.format, crew()),
                     available_cores(), crew());
  });
}

std::future<void> Keeper::save_async(const std::filesystem::path& path, const SaveOptions& options) {
  const Lease lease = engine();
  const Agenda::Turn turn = lease->take_turn(call_on_path(Call::Kind::save_async, path, options.format));
  const std::unique_lock saving = after_earlier_saves();
  if (is_ending_) throw RunError("the session was destroyed");
  std::future<void> future;
  lease->between_steps([&](const std::vector<Engine::JobAtRest>& jobs) {
    OutgoingCheckpoint state = capture(resources_, jobs, options.format, crew());
    crew().each([&] {
      state = copy_to_host(std::move(state), resources_);
      return "";
    });
    future = start_writer(path, options.format, std::move(state));
  });
  return future;
}

std::future<void> Keeper::start_writer(const std::filesystem::path& path, CheckpointFormat format,
                                       OutgoingCheckpoint copy) {
  std::promise<void> written;
  std::future<void> future = written.get_future();
  auto write = [path, format, copy = std::move(copy), writers = crew(Links::Meeting::background),
                written = std::move(written)]() mutable {
    pthread_setname_np(pthread_self(), "weir save");
    try {
      write_checkpoint(path, format, std::exchange(copy, {}), /*threads=*/1,
                       writers);  // The cores are training.
      written.set_value();
    } catch (...) {
      written.set_exception(std::current_exception());
    }
  };
  try {
    writer_ = std::jthread(std::move(write));
  } catch (const std::system_error&) {
    fail_nesting("cannot start a thread to save");  // Stopping frees the other processes' writers.
  }
  return future;
}

LoadReport Keeper::load(const std::filesystem::path& path, const LoadOptions& options) {
  Restoration restoration(path, resources_, options);
  // One of several processes must first wait its turn, since rank 0 may still have saves to announce.
  if (is_alone()) {
    after_earlier_saves();
    restoration.prepare();
  }
  // Reviving waits for the session's own threads to end, so they can neither do it nor wait for it.
  const bool may_revive = FirstCause::of_this_thread != own_threads_;
  std::unique_lock turn(loads_, std::defer_lock);
  if (may_revive) turn.lock();
  bool has_begun = false;
  try {
    const Lease lease = engine();
    const Agenda::Turn agreed = lease->take_turn(call_on_path(Call::Kind::load, path));
    if (!is_alone()) after_earlier_saves();
    lease->between_steps([&](const std::vector<Engine::JobAtRest>& jobs) {
      restoration.agree(jobs, crew());
      has_begun = true;
      restoration.apply(jobs, crew());
    });
  } catch (const RunError&) {
    if (has_begun || !may_revive) throw;
    revive(restoration, std::current_exception());
  }
  return restoration.report();
}

// Several processes can tell each other what they have found only once they have joined again.
void Keeper::revive(Restoration& restoration, std::exception_ptr cause) {
  if (is_alone()) restoration.prepare_to_revive();
  expect_copyable_stages(plans_);
  retire_engine(std::move(cause));  // First, so that its memory is there for the next.
  auto next = std::make_unique<Engine>(plans_, resources_, options_);
  next->between_steps([&](const std::vector<Engine::JobAtRest>& jobs) {
    crew().each([&] {
      restoration.prepare_to_revive();
      return "";
    });
    restoration.agree(jobs, crew());
    restoration.apply(jobs, crew());
  });
  owned_engine_ = std::move(next);
  publish_engine();
}

void Keeper::retire_engine(std::exception_ptr cause) {
  {
    const std::lock_guard lock(mutex_);
    last_cause_ = std::move(cause);
  }
  engine_ = nullptr;
  for (std::uint32_t count = leases_; count > 0; count = leases_) leases_.wait(count);
  after_earlier_saves();  // The writer uses the engine's links.
  owned_engine_.reset();
  resources_.devices().drop_streams();
}

}  // namespace weir::detail
