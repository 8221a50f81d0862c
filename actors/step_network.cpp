#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include <weir/actors/cluster/gang_turns.hpp>
#include <weir/actors/cluster/gpus.hpp>
#include <weir/actors/cluster/mirror.hpp>
#include <weir/actors/cluster/step_ends.hpp>
#include <weir/actors/failure.hpp>
#include <weir/actors/step_network.hpp>
#include <weir/actors/step_sources.hpp>
#include <weir/boxing/nccl/nccl.hpp>
#include <weir/graph/plan/cursor.hpp>
#include <weir/graph/plan/footprint.hpp>

namespace weir::detail {

struct StepNetwork::Lane {
  const Deployment::Lane& place;
  Party party;
  std::shared_ptr<std::byte> arena;
  std::optional<Cursor> order;  // For the task whose turn it is to move on.
  std::atomic<std::size_t> turn = 0;
};

struct StepNetwork::Port {
  TensorRing* ring = nullptr;
  int number = 0;  // The ring's.
  std::size_t consumer = 0;
  std::byte** slot = nullptr;
  std::int64_t phases = 1;
  std::int64_t phase = 0;
  Mirror* mirror = nullptr;
};

struct StepNetwork::Task {
  Meter meter;
  const Deployment::Actor& place;
  const proto::Task& message;
  Stream* stream = nullptr;
  bool runs_only_to_refresh = false;
  std::vector<Lane*> ordered_lanes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  HeldSlots slots;
  std::unique_ptr<Work> work;  // None for a fence.
  std::optional<Stopwatch> stopwatch;
};

struct StepNetwork::State {
  Deployment deployment;
  std::deque<Lane> lanes;
  std::map<int, std::unique_ptr<GpuCommunicator>> communicators;  // By stream.
  std::optional<GangTurns> gang_turns;
  std::vector<std::shared_ptr<std::byte>> extra_memory;
  std::deque<TensorRing> rings;
  std::map<std::size_t, Mirror> mirrors;  // By ring.
  std::vector<std::size_t> consumers_connected;
  std::optional<StepSources> sources;
  std::vector<std::unique_ptr<Task>> tasks;
  std::vector<std::size_t> own_tasks;
  std::map<int, Device> own_results;
  std::optional<StepEnds> ends;
  std::deque<Step> steps;
  std::int64_t steps_begun = 0;
};

StepNetwork::StepNetwork(Plan plan, Resources& resources, Listener& listener, OnFinished on_finished)
    : plan_(std::move(plan)),
      resources_(resources),
      listener_(listener),
      on_finished_(std::move(on_finished)),
      state_(new State{Deployment(proto_of(plan_), resources.sites())}) {
  add_lanes();
  add_rings();
  state_->sources.emplace(proto_of(plan_), state_->deployment, state_->rings, resources);
  for (std::size_t task = 0; task < state_->deployment.actors.size(); ++task) add_task(task);
  state_->steps.resize(proto_of(plan_).window());
  Links* const links = resources.links();
  if (links == nullptr) return;
  state_->ends.emplace(*links, std::bind_front(&StepNetwork::end_step, this));
  state_->gang_turns.emplace(proto_of(plan_), state_->deployment, links->rank(), listener);
  join_cliques(*links, proto_of(plan_), state_->deployment, resources.sites(), state_->communicators);
}

StepNetwork::~StepNetwork() = default;

void StepNetwork::add_lanes() {
  const proto::Plan& plan = proto_of(plan_);
  const std::vector<bool> is_read = read_by_gpus(plan);
  std::vector<bool> is_pinned(plan.streams_size());
  for (int reg = 0; reg < plan.registers_size(); ++reg) {
    if (is_read[reg] && arena_bytes(plan.registers(reg)) > 0) is_pinned[plan.registers(reg).stream()] = true;
  }
  Devices& devices = resources_.devices();
  for (const Deployment::Lane& place : state_->deployment.lanes) {
    const proto::Stream& stream = plan.streams(place.stream);
    Lane& lane = state_->lanes.emplace_back(place, Party{place.device});
    if (place.process != resources_.sites().rank()) continue;
    lane.party.stream = &devices.new_stream(place.device);
    if (!place.rank) continue;
    lane.arena = devices.allocate(arena_device(stream, place.device), stream.arena_bytes(),
                                  is_pinned[place.stream] || !place.device.is_cpu());
    if (stream.has_order()) lane.turn = place.actors.at(lane.order.emplace(stream.order()).task());
  }
}

std::byte* StepNetwork::memory_of(const Deployment::Ring& ring) {
  const proto::Plan& plan = proto_of(plan_);
  const proto::Register& reg = plan.registers(ring.reg);
  const int here = resources_.sites().rank();
  if (!ring.is_in(here)) return nullptr;
  if (ring.kind == Deployment::Ring::Kind::planned) {
    if (reg.kind() == proto::Register::VARIABLE)
      return resources_.copy_behind(plan, ring, here).shards[ring.rank].get();
    if (std::byte* arena = state_->lanes[ring.lane].arena.get()) return arena + reg.offset();
  }
  const std::int64_t bytes = state_->deployment.extra_bytes(plan, ring, here);
  Devices& devices = resources_.devices();
  return state_->extra_memory.emplace_back(devices.allocate({}, bytes, /*pinned=*/devices.has_gpus())).get();
}

void StepNetwork::add_rings() {
  const Deployment& deployment = state_->deployment;
  std::vector<std::optional<TensorRing::End>> producers(deployment.rings.size());
  std::vector<std::vector<TensorRing::End>> consumers(deployment.rings.size());
  std::map<std::size_t, int> senders;
  for (std::size_t number = 0; number < deployment.actors.size(); ++number) {
    const Deployment::Actor& actor = deployment.actors[number];
    const bool sends = actor.part == Deployment::Actor::Part::send;
    if (sends) senders[actor.outputs[0].ring] = actor.process;
    if (!is_here(actor)) continue;
    for (const Deployment::Port& port : actor.inputs)
      consumers[port.ring].push_back({number, state_->lanes[port.lane].party});
    for (const Deployment::Port& port : actor.outputs) {
      producers[port.ring] = {number, state_->lanes[port.lane].party};
      if (sends) consumers[port.ring] = {*producers[port.ring]};  // In place of the other process's.
    }
  }
  for (std::size_t index = 0; const Deployment::Ring& place : deployment.rings) {
    const proto::Register::Kind kind = proto_of(plan_).registers(place.reg).kind();
    const bool is_variable =
        kind == proto::Register::VARIABLE && place.kind == Deployment::Ring::Kind::planned;
    std::byte* const base = memory_of(place);
    const TensorRing::Memory memory{
        .depth = static_cast<std::size_t>(place.depth),
        .initial_tokens = static_cast<std::size_t>(place.initial_tokens),
        .base = base,
        .stride = static_cast<std::size_t>(
            base == nullptr || is_variable || place.is_constant ? 0 : place.slot_bytes),
        .is_fed = (kind == proto::Register::FEED && place.is_supplied) || senders.contains(index)};
    state_->rings.emplace_back(memory, producers[index], std::move(consumers[index]), resources_.devices());
    ++index;
  }
  for (const auto& [ring, sender] : senders)
    state_->mirrors.try_emplace(ring, *resources_.links(), deployment.rings[ring], sender,
                                state_->rings[ring], listener_);
  state_->consumers_connected.resize(deployment.rings.size());
}

void StepNetwork::add_task(std::size_t index) {
  const Deployment::Actor& place = state_->deployment.actors[index];
  Task& task =
      *state_->tasks.emplace_back(new Task{.place = place, .message = proto_of(plan_).tasks(place.task)});
  if (!is_here(place)) return;
  state_->own_tasks.push_back(index);
  const Party& home = state_->lanes[place.lanes[0]].party;
  task.stream = home.stream;
  task.runs_only_to_refresh =
      task.message.kind() == proto::Task::CONSTANTS && place.part != Deployment::Actor::Part::send;
  Work::Setting setting{plan_, place.task, place.rank, resources_.devices().backend(home.device)};
  setting.pieces = place.pieces;
  const bool is_gang = place.part == Deployment::Actor::Part::gang;
  setting.arenas.resize(is_gang ? width_of(proto_of(plan_).streams(task.message.stream())) : 1);
  for (const std::size_t number : place.lanes) {
    Lane& lane = state_->lanes[number];
    setting.parties.push_back(lane.party);
    if (lane.place.rank) setting.arenas[is_gang ? *lane.place.rank : 0] = lane.arena.get();
    if (lane.order) task.ordered_lanes.push_back(&lane);
  }
  connect_ports(task);
  task.work = work_for(task, setting);
  if (task.work) task.stopwatch.emplace(task.meter, setting.backend, home);
  for (const proto::Kernel& kernel : task.message.kernels()) {
    if (kernel.has_result() && place.runs_kernels()) state_->own_results[kernel.result()] = home.device;
  }
}

void StepNetwork::connect_ports(Task& task) {
  const proto::Plan& plan = proto_of(plan_);
  for (const auto* ports : {&task.message.inputs(), &task.message.outputs()}) {
    for (const proto::Port& port : *ports)
      task.slots.emplace_back(width_of(plan.streams(plan.registers(port.reg()).stream())));
  }
  std::vector<std::byte*>& own_slots = task.slots.emplace_back();
  own_slots.reserve(task.place.inputs.size() + task.place.outputs.size());  // Ports point into it.
  const auto connect = [&](const Deployment::Port& port, int first) {
    const auto mirror = state_->mirrors.find(port.ring);
    return Port{.ring = &state_->rings[port.ring],
                .number = static_cast<int>(port.ring),
                .slot = port.number
                            ? &task.slots[first + *port.number][state_->deployment.rings[port.ring].rank]
                            : &own_slots.emplace_back(),
                .phases = port.phases,
                .mirror = mirror == state_->mirrors.end() ? nullptr : &mirror->second};
  };
  for (const Deployment::Port& port : task.place.inputs)
    task.inputs.emplace_back(connect(port, 0)).consumer = state_->consumers_connected[port.ring]++;
  for (const Deployment::Port& port : task.place.outputs)
    task.outputs.push_back(connect(port, task.message.inputs_size()));
}

std::unique_ptr<Work> StepNetwork::work_for(const Task& task, const Work::Setting& setting) {
  using Part = Deployment::Actor::Part;
  switch (task.place.part) {
    case Part::fence: return nullptr;
    case Part::pack: return make_pack(setting);
    case Part::send: return task.outputs[0].mirror->make_send();
    case Part::gang: return make_bucket(setting, &communicator_of(task.message.stream()));
    case Part::shard: break;
  }
  return is_exchange(proto_of(plan_), task.message) ? make_bucket(setting, nullptr)
                                                    : make_kernel_list(setting);
}

Communicator& StepNetwork::communicator_of(int stream) {
  std::unique_ptr<GpuCommunicator>& communicator = state_->communicators[stream];
  if (!communicator)
    communicator =
        make_nccl_communicator(resources_.devices().gpus(), gang_devices(state_->deployment).at(stream));
  return *communicator;
}

GpuCommunicator* StepNetwork::far_communicator() {
  const bool has_any = state_->gang_turns && state_->gang_turns->has_any();
  return has_any ? state_->communicators.begin()->second.get() : nullptr;
}

StepSources& StepNetwork::sources() { return *state_->sources; }

std::size_t StepNetwork::size() const { return state_->tasks.size(); }

Home StepNetwork::home(std::size_t task) const {
  const Deployment::Actor& actor = state_->tasks[task]->place;
  if (!is_here(actor)) return {Home::Kind::elsewhere};
  const Deployment::Lane& lane = state_->deployment.lanes[actor.lanes[0]];
  return {lane.link_to ? Home::Kind::link : Home::Kind::device, thread_name(proto_of(plan_), lane)};
}

Meter& StepNetwork::meter(std::size_t task) { return state_->tasks[task]->meter; }

Meter* StepNetwork::arrivals(std::size_t task) {
  const Deployment::Actor& actor = state_->tasks[task]->place;
  if (actor.part != Deployment::Actor::Part::send) return nullptr;
  return &state_->mirrors.at(actor.outputs[0].ring).arrivals();
}

std::size_t StepNetwork::turn_on_stream_of(std::size_t task) const {
  for (const Lane* lane : state_->tasks[task]->ordered_lanes) {
    if (const std::size_t turn = lane->turn; turn != task) return turn;
  }
  return state_->gang_turns ? state_->gang_turns->blocker_of(task).value_or(task) : task;
}

std::int64_t StepNetwork::window() const { return proto_of(plan_).window(); }

std::int64_t StepNetwork::check(const Tensors& feeds) const { return state_->sources->check(feeds); }

void StepNetwork::begin_step(const Tensors& feeds, std::int64_t batch_rows) {
  program_.submit.begin();
  Ring& steps = state_->rings[step_register].counts;
  const std::size_t slot = steps.write_slot();
  Step& step = state_->steps[slot];
  step.number = state_->steps_begun++;
  step.batch_rows = batch_rows;
  step.refresh_constants = step.number == 0;
  step.results.resize(proto_of(plan_).outputs_size());
  step.tasks_left = state_->own_tasks.size();
  state_->sources->supply(feeds, step);  // Every task waits for the step as well, so none needs waking yet.
  program_.submit.end_firing();
  steps.publish();
  for (const std::size_t task : state_->own_tasks) listener_.wake(task);
  if (state_->own_tasks.empty()) finish_step(slot);
}

std::optional<Wait> StepNetwork::wait_of(std::size_t task) const {
  const Task& self = *state_->tasks[task];
  // The order comes last, so that it is blamed only when nothing else is in the way.
  for (const Port& port : self.inputs) {
    if (port.phase == 0 && port.ring->counts.available(port.consumer) == 0)
      return Wait{Wait::Cause::input, port.number};
  }
  for (const Port& port : self.outputs) {
    if (port.phase == 0 && port.ring->counts.room() == 0) return Wait{Wait::Cause::room, port.number};
  }
  if (const std::size_t turn = turn_on_stream_of(task); turn != task)
    return Wait{Wait::Cause::order, static_cast<int>(turn)};
  return std::nullopt;
}

Network::Outcome StepNetwork::advance(std::size_t task) {
  if (wait_of(task)) return Outcome::waiting;
  Task& self = *state_->tasks[task];
  const Port& clock = self.inputs.front();
  const std::size_t slot = clock.ring->counts.read_slot(clock.consumer);
  Step& step = state_->steps[slot];
  try {
    fire(self, step, /*is_traced=*/self.meter.begin());
    self.meter.end_firing();
  } catch (...) {
    self.meter.abandon();
    fail_nesting(fmt::format(R"(the task "{}" of the job "{}" failed in step {}, at {})", self.place.name,
                             plan_.name(), step.number,
                             self.work ? self.work->describe_current() : "its start"));
  }
  release(self);
  pass_turn(self);
  if (clock.phase == 0 && --step.tasks_left == 0) finish_step(slot);
  if (state_->gang_turns) state_->gang_turns->note_firing(task);
  return Outcome::fired;
}

void StepNetwork::fire(Task& task, Step& step, bool is_traced) {
  const ProfilerRange range(*task.stream, task.place.name);
  for (const Port& port : task.inputs) *port.slot = port.ring->begin_read(port.consumer, port.phase == 0);
  for (const Port& port : task.outputs) *port.slot = port.ring->begin_write(port.phase == 0);
  if (!task.work || (task.runs_only_to_refresh && !step.refresh_constants)) return;
  if (is_traced) task.stopwatch->start();
  task.work->run(task.slots, step, task.inputs.front().phase, is_traced ? &*task.stopwatch : nullptr);
  if (is_traced) task.stopwatch->stop();
}

void StepNetwork::release(Task& task) {
  const auto ends_cycle = [](Port& port) {
    return (port.phase = port.phase + 1 == port.phases ? 0 : port.phase + 1) == 0;
  };
  for (Port& port : task.outputs) {
    if (!ends_cycle(port)) continue;
    port.ring->end_write();
    for (const TensorRing::End& consumer : port.ring->consumers()) listener_.wake(consumer.actor);
  }
  for (Port& port : task.inputs) {
    if (!ends_cycle(port)) continue;
    if (port.mirror) task.stream->synchronize();  // The word that frees the slot can carry no event.
    const std::size_t slot = port.ring->counts.read_slot(port.consumer);
    port.ring->end_read(port.consumer);
    if (port.mirror) port.mirror->note_read(slot);
    if (port.ring->producer()) listener_.wake(port.ring->producer()->actor);
  }
}

void StepNetwork::pass_turn(const Task& task) {
  for (Lane* lane : task.ordered_lanes) {
    if (!task.place.fence) lane->order->advance();
    const std::size_t next =
        task.place.fence ? *task.place.fence : lane->place.actors.at(lane->order->task());
    lane->turn = next;
    listener_.wake(next);
  }
}

void StepNetwork::finish_step(std::size_t slot) {
  state_->sources->release(slot);  // Feeds move in step with the steps.
  Step& step = state_->steps[slot];
  step.feeds.clear();
  Tensors results;
  for (const auto& [index, device] : state_->own_results)
    results[proto_of(plan_).outputs(index)] = std::exchange(step.results[index], {});
  if (!state_->ends) {
    end_step(step.number, std::move(results));
    return;
  }
  Tensors on_host = results;
  for (const auto& [index, device] : state_->own_results) {
    if (device.is_cpu()) continue;
    Tensor& tensor = on_host.at(proto_of(plan_).outputs(index));
    const Region from = region_of(tensor);
    tensor = Tensor(from.shape, from.dtype);
    resources_.devices().copy(device, region_of(tensor).data, from.data, from.bytes());
  }
  state_->ends->finish_here(std::move(results), on_host);
}

void StepNetwork::end_step(std::int64_t number, Tensors results) {
  program_.finished(number);
  on_finished_(number, std::move(results));
}

}  // namespace weir::detail
