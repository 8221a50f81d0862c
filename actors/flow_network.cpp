#include <fmt/core.h>

#include <limits>
#include <mutex>

#include <weir/actors/failure.hpp>
#include <weir/actors/flow_network.hpp>
#include <weir/actors/loops.hpp>
#include <weir/actors/pace.hpp>
#include <weir/graph/plan/callables.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

}  // namespace

struct FlowNetwork::Register : FlowRegister {
  using FlowRegister::FlowRegister;

  Loop* loop = nullptr;
};

struct FlowNetwork::Port {
  // The firings that `slots` tokens, or free slots, allow.
  std::size_t firings_in(std::size_t slots) const {
    if (stride == 1) return slots;
    return slots < tokens ? 0 : (slots - tokens) / stride + 1;
  }
  Lane lane_at(std::size_t slot) const {
    return {reg->slots.get(), reg->ring.depth(), slot, step, tokens, reg->reading_stages == 1};
  }

  Register* reg = nullptr;
  int number = 0;          // Of the register.
  std::size_t party = 0;   // Among the ring's readers or writers.
  std::size_t tokens = 1;  // Of one firing.
  std::size_t stride = 1;  // From one firing to the next, past those of the other replicas.
  std::size_t step = 1;    // The same, in slots.
};

// Stages that are on a loop together, or one that is on none. They keep each other busy, so they stop
// together, when the last reader outside them has finished.
struct FlowNetwork::Loop {
  std::atomic<std::size_t> outside_readers = 0;
  std::atomic<bool> is_unwanted = false;
  std::vector<std::size_t> tasks;
};

struct alignas(64) FlowNetwork::Task {
  // The program may change or destroy what it pulls, so an outlet's item goes to the other processes first.
  bool awaits_sending() const {
    return !inputs.empty() &&
           inputs[0].reg->ring.read_position(inputs[0].party) >= inputs[0].reg->first_unsent;
  }

  int stage = 0;
  std::unique_ptr<Body> body;
  std::vector<Port> inputs;
  Port output;  // A sink has one too, which nobody reads.
  std::vector<Lane> lanes;
  Pace pace{1};
  bool output_is_closed = false;
  bool is_blocking = false;
  std::unique_ptr<Meter> meter = std::make_unique<Meter>();
  // Shown in its place for an outlet outside rank 0, since a trace has each task in one process.
  std::unique_ptr<Meter> idle_meter;
};

// What a task can do now.
struct FlowNetwork::Chance {
  std::optional<Wait> wait;
  bool is_over = false;
  std::size_t takes = unlimited;
  std::size_t gives = unlimited;
  // The sizes of the stream's last windows, if they are short.
  std::size_t short_take = 0;
  std::size_t short_give = 0;
};

FlowNetwork::FlowNetwork(Plan plan, Listener& listener, const std::atomic<bool>& stopping,
                         const SubmitStep& submit, const Sites& sites)
    : plan_(std::move(plan)),
      listener_(listener),
      stopping_(stopping),
      loops_(proto_of(plan_).stages_size()),
      sites_(sites),
      routes_(item_routes(proto_of(plan_), sites)) {
  const Repeated<proto::Stage>& stages = proto_of(plan_).stages();
  if (std::ssize(callables_of(plan_).stages) != stages.size()) {
    fail(
        R"(the plan "{}" has only the name of the stage "{}", and not its function; compile the job to run it)",
        plan_.name(), stages[0].name());
  }
  add_registers();
  for (int index = 0; index < stages.size(); ++index) add_replicas(index, submit);
  add_route_ends();
  find_loops();
}

FlowNetwork::~FlowNetwork() = default;

void FlowNetwork::add_registers() {
  const Repeated<proto::Stage>& stages = proto_of(plan_).stages();
  std::vector<FlowRegister::Parties> parties(stages.size());
  const auto add_readers = [&](int input, int count) {
    parties[input].readers += count;
    ++parties[input].reading_stages;
  };
  for (const proto::Stage& stage : stages) {
    if (!runs_in(stage, sites_.rank(), sites_)) continue;
    for (const int input : stage.inputs()) add_readers(input, stage.replicas());
  }
  for (const ItemRoute& route : routes_) {
    if (route.from == sites_.rank()) add_readers(route.stage, 1);
  }
  for (int index = 0; index < stages.size(); ++index) {
    const proto::Stage& stage = stages[index];
    const bool is_written_here = runs_in(stage, sites_.rank(), sites_);
    const bool has_slots = is_written_here || parties[index].readers > 0;
    if (is_written_here) parties[index].writers = stage.replicas();
    registers_.push_back(std::make_unique<Register>(
        has_slots ? callables_of(plan_).stages[index]->code.gives : nullptr, stage.depth(),
        is_written_here ? stage.initial_tokens() : 0, parties[index]));
  }
}

void FlowNetwork::add_replicas(int stage, const SubmitStep& submit) {
  const proto::Stage& message = proto_of(plan_).stages(stage);
  if (!runs_in(message, sites_.rank(), sites_)) {
    for (int replica = 0; replica < message.replicas(); ++replica)
      tasks_.push_back({.stage = stage, .output = {.reg = registers_[stage].get(), .number = stage}});
    return;
  }
  const auto port_to = [&](int number, std::size_t tokens, std::vector<std::size_t> FlowRegister::* parties) {
    Register& reg = *registers_[number];
    (reg.*parties).push_back(tasks_.size());
    const std::size_t stride = tokens * message.replicas();
    return Port{&reg, number, (reg.*parties).size() - 1, tokens, stride, stride % reg.ring.depth()};
  };

  for (int replica = 0; replica < message.replicas(); ++replica) {
    Task task{.stage = stage,
              .body = callables_of(plan_).stages[stage]->code.make_body(submit),
              .is_blocking = message.blocking()};
    if (!task.body) {
      fail(
          "{}: what the stage \"{}\" holds cannot be copied, and an earlier session has taken it; build the "
          "job again",
          message.where(), message.name());
    }
    // Half of a ring at a time lets both of its ends work at once.
    std::size_t most = message.blocking() ? 1 : unlimited;
    task.output = port_to(stage, message.give().tokens(), &Register::writers);
    task.output.reg->ring.publish(replica, replica * task.output.tokens);
    if (message.slot_bytes() > 0)
      most = std::min(most, task.output.reg->ring.depth() / 2 / task.output.stride * message.give().phases());
    for (const int input : message.inputs()) {
      const Port& port =
          task.inputs.emplace_back(port_to(input, message.take().tokens(), &Register::readers));
      port.reg->ring.release(port.party, replica * port.tokens);
      most = std::min(most, port.reg->ring.depth() / 2 / port.stride * message.take().phases());
    }
    task.lanes.resize(task.inputs.size());
    task.pace = Pace(message.kind() == proto::Stage::FLATTEN ? task.output.reg->ring.depth() / 2 : most);
    task.body->prime(task.output.lane_at(0));
    if (sites_.process_of(message) != sites_.rank()) task.idle_meter = std::make_unique<Meter>();
    tasks_.push_back(std::move(task));
  }
}

void FlowNetwork::add_route_ends() {
  for (std::size_t end = size(); const ItemRoute& route : routes_) {
    Register& reg = *registers_[route.stage];
    if (route.touches(sites_.rank()))
      (route.from == sites_.rank() ? reg.readers : reg.writers).push_back(end);
    ++end;
  }
}

void FlowNetwork::find_loops() {
  const Repeated<proto::Stage>& stages = proto_of(plan_).stages();
  std::vector<std::vector<std::size_t>> inputs;
  for (const proto::Stage& stage : stages) inputs.emplace_back(stage.inputs().begin(), stage.inputs().end());
  for (std::size_t stage = 0; const std::size_t loop : loops_of(inputs))
    registers_[stage++]->loop = &loops_[loop];

  for (std::size_t index = 0; index < tasks_.size(); ++index) {
    Loop& loop = *tasks_[index].output.reg->loop;
    loop.tasks.push_back(index);
    for (const std::size_t input : inputs[tasks_[index].stage])
      registers_[input]->loop->outside_readers += registers_[input]->loop == &loop ? 0 : 1;
  }
  // Other stages that nobody reads run for their effects, until their inputs end.
  for (std::size_t stage = 0; stage < inputs.size(); ++stage) {
    Loop& loop = *registers_[stage]->loop;
    if (inputs[stage].empty() && loop.outside_readers == 0) loop.is_unwanted = true;
  }
}

void FlowNetwork::start() {
  if (started_) return;
  if (const std::lock_guard lock(starting_); started_.exchange(true)) return;
  for (std::size_t task = 0; task < size() + routes_.size(); ++task) listener_.wake(task);
}

void FlowNetwork::start_from(const Bookmark& bookmark) {
  const std::lock_guard lock(starting_);
  if (!started_) start_ = bookmark;
}

std::size_t FlowNetwork::size() const { return tasks_.size(); }

const Stage& FlowNetwork::stage(std::size_t task) const {
  return *callables_of(plan_).stages[tasks_[task].stage];
}

bool FlowNetwork::is_unwanted(std::size_t task) const { return tasks_[task].output.reg->loop->is_unwanted; }

bool FlowNetwork::is_here(std::size_t task) const {
  return runs_in(proto_of(plan_).stages(tasks_[task].stage), sites_.rank(), sites_);
}

FlowRegister& FlowNetwork::output_of(int stage) { return *registers_[stage]; }

Home FlowNetwork::home(std::size_t task) const {
  const proto::Stage& stage = proto_of(plan_).stages(tasks_[task].stage);
  if (stage.kind() == proto::Stage::INLET || stage.kind() == proto::Stage::OUTLET)
    return {Home::Kind::program};
  if (!is_here(task)) return {Home::Kind::elsewhere};
  if (stage.has_device()) return {Home::Kind::device, to_string(decode(stage.device()))};
  return {stage.blocking() ? Home::Kind::thread : Home::Kind::pool};
}

Meter& FlowNetwork::meter(std::size_t task) {
  const Task& self = tasks_[task];
  return self.idle_meter ? *self.idle_meter : *self.meter;
}

FlowNetwork::Chance FlowNetwork::look(const Task& task) const {
  if (!started_) return {.wait = Wait{Wait::Cause::start}};
  // After a short group the stream is over, but the stage stays to see that no other follows.
  if (task.output.reg->loop->is_unwanted && !task.output_is_closed) return {.is_over = true};

  Chance chance;
  for (const Port& port : task.inputs) {
    const bool is_closed = port.reg->ring.is_closed();  // Before the count, which is then final.
    const std::size_t tokens = port.reg->ring.available(port.party);
    const std::size_t firings = port.firings_in(tokens);
    chance.takes = std::min(chance.takes, firings);
    if (firings > 0) continue;
    if (!is_closed) {
      chance.wait = chance.wait.value_or(Wait{Wait::Cause::input, port.number});
    } else if (tokens == 0) {
      return {.is_over = true};
    } else {
      chance = {.takes = 1,
                .gives = 1,
                .short_take = tokens,
                .short_give = (tokens * task.output.tokens + port.tokens - 1) / port.tokens};
    }
  }
  if (chance.wait || task.output_is_closed || !task.output.reg->slots) return chance;

  const std::size_t room = task.output.reg->ring.room(task.output.party);
  if (chance.short_take == 0) chance.gives = task.output.firings_in(room);
  if (chance.gives == 0 || room < chance.short_give)
    chance.wait = Wait{Wait::Cause::room, task.output.number};
  return chance;
}

std::optional<Wait> FlowNetwork::wait_of(std::size_t task) const {
  return is_here(task) ? look(tasks_[task]).wait : Wait{Wait::Cause::start};
}

Network::Outcome FlowNetwork::advance(std::size_t task, void* parcel) {
  Task& self = tasks_[task];
  const Chance chance = look(self);
  if (chance.wait) return Outcome::waiting;
  if (chance.is_over) {
    finish(self);
    return Outcome::finished;
  }
  if (parcel != nullptr && self.awaits_sending()) return Outcome::waiting;

  const Progress done = fire(self, chance, parcel);
  pass_on(self, done.taken, done.given * (chance.short_take > 0 ? chance.short_give : self.output.stride));
  if (chance.short_take > 0 || (done.ends_output && self.inputs.empty())) {
    finish(self);
    return Outcome::finished;
  }
  if (done.ends_output) close_output(self);
  return Outcome::fired;
}

Progress FlowNetwork::fire(Task& task, const Chance& chance, void* parcel) {
  for (std::size_t input = 0; input < task.inputs.size(); ++input) {
    const Port& port = task.inputs[input];
    task.lanes[input] = port.lane_at(port.reg->ring.read_slot(port.party));
  }
  Batch batch{.inputs = task.lanes.data(),
              .output = task.output.lane_at(task.output.reg->ring.write_slot(task.output.party)),
              .takes = std::min(chance.takes, task.pace.firings()),
              .gives = std::min(chance.gives, task.pace.firings()),
              .stopping = &stopping_,
              .parcel = parcel,
              .start = &start_};
  if (chance.short_take > 0) {
    task.lanes[0].width = chance.short_take;
    batch.output.width = chance.short_give;
  }
  try {
    const bool is_traced = task.meter->begin(/*is_exact=*/task.pace.can_change() || task.is_blocking);
    const Progress done =
        is_traced || task.meter->is_watched() ? fire_with_laps(task, batch) : task.body->fire(batch);
    const std::size_t firings = std::max(done.taken, done.given + done.empty_groups);
    task.pace.observe(firings, task.meter->end(firings, done.taken, done.given));
    return done;
  } catch (...) {
    task.meter->abandon();
    const proto::Stage& stage = proto_of(plan_).stages(task.stage);
    fail_nesting(fmt::format(R"({}: the stage "{}" of the job "{}" failed)", stage.where(), stage.name(),
                             plan_.name()));
  }
}

// One firing at a time, so that the bodies' own loops need know nothing of traces and watchdogs.
Progress FlowNetwork::fire_with_laps(Task& task, Batch batch) {
  const Batch allowed = batch;
  batch.takes = batch.gives = 1;
  for (Progress done;;) {
    const Progress one = task.body->fire(batch);
    task.meter->lap(one.taken > 0, one.given > 0);
    done = {done.taken + one.taken, done.given + one.given, one.ends_output,
            done.empty_groups + one.empty_groups};
    if (one.ends_output || batch.parcel != nullptr || !allowed.allows(done.taken, done.given)) return done;
    if (one.taken > 0) std::ranges::for_each(task.lanes, &Lane::advance);
    if (one.given > 0) batch.output.advance();
  }
}

void FlowNetwork::pass_on(Task& task, std::size_t taken, std::size_t tokens_given) {
  Register& output = *task.output.reg;
  if (tokens_given > 0 && output.slots) {
    output.ring.publish(task.output.party, tokens_given);

    wake(output.readers);
    if (output.writers.size() > 1) wake(output.writers);  // The slowest replica limits the others' room.
  }
  for (const Port& port : task.inputs) {
    if (taken == 0) break;
    port.reg->ring.release(port.party, taken * port.stride);
    port.reg->sweep();
    wake(port.reg->writers);
  }
}

void FlowNetwork::close_output(Task& task) {
  if (std::exchange(task.output_is_closed, true)) return;
  task.output.reg->ring.close();
  wake(task.output.reg->readers);
}

void FlowNetwork::finish(Task& task) {
  task.meter->finish();
  if (task.body->holds_group()) pass_on(task, 0, 1);
  task.body.reset();  // The function's own destructor may be what completes a file.
  close_output(task);
  note_finished(task.stage);
  for (const Port& port : task.inputs) {
    port.reg->ring.leave(port.party);
    port.reg->sweep();
    wake(port.reg->writers);
  }
  // An outlet finishes only after its stream, and in each process by itself.
  if (report_finished_ && !task.inputs.empty() &&
      proto_of(plan_).stages(task.stage).kind() != proto::Stage::OUTLET)
    report_finished_(task.stage);
}

void FlowNetwork::note_finished(int stage) {
  for (const int input : proto_of(plan_).stages(stage).inputs()) {
    Loop& loop = *registers_[input]->loop;
    if (&loop == registers_[stage]->loop || --loop.outside_readers > 0) continue;
    loop.is_unwanted = true;
    wake(loop.tasks);
  }
}

void FlowNetwork::close(std::size_t task) { finish(tasks_[task]); }

void FlowNetwork::wake(const std::vector<std::size_t>& tasks) {
  for (const std::size_t task : tasks) listener_.wake(task);
}

}  // namespace weir::detail
