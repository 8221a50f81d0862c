#include <fmt/core.h>

#include <algorithm>

#include <weir/actors/monitor.hpp>
#include <weir/actors/trace/ledger.hpp>
#include <weir/actors/trace/pieces.hpp>
#include <weir/actors/trace/topology.hpp>
#include <weir/graph/plan/file_format.hpp>
#include <weir/register/environment.hpp>
#include <weir/register/process.hpp>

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

Monitor::Actor& Monitor::add(const Job& job, Meter& meter, Meter::Work work) {
  meter.attach(recorder_, actors_.size(), work, setting_.is_watched);
  return actors_.emplace_back(Actor{&meter, &meter, job});
}

// In the order of `topology_of`.
void Monitor::attach(const Job& job) {
  const bool has_step_stages = trace::step_stages(plans_.emplace_back(job.steps->plan())).has_value();
  const bool joins_flow = has_step_stages && setting_.sites.rank() == 0;
  StepMeters& program = job.steps->program();
  for (std::size_t task = 0; task < job.steps->size(); ++task) add(job, job.steps->meter(task)).task = task;
  for (std::size_t task = 0; task < job.steps->size(); ++task) {
    if (Meter* arrivals = job.steps->arrivals(task)) add(job, *arrivals, Meter::Work::waiting);
  }
  for (std::size_t task = 0; task < job.flows->size(); ++task) {
    Meter& meter = job.flows->meter(task);
    const StageKind kind = job.flows->stage(task).kind;
    if (joins_flow && kind == StageKind::begin_step) {
      meter.attach(recorder_, actors_.size(), Meter::Work::delegated, /*is_watched=*/false);
      add(job, program.submit).end = &meter;
      continue;
    }
    if (joins_flow && kind == StageKind::end_step) program.join_flow(meter);
    const bool only_waits = kind == StageKind::begin_step || kind == StageKind::end_step;
    add(job, meter, only_waits ? Meter::Work::waiting : Meter::Work::own);
  }
  if (job.steps->size() > 0) attach_program(job, has_step_stages);
}

void Monitor::attach_program(const Job& job, bool has_step_stages) {
  StepMeters& program = job.steps->program();
  const bool has_deputies = trace::has_steps_in_flows(job.steps->plan());
  for (int rank = has_step_stages ? 1 : 0; rank < setting_.sites.processes(); ++rank) {
    const bool is_here = rank == setting_.sites.rank();
    add(job, is_here ? program.submit : elsewhere_);
    if (rank == 0 || !has_deputies) add(job, is_here ? program.await : elsewhere_, Meter::Work::waiting);
  }
}

const trace::Header& Monitor::topology() const {
  std::call_once(surveyed_, [this] {
    topology_ = std::make_unique<trace::Header>(trace::topology_of(plans_, setting_.cores, setting_.sites));
    for (int rank = 0; trace::Process & process : *topology_->mutable_processes())
      process.set_is_absent(rank++ != setting_.sites.rank());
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

// The counts alone say what each actor lacks, by the rule that explains a trace. Those of other processes are
// not known, so a link is to blame where nothing here is.
trace::Wait Monitor::wait_of(std::uint32_t number, trace::Ledger& ledger,
                             const std::vector<bool>& is_host_busy) const {
  const trace::Board::Actor& actor = ledger.board().actors[number];
  const trace::Wait wait = ledger.close(number, 1).front();
  if (wait.cause != WaitCause::stream && wait.cause != WaitCause::link) return wait;
  if (const std::optional<std::size_t> task = actors_[number].task) {
    const std::size_t turn = actors_[number].job.steps->turn_on_stream_of(*task);
    if (turn != *task)
      return {WaitCause::order, static_cast<std::uint32_t>(actor.node_number - *task + turn)};
  }
  return is_host_busy[actor.node->host()] ? trace::Wait{WaitCause::stream, actor.node->host()} : wait;
}

Snapshot Monitor::snapshot(std::span<const std::size_t> stuck) const {
  const trace::Header& header = topology();
  const std::vector<Meter::Reading> now = readings();
  trace::Ledger ledger(header, starts_of(now), 0);
  const std::vector<trace::Board::Actor>& actors = ledger.board().actors;
  const auto is_here = [&](std::uint32_t process) { return !trace::process_at(header, process).is_absent(); };
  std::vector<bool> is_host_busy(header.hosts_size());
  for (std::size_t number = 0; number < actors.size(); ++number) {
    const auto host = static_cast<int>(actors[number].node->host());
    if (now[number].is_firing() && header.hosts(host).threads() == 1) is_host_busy[host] = true;
  }

  Snapshot snapshot;
  for (std::uint32_t number = 0; number < actors.size(); ++number) {
    if (!is_here(actors[number].process)) continue;
    Snapshot::Actor& entry =
        snapshot.actors.emplace_back(Snapshot::Actor{.name = actors[number].node->name(),
                                                     .replica = static_cast<int>(actors[number].replica),
                                                     .where = actors[number].node->where(),
                                                     .firings = now[number].firings,
                                                     .busy_seconds = trace::seconds(now[number].busy)});
    if (now[number].is_firing()) {
      entry.is_stuck = std::ranges::binary_search(stuck, number);
      continue;
    }
    const trace::Wait wait = wait_of(number, ledger, is_host_busy);
    entry.waits_for = wait.cause;
    entry.waits_on = trace::subject_name(header, wait.cause, wait.subject);
  }
  for (std::uint32_t number = 0; const trace::Register& reg : header.registers()) {
    if (reg.kind() != trace::Register::RESULTS && ledger.knows_occupancy(number))
      snapshot.registers.push_back({reg.name(), reg.depth(), ledger.occupancy(number)});
    ++number;
  }
  return snapshot;
}

trace::Header Monitor::describe() const {
  trace::Header header = topology();
  header.set_planned_bytes(setting_.planned_bytes);
  for (int job = 0; const Plan& plan : plans_)
    header.mutable_jobs(job++)->set_plan(binary_plan_file(proto_of(plan)));
  *header.mutable_starts() = starts_of(readings());
  if (header.processes().empty()) return header;
  trace::Piece& piece = *header.mutable_piece();
  piece.set_rank(setting_.sites.rank());
  piece.set_session(setting_.session);
  piece.set_origin(recorder_.origin() + setting_.clock_offset);
  piece.set_has_own_clock(setting_.clock_offset != 0);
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

void Monitor::start_trace(TraceOptions options) {
  options.path = trace::path_for_rank(options.path, setting_.sites.rank());
  recorder_.start(options, [this] { return describe(); }, setting_.log, /*gives_way=*/false);
}

void Monitor::start_background_trace(TraceOptions options, const trace::Recorder::Log& warn) {
  // All the processes of a job have the same environment, also for sessions that they keep to themselves.
  const int rank = setting_.sites.processes() > 1 ? setting_.sites.rank() : this_process().rank;
  options.path = trace::path_for_rank(options.path, rank);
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
