#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <weir/graph/plan/crossings.hpp>
#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {
namespace {

class Deployer {
 public:
  Deployer(const proto::Plan& plan, const Sites& sites, Deployment& result)
      : plan_(plan), sites_(sites), result_(result) {}

  void run() {
    for (int stream = 0; stream < plan_.streams_size(); ++stream) {
      const Placement& placement = placements_.emplace_back(placement_of(plan_.streams(stream)));
      for (std::size_t rank = 0; rank < placement.size(); ++rank)
        result_.lanes[lane_of(stream, placement.devices()[rank])].rank = rank;
    }
    for (int index = 0; const Wiring& wiring : wiring_of(plan_)) add_rings(index++, wiring);
    for (int task = 0; task < plan_.tasks_size(); ++task) {
      if (is_gang(plan_, plan_.tasks(task))) {
        add_gang(task);
        continue;
      }
      for (std::size_t rank = 0; rank < placements_[plan_.tasks(task).stream()].size(); ++rank)
        add_shard(task, rank);
    }
  }

 private:
  using Actor = Deployment::Actor;

  Device device(int stream, std::size_t rank) const { return placements_[stream].devices()[rank]; }
  std::size_t width(int reg) const {
    return reg == step_register ? 1 : placements_[plan_.registers(reg).stream()].size();
  }
  std::size_t ring_of(int reg, std::size_t rank) const {
    return first_rings_[reg] + (width(reg) == 1 ? 0 : rank);
  }

  std::string named(const std::string& name, int stream, std::size_t rank) const {
    return placements_[stream].size() == 1 ? name : name + "@" + to_string(device(stream, rank));
  }

  std::size_t lane_of(int stream, Device device) {
    const auto [entry, is_new] = lanes_.try_emplace({stream, device}, result_.lanes.size());
    if (is_new)
      result_.lanes.push_back({.stream = stream, .device = device, .process = sites_.process_of(device)});
    return entry->second;
  }

  void add_rings(int index, const Wiring& wiring) {
    const proto::Register& reg = plan_.registers(index);
    // A lone CPU may write a variable that another holds, and then its process has the memory.
    const int writer = wiring.producer ? plan_.tasks(wiring.producer->task).stream() : reg.stream();
    first_rings_.push_back(result_.rings.size());
    for (std::size_t rank = 0; rank < width(index); ++rank) {
      result_.rings.push_back(
          {.name = index == step_register ? reg.name() : named(reg.name(), reg.stream(), rank),
           .reg = index,
           .rank = rank,
           .lane = lane_of(reg.stream(), device(reg.stream(), rank)),
           .process = sites_.process_of(device(writer, rank)),
           .depth = reg.depth(),
           .initial_tokens = reg.initial_tokens(),
           .slot_bytes = reg.slot_bytes(),
           .is_constant = reg.kind() == proto::Register::CONSTANT,
           .is_supplied = !wiring.producer});
    }
  }

  // The ranks whose rings of each input one device reads.
  std::vector<std::set<std::size_t>> ranks_read(const proto::Task& task, std::size_t rank) const {
    std::vector<std::set<std::size_t>> ranks(task.inputs_size(), {rank});
    if (!is_exchange(plan_, task)) return ranks;
    for (const proto::Kernel& kernel : task.kernels()) {
      if (width(task.inputs(kernel.inputs(0).input()).reg()) > 1) ranks[kernel.inputs(0).input()].clear();
    }
    for (const proto::Kernel& kernel : task.kernels()) {
      const int port = kernel.inputs(0).input();
      if (width(task.inputs(port).reg()) == 1) continue;
      for (const std::size_t source : conversion_of(plan_, kernel).sources(rank)) ranks[port].insert(source);
    }
    return ranks;
  }

  // Whether it reads memory that its stream will go on to use for something else.
  bool needs_fence(const proto::Task& task) const {
    const auto is_reused = [&](const proto::Port& port) {
      const proto::Register& reg = plan_.registers(port.reg());
      return reg.kind() == proto::Register::DATA && reg.stream() == task.stream();
    };
    const proto::Stream& stream = plan_.streams(task.stream());
    return stream.has_mesh() && stream.has_order() && is_exchange(plan_, task) &&
           std::ranges::any_of(task.inputs(), is_reused);
  }

  void add_shard(int index, std::size_t rank) {
    const proto::Task& task = plan_.tasks(index);
    const std::size_t lane = lane_of(task.stream(), device(task.stream(), rank));
    Actor actor{.name = named(task.name(), task.stream(), rank),
                .task = index,
                .rank = rank,
                .process = result_.lanes[lane].process,
                .firings = task.firings(),
                .lanes = {lane}};
    const std::vector<std::set<std::size_t>> ranks = ranks_read(task, rank);
    for (int number = 0; const proto::Port& port : task.inputs()) {
      for (const std::size_t source : ranks[number])
        actor.inputs.push_back({ring_of(port.reg(), source), port.phases(), number, lane});
      ++number;
    }
    for (int number = 0; const proto::Port& port : task.outputs())
      actor.outputs.push_back({ring_of(port.reg(), rank), port.phases(), number++, lane});
    result_.lanes[lane].actors[index] = result_.actors.size();
    if (!needs_fence(task)) {
      result_.actors.push_back(std::move(actor));
      return;
    }

    Actor fence{.name = named(task.name() + ".fence", task.stream(), rank),
                .part = Actor::Part::fence,
                .task = index,
                .rank = rank,
                .process = actor.process,
                .firings = task.firings(),
                .lanes = {lane},
                .inputs = {actor.inputs[0]}};
    for (std::size_t peer = 0; peer < placements_[task.stream()].size(); ++peer)
      fence.inputs.push_back({.ring = ring_of(task.outputs(0).reg(), peer), .lane = lane});
    actor.fence = result_.actors.size() + 1;
    result_.actors.push_back(std::move(actor));
    result_.actors.push_back(std::move(fence));
  }

  void add_gang(int index) {
    const proto::Task& task = plan_.tasks(index);
    std::map<int, Actor> parts;  // By process.
    const auto connect = [&](const Repeated<proto::Port>& ports,
                             std::vector<Deployment::Port> Actor::* ends) {
      for (int number = 0; number < ports.size(); ++number) {
        const int reg = ports[number].reg();
        for (std::size_t rank = 0; reg != step_register && rank < width(reg); ++rank) {
          const std::size_t lane = lane_of(task.stream(), device(plan_.registers(reg).stream(), rank));
          Actor& part = parts[result_.lanes[lane].process];
          if (std::ranges::count(part.lanes, lane) == 0) part.lanes.push_back(lane);
          (part.*ends).push_back({ring_of(reg, rank), ports[number].phases(), number, lane});
        }
      }
    };
    connect(task.outputs(), &Actor::outputs);  // First, so that lanes begin with the stream's own, by rank.
    connect(task.inputs(), &Actor::inputs);
    for (auto& [process, actor] : parts) {
      actor.name = parts.size() == 1 ? task.name() : fmt::format("{}@{}", task.name(), process);
      actor.part = Actor::Part::gang;
      actor.task = index;
      actor.process = process;
      actor.firings = task.firings();
      actor.inputs.insert(actor.inputs.begin(),
                          {ring_of(step_register, 0), task.inputs(0).phases(), 0, actor.lanes[0]});
      for (const std::size_t lane : actor.lanes) result_.lanes[lane].actors[index] = result_.actors.size();
      result_.actors.push_back(std::move(actor));
    }
  }

  const proto::Plan& plan_;
  const Sites& sites_;
  Deployment& result_;
  std::vector<Placement> placements_;
  std::vector<std::size_t> first_rings_;
  std::map<std::pair<int, Device>, std::size_t> lanes_;
};

}  // namespace

Deployment::Deployment(const proto::Plan& plan, const Sites& sites) {
  Deployer(plan, sites, *this).run();
  if (sites.processes() > 1) add_crossings(plan, *this);
}

std::int64_t Deployment::extra_bytes(const proto::Plan& plan, const Ring& ring, int process) const {
  if (!ring.is_in(process)) return 0;
  if (ring.kind != Ring::Kind::planned) return ring.slot_bytes * (ring.is_constant ? 1 : ring.depth);
  return lanes[ring.lane].process == process ? 0 : arena_bytes(plan.registers(ring.reg));
}

std::string thread_name(const proto::Plan& plan, const Deployment::Lane& lane) {
  if (lane.link_to) return fmt::format("link {} to {}", lane.process, *lane.link_to);
  return name_of(lane.device,
                 lane.device.is_cpu() ? proto::Stream::COMPUTE : plan.streams(lane.stream).kind());
}

}  // namespace weir::detail
