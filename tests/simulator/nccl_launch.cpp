// NCCL on streams. A rank's calls in one group are one operation, which holds its stream until each of them
// has met its partners at the heads of theirs. That orders nothing else between the streams.
//
// A device runs such operations one at a time, in the order of their launches, even on different streams.
// That is the least overlap that NCCL may give, so ranks that launch in different orders always deadlock.

#include <fmt/core.h>

#include "simulator/nccl_state.hpp"

namespace weir::simulator {
namespace {

struct RankLaunch {
  std::shared_ptr<NcclWorld> world;
  int rank = 0;
  Point previous;  // The launch before it on its device.
  std::vector<std::shared_ptr<Meeting>> meetings;
  bool has_begun = false;

  Attempt operator()() {
    if (world->ranks[rank].is_aborted) return Attempt::done;
    if (!has_begun) {
      if (!state().scheduler.has_run(previous)) return Attempt::blocked;
      has_begun = true;
      if (fails_now()) return Attempt::done;
      for (const std::shared_ptr<Meeting>& meeting : meetings) arrive(*meeting);
      return Attempt::advanced;
    }
    std::erase_if(meetings, [](const std::shared_ptr<Meeting>& meeting) { return meeting->is_done; });
    if (meetings.empty()) return Attempt::done;
    const auto lacks_call = [](const std::shared_ptr<Meeting>& meeting) {
      return meeting->is_broken || meeting->enqueued < meeting->calls.size();
    };
    return has_lost_rank() || std::ranges::any_of(meetings, lacks_call) ? Attempt::needs_host
                                                                        : Attempt::blocked;
  }

  bool has_lost_rank() const { return std::ranges::any_of(world->ranks, &NcclWorld::Rank::is_aborted); }

  void arrive(Meeting& meeting) const {
    if (meeting.is_broken) world->ranks.back().error = ncclRemoteError;
    if (++meeting.arrived < meeting.calls.size() || meeting.is_broken || has_lost_rank()) return;
    hold_meeting(meeting, *world);
    meeting.is_done = true;
  }
};

std::string describe_call(const NcclCall& call) {
  return fmt::format("{} of {} elements of type {} with peer or root {}", call.name(), call.count,
                     static_cast<int>(call.type), call.peer);
}

// The nth collective of a rank meets the nth of the others, and the nth send to a peer its nth receive.
std::shared_ptr<Meeting> join_meeting(const NcclCall& call) {
  NcclWorld& world = *call.comm->world;
  NcclWorld::Rank& own = call.comm->own();
  const int rank = call.comm->rank;
  const bool sends = call.kind == NcclCall::Kind::send;
  const auto key = call.is_collective() ? std::tuple(-1, -1, own.collectives++)
                                        : std::tuple(sends ? rank : call.peer, sends ? call.peer : rank,
                                                     own.transfers[{call.kind, call.peer}]++);
  std::shared_ptr<Meeting>& entry = world.meetings[key];
  if (!entry) entry = std::make_shared<Meeting>();
  std::shared_ptr<Meeting> meeting = entry;
  meeting->calls.resize(call.is_collective() ? world.ranks.size() : 2);
  for (const std::optional<NcclCall>& other : meeting->calls) {
    if (!other) continue;
    const bool is_alike = !call.is_collective() || (other->kind == call.kind && other->peer == call.peer);
    if (is_alike && other->count == call.count && other->type == call.type) continue;
    refuse_nccl(fmt::format("calls differ between ranks, or are in different orders: {} on rank {} meets {}",
                            describe_call(call), rank, describe_call(*other)));
  }
  meeting->calls[call.is_collective() ? rank : static_cast<int>(!sends)] = call;
  if (++meeting->enqueued == meeting->calls.size()) world.meetings.erase(key);
  return meeting;
}

std::uintptr_t start_of(const Access& access) { return reinterpret_cast<std::uintptr_t>(access.address); }

// The calls of a group run at once, and each may overlap itself only in the way that NCCL calls in-place.
void add_accesses(const NcclCall& call, std::vector<Access>& accesses) {
  const auto [read, written] =
      call.accesses(call.comm->rank, static_cast<int>(call.comm->world->ranks.size()));
  const std::size_t own_part = read.bytes == written.bytes ? 0 : call.comm->rank * call.bytes();
  const bool is_in_place = read.bytes <= written.bytes ? start_of(read) == start_of(written) + own_part
                                                       : start_of(written) == start_of(read) + own_part;
  const std::size_t others = accesses.size();
  for (const Access& access : {read, written}) {
    if (access.bytes == 0) continue;
    for (std::size_t i = 0; i < (is_in_place ? others : accesses.size()); ++i) {
      const Access& other = accesses[i];
      const bool overlaps = start_of(access) < start_of(other) + other.bytes &&
                            start_of(other) < start_of(access) + access.bytes;
      if (overlaps && (access.mode == Access::Mode::write || other.mode == Access::Mode::write))
        refuse_nccl(
            fmt::format("a buffer of {} overlaps another of its group, and one is written", call.name()));
    }
    accesses.push_back(access);
  }
}

void launch_rank(const std::vector<NcclCall>& calls, bool is_broken) {
  ncclComm& comm = *calls[0].comm;
  Queue* queue = calls[0].stream != nullptr ? queue_of(calls[0].stream)
                                            : &state().scheduler.default_queue(comm.own().device);
  if (queue == nullptr) return;
  if (queue->device != comm.own().device) refuse_nccl("a stream is not on its communicator's device");
  if (queue->capture) refuse_nccl("capturing its calls is not simulated");
  RankLaunch launch{comm.world, comm.rank, state().last_nccl_launches[queue->device]};
  Work work{.name = calls[0].name()};
  for (const NcclCall& call : calls) {
    if (call.stream != calls[0].stream)
      refuse_nccl("a rank with several streams in a group is not simulated");
    add_accesses(call, work.accesses);
    launch.meetings.push_back(join_meeting(call));
    launch.meetings.back()->is_broken |= is_broken;
  }
  ++state().counters.launches;
  state().scheduler.push(*queue, {work.name, std::move(launch)});
  state().memory.check(*queue, work);
  comm.own().last_work = state().last_nccl_launches[queue->device] = queue->end();
}

}  // namespace

bool connect_nccl_group(const std::vector<NcclCall>& calls) {
  const auto ask = [](const NcclCall& call) {
    const int rank = call.comm->rank;
    const std::pair ends =
        call.kind == NcclCall::Kind::send ? std::pair(rank, call.peer) : std::pair(call.peer, rank);
    std::set<int>& ranks = call.comm->world->connections[call.is_collective() ? std::pair(-1, -1) : ends];
    ranks.insert(rank);
    return call.is_collective() ? ranks.size() == call.comm->world->ranks.size() : ranks.contains(call.peer);
  };
  return std::ranges::count_if(calls, ask) == std::ssize(calls);
}

ncclResult_t launch_nccl_group(const std::vector<NcclCall>& calls) {
  State& all = state();
  if (calls.empty()) return ncclSuccess;
  const bool is_broken = count_down(all.groups_until_error);
  std::vector<std::vector<NcclCall>> by_rank;
  for (const NcclCall& call : calls) {
    const auto known =
        std::ranges::find_if(by_rank, [&](const auto& own) { return own[0].comm == call.comm; });
    (known != by_rank.end() ? *known : by_rank.emplace_back()).push_back(call);
  }
  // Like NCCL, it launches one communicator after another, in the order of their first calls.
  std::ranges::sort(by_rank, {}, [&](const auto& own) {
    const auto world_of = [](const NcclCall& call) { return call.comm->world; };
    return std::pair(std::ranges::find(calls, world_of(own[0]), world_of), own[0].comm->rank);
  });
  for (const std::vector<NcclCall>& own : by_rank) {
    if (all.sticky == cudaSuccess) launch_rank(own, is_broken);
  }
  return all.sticky == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace weir::simulator
