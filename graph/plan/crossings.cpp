#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include <weir/graph/plan/crossings.hpp>
#include <weir/graph/transfer.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

// At most. Shards move as the batch gets shorter, so two that do not meet in a full one may then.
std::int64_t common_bytes(const proto::Kernel& kernel, const Conversion& conversion, std::size_t source,
                          std::size_t target) {
  const Type type = decode(kernel.conversion().whole());
  const Box from = conversion.from().box(largest_whole(type), source);
  const Box to = conversion.to().box(largest_whole(type), target);
  Shape size = intersection(from, to).size;
  for (std::size_t axis = 0; !type.is_fixed() && axis < size.rank(); ++axis)
    size[axis] = std::min(from.size[axis], to.size[axis]);
  return aligned(size.elements() * static_cast<std::int64_t>(size_of(type.dtype)));
}

class Crossings {
 public:
  Crossings(const proto::Plan& plan, Deployment& deployment)
      : plan_(plan), lanes_(deployment.lanes), rings_(deployment.rings), actors_(deployment.actors) {}

  void add() {
    for (const Actor& actor : actors_) supply_locally(actor);
    const std::size_t planned = actors_.size();
    for (std::size_t actor = 0; actor < planned; ++actor) {
      if (actors_[actor].part == Actor::Part::shard && is_exchange(plan_, plan_.tasks(actors_[actor].task)))
        add_parcels(actor);
    }
    for (Actor& actor : actors_) {
      if (actor.part == Actor::Part::fence) fence_within_process(actor);
    }
    for (std::size_t actor = 0; actor < planned; ++actor) add_mirrors(actor);
    for (const Actor& actor : actors_) supply_locally(actor);
  }

 private:
  using Actor = Deployment::Actor;
  using Port = Deployment::Port;
  using Ring = Deployment::Ring;

  bool is_near(const Port& port, const Actor& actor) const { return rings_[port.ring].is_in(actor.process); }

  // Every process has the feeds, and can keep a variable that the job only reads.
  void supply_locally(const Actor& actor) {
    for (const Port& port : actor.inputs) {
      Ring& ring = rings_[port.ring];
      const bool is_on_host = ring.reg == step_register ||
                              is_host(placement_of(plan_.streams(plan_.registers(ring.reg).stream())));
      if (ring.is_supplied && is_on_host && !ring.is_in(actor.process))
        ring.other_processes.push_back(actor.process);
    }
  }

  std::size_t link_lane(int from, int to) {
    const auto [entry, is_new] = links_.try_emplace({from, to}, lanes_.size());
    if (is_new) lanes_.push_back({.process = from, .link_to = to});
    return entry->second;
  }

  void expect_on_host(const Port& port, const Actor& reader) const {
    const Deployment::Lane& lane = lanes_[rings_[port.ring].lane];
    if (lane.device.is_cpu() || plan_.streams(lane.stream).kind() == proto::Stream::COPY_OUT) return;
    fail("the job \"{}\" copies from {} to {}, which is in another process; compile it without peer_copies",
         plan_.name(), to_string(lane.device), to_string(lanes_[reader.lanes[0]].device));
  }

  void add_parcels(std::size_t reader) {
    std::map<int, std::vector<Port>> far_ports;  // By process.
    std::erase_if(actors_[reader].inputs, [&](const Port& port) {
      if (is_near(port, actors_[reader])) return false;
      expect_on_host(port, actors_[reader]);
      far_ports[rings_[port.ring].process].push_back(port);
      return true;
    });
    for (std::size_t parcel = 0; const auto& [process, ports] : far_ports) {
      Actor pack = pack_for(actors_[reader], process, ports);
      for (Deployment::Piece piece : pack.pieces) {
        piece.parcel = parcel;
        actors_[reader].pieces.push_back(piece);
      }
      actors_[reader].inputs.push_back({.ring = pack.outputs[0].ring, .lane = actors_[reader].lanes[0]});
      parcels_[{pack.task, process}].push_back(pack.outputs[0].ring);
      actors_.push_back(std::move(pack));
      ++parcel;
    }
  }

  Actor pack_for(const Actor& reader, int process, const std::vector<Port>& ports) {
    const proto::Task& task = plan_.tasks(reader.task);
    const std::size_t lane = link_lane(process, reader.process);
    Actor pack{.name = fmt::format("{}.pack@{}", reader.name, process),
               .part = Actor::Part::pack,
               .task = reader.task,
               .rank = reader.rank,
               .process = process,
               .firings = reader.firings,
               .lanes = {lane},
               .inputs = {reader.inputs[0]},
               .outputs = {{.ring = rings_.size(), .lane = lane}}};
    pack.inputs.insert(pack.inputs.end(), ports.begin(), ports.end());
    for (Port& port : pack.inputs) port.lane = lane;

    std::int64_t bytes = 0;
    for (int number = 0; const proto::Kernel& kernel : task.kernels()) {
      const Conversion conversion = conversion_of(plan_, kernel);
      const std::vector<std::size_t> sources = conversion.sources(reader.rank);
      for (const Port& port : ports) {
        const std::size_t source = rings_[port.ring].rank;
        if (port.number != kernel.inputs(0).input() || !std::ranges::binary_search(sources, source)) continue;
        pack.pieces.push_back({.kernel = number, .source = source, .offset = bytes});
        bytes += common_bytes(kernel, conversion, source, reader.rank);
      }
      ++number;
    }
    rings_.push_back({.name = fmt::format("{}.parcel@{}", reader.name, process),
                      .kind = Ring::Kind::parcel,
                      .reg = rings_[ports[0].ring].reg,
                      .lane = lane,
                      .process = process,
                      .slot_bytes = bytes,
                      .is_constant = task.kind() == proto::Task::CONSTANTS});
    return pack;
  }

  // For the devices of other processes, it is the packs that read this one's memory.
  void fence_within_process(Actor& fence) {
    std::erase_if(fence.inputs, [&](const Port& port) { return !is_near(port, fence); });
    for (const std::size_t parcel : parcels_[{fence.task, fence.process}])
      fence.inputs.push_back({.ring = parcel, .lane = fence.lanes[0]});
  }

  void add_mirrors(std::size_t reader) {
    for (std::size_t input = 0; input < actors_[reader].inputs.size(); ++input) {
      const Port port = actors_[reader].inputs[input];
      if (is_near(port, actors_[reader])) continue;
      const auto [entry, is_new] = mirrors_.try_emplace({port.ring, actors_[reader].process}, rings_.size());
      if (is_new) actors_.push_back(send_for(actors_[reader], port));
      actors_[reader].inputs[input].ring = entry->second;
    }
  }

  // A send takes its tokens step by step, as the reader would have, so between steps nothing is on its way.
  Actor send_for(const Actor& reader, const Port& port) {
    Ring mirror = rings_[port.ring];
    const std::size_t lane = link_lane(mirror.process, reader.process);
    const std::int64_t tokens = reader.firings / port.phases;
    Actor send{.name = fmt::format("send {} to {}", mirror.name, reader.process),
               .part = Actor::Part::send,
               .task = reader.task,
               .process = mirror.process,
               .firings = tokens,
               .lanes = {lane},
               .inputs = {{.ring = step_register, .phases = tokens, .number = 0, .lane = lane},
                          {.ring = port.ring, .lane = lane}},
               .outputs = {{.ring = rings_.size(), .lane = lane}}};
    // A variable's slots are all one memory, so one is as good as any number.
    if (mirror.kind == Ring::Kind::planned && plan_.registers(mirror.reg).kind() == proto::Register::VARIABLE)
      mirror.depth = 1;
    mirror.name = fmt::format("{} in {}", mirror.name, reader.process);
    mirror.kind = Ring::Kind::mirror;
    mirror.lane = port.lane;
    mirror.process = reader.process;
    mirror.initial_tokens = 0;
    mirror.is_supplied = false;
    rings_.push_back(std::move(mirror));
    return send;
  }

  const proto::Plan& plan_;
  std::vector<Deployment::Lane>& lanes_;
  std::vector<Ring>& rings_;
  std::vector<Actor>& actors_;
  std::map<std::pair<int, int>, std::size_t> links_;
  std::map<std::pair<int, int>, std::vector<std::size_t>> parcels_;  // By task, and the process that packs.
  std::map<std::pair<std::size_t, int>, std::size_t> mirrors_;       // By ring, and the process that reads.
};

}  // namespace

void add_crossings(const proto::Plan& plan, Deployment& deployment) { Crossings(plan, deployment).add(); }

}  // namespace weir::detail
