#include <fmt/core.h>

#include <weir/actors/monitor.hpp>
#include <weir/actors/trace/ledger.hpp>
#include <weir/actors/trace/topology.hpp>
#include <weir/graph/plan/file_format.hpp>
#include <weir/register/environment.hpp>

namespace weir::detail {
namespace {

Repeated<trace::Start> starts_of(const std::vector<Meter::Reading>& readings) {
  Repeated<trace::Start> starts;
  for (const Meter::Reading& reading : readings) {
    trace::Start& start = *starts.Add();
    start.set_takes(reading.takes);
    start.set_gives(reading.gives);
    start.set_has_ended(reading.has_ended);
  }
  return starts;
}

}  // namespace

Monitor::Monitor(const std::vector<Job>& jobs, Setting setting)
    : setting_(std::move(setting)), recorder_(setting_.clock, [this] { return open_runs(); }) {
  for (const Job& job : jobs) attach(job);
}

Monitor::~Monitor() = default;

// In the order of `topology_of`.
void Monitor::attach(const Job& job) {
  const std::optional<trace::StepStages> stages = trace::step_stages(plans_.emplace_back(job.steps->plan()));
  const auto add = [&](Meter& meter, Meter::Work work = Meter::Work::own) -> Actor& {
    meter.attach(recorder_, actors_.size(), work, setting_.is_watched);
    return actors_.emplace_back(Actor{&meter, &meter, job});
  };
  StepMeters& program = job.steps->program();
  for (std::size_t task = 0; task < job.steps->size(); ++task) add(job.steps->meter(task)).task = task;
  for (std::size_t task = 0; task < job.flows->size(); ++task) {
    Meter& meter = job.flows->meter(task);
    const StageKind kind = job.flows->stage(task).kind;
    if (stages && kind == StageKind::begin_step) {
      meter.attach(recorder_, actors_.size(), Meter::Work::delegated, /*is_watched=*/false);
      add(program.submit).end = &meter;
      continue;
    }
    if (stages && kind == StageKind::end_step) program.join_flow(meter);
    const bool only_waits = kind == StageKind::begin_step || kind == StageKind::end_step;
    add(meter, only_waits ? Meter::Work::waiting : Meter::Work::own);
  }
  if (stages || job.steps->size() == 0) return;
  add(program.submit);
  add(program.await, Meter::Work::waiting);
}

const trace::Header& Monitor::topology() const {
  std::call_once(surveyed_, [this] {
    topology_ = std::make_unique<trace::Header>(trace::topology_of(plans_, setting_.cores, setting_.sites));
  });
  return *topology_;
}

std::vector<Meter::Reading> Monitor::readings() const {
  std::vector<Meter::Reading> readings;
  readings.reserve(actors_.size());
  for (const Actor& actor : actors_)
    readings.emplace_back(actor.meter->read()).has_ended = actor.end->read().has_ended;
  return readings;
}

// The counts alone say what each actor lacks, by the rule that explains a trace.
Snapshot Monitor::snapshot() const {
  const trace::Header& header = topology();
  const std::vector<Meter::Reading> now = readings();
  trace::Ledger ledger(header, starts_of(now), 0);
  Snapshot snapshot;
  for (std::uint32_t number = 0; const trace::Board::Actor& actor : ledger.board().actors) {
    Snapshot::Actor& entry =
        snapshot.actors.emplace_back(Snapshot::Actor{.name = actor.node->name(),
                                                     .replica = static_cast<int>(actor.replica),
                                                     .where = actor.node->where(),
                                                     .firings = now[number].firings,
                                                     .busy_seconds = trace::seconds(now[number].busy)});
    trace::Wait wait = ledger.close(number, 1).front();
    if (const std::optional<std::size_t> task = actors_[number].task;
        task && wait.cause == WaitCause::stream) {
      const std::size_t turn = actors_[number].job.steps->turn_on_stream_of(*task);
      if (turn != *task)
        wait = {WaitCause::order, static_cast<std::uint32_t>(actor.node_number - *task + turn)};
    }
    if (now[number++].is_firing()) continue;
    entry.waits_for = wait.cause;
    entry.waits_on = trace::subject_name(header, wait.cause, wait.subject);
  }
  for (std::uint32_t number = 0; const trace::Register& reg : header.registers()) {
    if (reg.kind() != trace::Register::RESULTS)
      snapshot.registers.push_back({reg.name(), reg.depth(), ledger.occupancy(number)});
    ++number;
  }
  return snapshot;
}

trace::Header Monitor::describe() const {
  trace::Header header = topology();
  header.set_planned_bytes(setting_.planned_bytes);
  for (int job = 0; const Plan& plan : plans_)
    header.mutable_jobs(job++)->set_plan(binary_plan_file(plan.message()));
  *header.mutable_starts() = starts_of(readings());
  return header;
}

std::vector<trace::Run> Monitor::open_runs() const {
  std::vector<trace::Run> runs;
  for (std::uint32_t actor = 0; actor < actors_.size(); ++actor) {
    const Meter::Reading now = actors_[actor].meter->read();
    if (now.is_firing())
      runs.push_back({.actor = actor,
                      .begin = now.firing_since,
                      .takes_before = now.takes,
                      .gives_before = now.gives,
                      .is_partial = true});
  }
  return runs;
}

void Monitor::start_trace(const TraceOptions& options) {
  recorder_.start(options, [this] { return describe(); }, setting_.log, /*gives_way=*/false);
}

void Monitor::start_background_trace(const TraceOptions& options, const trace::Recorder::Log& warn) {
  recorder_.start(options, [this] { return describe(); }, warn, /*gives_way=*/true);
}

TraceOptions trace_from_environment() {
  // The environment is the process's, so this count must be too.
  static std::atomic<int> sessions = 0;
  std::filesystem::path path = environment("WEIR_TRACE");
  if (path.empty()) return {};
  std::error_code ignored;
  if (const int number = ++sessions; number > 1 && !std::filesystem::is_other(path, ignored))
    path.replace_extension(fmt::format(".{}{}", number, path.extension().string()));
  return {.path = path, .kernels = is_switched_on("WEIR_TRACE_KERNELS")};
}

}  // namespace weir::detail
