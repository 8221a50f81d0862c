#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include <weir/actors/cluster/agreement.hpp>
#include <weir/actors/cluster/flow_border.hpp>
#include <weir/actors/engine.hpp>
#include <weir/actors/failure.hpp>
#include <weir/actors/job_names.hpp>
#include <weir/actors/logger.hpp>
#include <weir/actors/step_network.hpp>
#include <weir/actors/switchboard.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/graph/flows/flow_graph.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/kernels/cores.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

constexpr std::int64_t most_position_numbers = 4096;

bool is_position(const Tensors::value_type& feed) { return feed.first.starts_with(position_prefix); }

// Takes the readers' positions out of a step's feeds.
std::map<std::string, Position> take_positions(Tensors& feeds) {
  std::map<std::string, Position> positions;
  for (const auto& feed : feeds) {
    if (!is_position(feed)) continue;
    if (feed.second.shape().elements() > most_position_numbers)
      fail("the position \"{}\" has more than the limit of {} numbers", feed.first, most_position_numbers);
    positions[feed.first.substr(position_prefix.size())] = feed.second.to_vector<std::int64_t>();
  }
  std::erase_if(feeds, is_position);
  return positions;
}

}  // namespace

class Engine::Job {
 public:
  Job(Engine& engine, const Plan& plan)
      : task_lines(engine.runtime_),
        stage_lines(engine.runtime_),
        steps(plan, engine.resources_, task_lines, std::bind_front(&Engine::finish_step, &engine)),
        flows(
            plan, stage_lines, engine.cause_.exists(),
            [&engine, this](const Tensors& feeds) {
              return engine.submit(*this, feeds, /*is_from_flow=*/true).first;
            },
            engine.resources_.sites()) {
    if (engine.links_) border.emplace(flows, stage_lines, engine.cause_.exists(), *engine.links_);
  }

  Switchboard task_lines;
  Switchboard stage_lines;
  StepNetwork steps;
  FlowNetwork flows;
  std::optional<FlowBorder> border;
  std::vector<Doorway*> inlets;
  std::int64_t steps_submitted = 0;
  Bookmark bookmark;
  std::size_t stage_actors = 0;  // That have not ended.
};

std::unique_ptr<Links> Engine::join(const std::vector<Plan>& plans, const SessionOptions& options) {
  const ClusterOptions& cluster = options.cluster;
  if (cluster.processes <= 1) return nullptr;
  const auto log = logger(options);
  log(fmt::format("joining as rank {} of {}, at {} port {}", cluster.rank, cluster.processes, cluster.address,
                  cluster.port));
  auto links = std::make_unique<Links>(cluster);
  try {
    expect_same_plans(*links, plans, cluster);
  } catch (const std::exception& error) {
    links->fail(error.what());
    throw;
  }
  return links;
}

Engine::Engine(const std::vector<Plan>& plans, Resources& resources, const SessionOptions& options,
               std::unique_ptr<Links> links)
    : log_(logger(options)),
      plans_(plans),
      resources_(resources),
      links_(links ? std::move(links) : join(plans, options)) {
  try {
    if (links_) use_links(options.cluster);
    build(options);
    if (links_) links_->open([this](const std::string& cause) { stop(cause.c_str()); });
  } catch (...) {
    if (links_) links_->fail(message_of(std::current_exception()));
    shut_down();
    throw;
  }
}

void Engine::use_links(const ClusterOptions& options) {
  resources_.set_links(links_.get());
  agenda_.emplace(
      *links_, cause_, [this](const std::exception_ptr& cause) { runtime_->stop(cause); },
      options.compare_feeds);
}

void Engine::build(const SessionOptions& options) {
  std::vector<Runtime::Task> tasks;
  for (const Plan& plan : plans_) {
    enlist(*jobs_.emplace_back(std::make_unique<Job>(*this, plan)), tasks);
    // All of a session's communicators fail together, so any one stands for them.
    if (GpuCommunicator* far = jobs_.back()->steps.far_communicator()) gpu_sentry_.emplace(*far);
    for (const std::string& note : proto_of(plan).notes())
      log_(fmt::format("job \"{}\": {}", plan.name(), note));
  }
  log_(fmt::format("starting {} actors, with {}", tasks.size(),
                   describe_bytes(static_cast<std::int64_t>(resources_.memory_bytes()))));
  watch(options);
  runtime_.emplace(tasks, cause_, static_cast<Runtime::Listener&>(*this));
  if (gpu_sentry_) gpu_sentry_->start([this](const std::exception_ptr& cause) { runtime_->stop(cause); });
}

void Engine::watch(const SessionOptions& options) {
  std::vector<Monitor::Job> networks;
  networks.reserve(jobs_.size());
  for (const std::unique_ptr<Job>& job : jobs_) networks.push_back({&job->steps, &job->flows});
  monitor_.emplace(networks, Monitor::Setting{.cores = available_cores(),
                                              .planned_bytes = resources_.memory_bytes(),
                                              .log = log_,
                                              .is_watched = options.watchdog.timeout.count() > 0,
                                              .sites = resources_.sites(),
                                              .session = links_ ? links_->gather(random_name()).front() : "",
                                              .clock_offset = links_ ? links_->clock_offset().count() : 0});
  // Whoever asks for a watchdog, or sets WEIR_TRACE, has no other way to hear from them.
  const trace::Recorder::Log warn = warner(options);

  WatchdogOptions watchdog = options.watchdog;
  if (watchdog.timeout.count() < 0) fail("the watchdog's time-out must not be negative");
  if (!watchdog.report)
    watchdog.report = [warn](const Snapshot& now) { warn("a firing is stuck:\n" + to_string(now)); };
  watchdog.report = [this, report = watchdog.report](const Snapshot& now) {
    FirstCause::of_this_thread = &cause_;
    report(now);
  };
  if (watchdog.timeout.count() > 0) watchdog_.emplace(*monitor_, std::move(watchdog));

  if (!options.trace.path.empty()) {
    monitor_->start_trace(options.trace);
  } else if (const TraceOptions trace = trace_from_environment(); !trace.path.empty()) {
    monitor_->start_background_trace(trace, warn);
  }
}

void Engine::enlist(Job& job, std::vector<Runtime::Task>& tasks) {
  const auto add_actor = [&](Network& network, std::size_t task, Switchboard& lines, std::size_t& headcount) {
    if (network.home(task).kind == Home::Kind::elsewhere) {
      lines.skip();
      return;
    }
    lines.connect(tasks.size());
    tasks.push_back({&network, task});
    headcounts_.push_back(&++headcount);
  };
  for (std::size_t task = 0; task < job.steps.size(); ++task)
    add_actor(job.steps, task, job.task_lines, task_actors_);
  for (std::size_t task = 0; task < job.flows.size(); ++task) {
    if (job.flows.home(task).kind != Home::Kind::program) {
      add_actor(job.flows, task, job.stage_lines, job.stage_actors);
      continue;
    }
    const Stage& stage = job.flows.stage(task);
    Doorway& doorway = *(doorways_[&stage] = std::make_unique<Doorway>(job.flows, task, cause_));
    job.stage_lines.connect(doorway);
    if (stage.kind == StageKind::inlet) job.inlets.push_back(&doorway);
  }
  for (std::size_t end = 0; job.border && end < job.border->size(); ++end)
    add_actor(*job.border, end, job.stage_lines, job.stage_actors);
}

Engine::~Engine() { shut_down(); }

void Engine::shut_down() {
  if (runtime_) {
    stop("the session was destroyed");
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] {
      return is_settled_ && std::ranges::all_of(jobs_, [](const std::unique_ptr<Job>& job) {
               return job->stage_actors == 0;
             });
    });
  }
  // These may all use the runtime.
  watchdog_.reset();
  gpu_sentry_.reset();
  if (agenda_) agenda_->dismiss_deputy();
  if (links_) links_->close();
  resources_.set_links(nullptr);
}

Agenda::Turn Engine::take_turn(const Call& call) {
  if (!agenda_) return {nullptr, nullptr};
  try {
    return agenda_->take_turn(call);
  } catch (const RunError&) {
    wait_until_finished(0);  // No task may still be reading an earlier feed when the caller hears of it.
    throw;
  }
}

void Engine::serve(std::function<void(const Call&)> perform) {
  if (!agenda_) return;
  agenda_->serve([this, perform = std::move(perform)](const Call& call) {
    switch (call.kind) {
      case Call::Kind::submit: submit(job(call.subject), call.tensors); break;
      case Call::Kind::get: get(call.subject); break;
      case Call::Kind::set: set(call.subject, call.tensors.at("")); break;
      default: perform(call);
    }
  });
}

void Engine::lead(const std::function<void()>& calls) { agenda_->lead(calls); }

void Engine::leave() {
  if (agenda_) agenda_->leave();
}

void Engine::cancel() { stop("the session was cancelled"); }

void Engine::stop(const char* reason) { runtime_->stop(std::make_exception_ptr(RunError(reason))); }

void Engine::on_stopping() {
  FirstCause::of_this_thread = &cause_;
  log_("stopped: " + message_of(cause_.get()));
  if (links_) links_->fail(message_of(cause_.get()));
  if (agenda_) agenda_->on_stopping();
  for (const auto& entry : doorways_) entry.second->wake();
  if (gpu_sentry_) gpu_sentry_->abort(cause_.get());  // A task may be waiting for another process's GPU.
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  settle_if_still();
}

void Engine::on_ended(std::size_t actor) {
  const std::lock_guard lock(mutex_);
  if (--*headcounts_[actor] > 0) return;
  settle_if_still();
  changed_.notify_all();
}

// The futures are settled only when no task can still be reading a feed that the caller might free. Stages
// may be waiting for those futures, so they do not count.
void Engine::settle_if_still() {
  if (!is_stopping_ || task_actors_ > 0) return;
  // Again, to wait for what the tasks have enqueued since.
  if (gpu_sentry_ && !is_settled_) gpu_sentry_->abort(cause_.get());
  try {
    if (!is_settled_) resources_.devices().synchronize();
  } catch (const Error& error) {
    log_(fmt::format("while stopping: {}", error.what()));
  }
  for (auto& step : std::exchange(unfinished_, {})) step.second.set_exception(cause_.get());
  is_settled_ = true;
  changed_.notify_all();
}

void Engine::finish_step(std::int64_t number, Tensors results) {
  {
    const std::lock_guard lock(mutex_);
    if (auto step = unfinished_.extract(number)) step.mapped().set_value(std::move(results));
  }
  changed_.notify_all();
}

Engine::Job& Engine::job(std::string_view name) const { return *jobs_[find_job(plans_, name)]; }

Doorway& Engine::doorway(const StageHandle& handle) const {
  if (!handle.graph) fail("an empty inlet or outlet was used");
  const Stage& stage = *handle.graph->nodes()[handle.stage].stage;
  const auto found = doorways_.find(&stage);
  if (found == doorways_.end()) fail("\"{}\" is not part of any plan of this session", stage.name);
  return *found->second;
}

// Waits for the current job's steps up to and including `step`. Throws if the session stops.
std::unique_lock<std::mutex> Engine::wait_until_finished(std::int64_t step) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] {
    return is_settled_ || (!cause_.exists() && (unfinished_.empty() || unfinished_.begin()->first > step));
  });
  if (is_settled_) std::rethrow_exception(cause_.get());
  return lock;
}

// A GPU's failure shows to whoever waits for it next, which may be the program's own thread.
void Engine::stopping_on_failure(const std::function<void()>& use_devices) {
  try {
    use_devices();
  } catch (const RunError&) {
    runtime_->stop(std::current_exception());
    wait_until_finished(0);
  }
}

// The others wait for this process's part, so it cannot give up and go on as a lone process does.
void Engine::in_step_with_others(const std::function<void()>& act) {
  stopping_on_failure([&] {
    try {
      act();
    } catch (const RunError&) {
      throw;
    } catch (...) {
      if (!links_) throw;
      fail_nesting("a call that the other processes take part in failed");
    }
  });
}

void Engine::drain() {
  const Nanoseconds since = current_ ? current_->steps.program().await.stamp() : 0;
  wait_until_finished(std::numeric_limits<std::int64_t>::max());
  stopping_on_failure([this] { resources_.devices().synchronize(); });
  if (current_) current_->steps.program().awaited(current_->steps_submitted - 1, since);
}

void Engine::meet() {
  if (links_) stopping_on_failure([this] { links_->gather({}); });
}

Engine::Job& Engine::job_with_steps(std::string_view name) const {
  Job& found = job(name);
  if (found.steps.size() == 0 && found.flows.size() > 0)
    fail("the job \"{}\" has flows and no steps; use run_to_end", name);
  return found;
}

std::future<Tensors> Engine::submit(std::string_view name, const Tensors& feeds) {
  return submit(job_with_steps(name), feeds).first;
}

Tensors Engine::run(std::string_view name, const Tensors& feeds) {
  Job& running = job_with_steps(name);
  auto [future, step] = submit(running, feeds);
  const Nanoseconds since = running.steps.program().await.stamp();
  Tensors results = future.get();
  running.steps.program().awaited(step, since);
  // Nothing else would wait for the GPUs, or hear of their failure.
  if (results.empty() && resources_.devices().has_gpus()) {
    const std::lock_guard call(calls_);
    drain();
  }
  return results;
}

std::int64_t Engine::checked_rows(const Job& next, const Tensors& feeds) {
  try {
    return next.steps.check(feeds);
  } catch (const Error&) {
    if (agenda_ && !agenda_->is_made_alone()) agenda_->note_refused_feeds();
    throw;
  }
}

std::pair<std::future<Tensors>, std::int64_t> Engine::submit(Job& next, const Tensors& given,
                                                             bool is_from_flow) {
  const bool has_positions = std::ranges::any_of(given, is_position);
  Tensors inputs = has_positions ? given : Tensors();
  std::map<std::string, Position> positions = take_positions(inputs);
  const Tensors& feeds = has_positions ? inputs : given;
  const std::int64_t rows = checked_rows(next, feeds);
  const Nanoseconds called = next.steps.program().submit_called();
  const Agenda::Turn turn =
      take_turn(agenda_ ? Call{.subject = next.steps.plan().name(), .tensors = given} : Call{});
  const std::lock_guard call(calls_);
  // Between steps every register is at rest, so jobs that take turns need nothing else to share variables.
  if (current_ != &next) drain();
  current_ = &next;
  std::unique_lock lock = wait_until_finished(next.steps_submitted - next.steps.window());
  std::future<Tensors> future = unfinished_[next.steps_submitted].get_future();
  lock.unlock();
  next.steps.program().admitted(called, is_from_flow);
  in_step_with_others([&] { next.steps.begin_step(feeds, rows); });
  ++next.bookmark.steps;
  for (auto& [reader, position] : positions) next.bookmark.positions[reader] = std::move(position);
  return {std::move(future), next.steps_submitted++};
}

void Engine::start(std::string_view name) { job(name).flows.start(); }

void Engine::run_to_end(std::string_view name) {
  Job& running = job(name);
  running.flows.start();
  for (Doorway* inlet : running.inlets) inlet->wait_until_closed();
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return running.stage_actors == 0; });
  }
  const Agenda::Turn turn = take_turn({Call::Kind::run_to_end, std::string(name)});
  const std::lock_guard call(calls_);
  drain();
  meet();
}

Tensor Engine::get(std::string_view variable) {
  resources_.variable(variable);  // A wrong name is refused before the others hear of it.
  const Agenda::Turn turn = take_turn({Call::Kind::get, std::string(variable)});
  const std::lock_guard call(calls_);
  drain();
  Tensor value;
  in_step_with_others([&] { value = resources_.variable(variable).read(); });
  return value;
}

void Engine::set(std::string_view variable, const Tensor& value) {
  resources_.expect_fit(variable, value);
  const Agenda::Turn turn =
      take_turn({.kind = Call::Kind::set, .subject = std::string(variable), .tensors = {{"", value}}});
  const std::lock_guard call(calls_);
  drain();
  in_step_with_others([&] { resources_.variable(variable).write(value); });
  meet();
}

Bookmark Engine::bookmark(std::string_view name) {
  const Job& asked = job(name);
  const bool is_agreed = agenda_ && !agenda_->is_made_alone() && !cause_.exists();
  const Agenda::Turn turn =
      is_agreed ? take_turn({Call::Kind::bookmark, std::string(name)}) : Agenda::Turn(nullptr, nullptr);
  const std::lock_guard call(calls_);
  return asked.bookmark;
}

void Engine::between_steps(const std::function<void(const std::vector<JobAtRest>&)>& use) {
  const std::lock_guard call(calls_);
  drain();
  std::vector<JobAtRest> jobs;
  jobs.reserve(jobs_.size());
  for (const std::lock_guard lock(mutex_); const std::unique_ptr<Job>& job : jobs_)
    jobs.push_back(
        {job->steps, job->flows, job->bookmark, job->flows.has_started() && job->stage_actors > 0});
  stopping_on_failure([&] { use(jobs); });
}

}  // namespace weir::detail
