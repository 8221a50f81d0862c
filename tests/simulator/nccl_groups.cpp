// NCCL: groups, and the calls that they collect. Nothing reaches a stream before its group has ended.

#include <fmt/core.h>

#include "simulator/nccl_state.hpp"

namespace weir::simulator {
namespace {

struct OpenGroup {
  int depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<NcclCall> calls;
  std::vector<ncclComm_t> starts;
  std::set<ncclComm_t> members;  ///< Of those two.
  std::vector<std::unique_ptr<ncclComm>> releases;
};

OpenGroup& open_group() {
  thread_local OpenGroup group;
  return group;
}

ncclResult_t add_member(ncclComm_t comm) {
  OpenGroup& group = open_group();
  if (comm->grouped_by && comm->grouped_by != std::this_thread::get_id())
    return refuse_nccl("two threads call one communicator at once");
  const auto differs = [&](ncclComm_t other) {
    return state().handles.contains(other) && other->is_blocking != comm->is_blocking;
  };
  if (std::ranges::any_of(group.members, differs))
    return refuse_nccl("a group mixes blocking and non-blocking communicators", ncclInvalidArgument);
  comm->grouped_by = std::this_thread::get_id();
  group.members.insert(comm);
  return ncclSuccess;
}

// The last rank to go waits for the work of them all. That hangs if it is behind some that cannot end.
void release_rank(const ncclComm& comm) {
  NcclWorld& world = *comm.world;
  if (++world.released < world.ranks.size()) return;
  for (const NcclWorld::Rank& rank : world.ranks) state().scheduler.run_until(rank.last_work);
}

ncclResult_t finish_blocking_starts(const std::vector<ncclComm_t>& starts) {
  for (ncclComm_t comm : starts) {
    if (std::ranges::count(comm->world->ranks, -1, &NcclWorld::Rank::device) > 0)
      return refuse_nccl("a blocking communicator waits for ranks that are not in its group");
    if (comm->own().error != ncclSuccess) return comm->own().error;
  }
  return ncclSuccess;
}

ncclResult_t end_group() {
  if (open_group().depth == 0) return refuse_nccl("a group ends that has not started");
  if (--open_group().depth > 0) return ncclSuccess;
  OpenGroup group = std::exchange(open_group(), {});
  for (ncclComm_t comm : group.members) {
    if (is_live_comm(comm)) {
      comm->grouped_by.reset();
    } else {
      group.error = ncclInvalidArgument;
    }
  }
  for (const std::unique_ptr<ncclComm>& comm : group.releases) release_rank(*comm);
  if (group.error != ncclSuccess || group.members.empty()) return group.error;
  if (!group.starts.empty() && !group.calls.empty())
    return refuse_nccl("a group both makes communicators and communicates");

  if ((*group.members.begin())->is_blocking)
    return group.starts.empty() ? launch_nccl_group(group.calls) : finish_blocking_starts(group.starts);
  const auto late = std::make_shared<LateGroup>(LateGroup{std::move(group.calls), state().draw(6)});
  if (!late->calls.empty()) {
    std::shared_ptr<void>& starting =
        state().starting_groups[state().process_of(late->calls[0].comm->own().device)];
    if (!starting) starting = std::make_shared<int>();
    late->starting = starting;
    connect_nccl_group(late->calls);
  }
  for (ncclComm_t comm : group.members) {
    comm->late = late;
    comm->is_in_progress = true;
  }
  return ncclInProgress;
}

ncclResult_t check_buffer(const NcclCall& call, const Access& access) {
  if (access.bytes == 0) return ncclSuccess;
  const Allocation* allocation = state().memory.find(access.address);
  const int device = call.comm->own().device;
  if (allocation != nullptr && (allocation->device == device || allocation->device == host_device))
    return ncclSuccess;
  return refuse_nccl(fmt::format("{} has a buffer that is not on its device, {}", call.name(), device),
                     ncclInvalidArgument);
}

ncclResult_t add_reduction(const NcclCall& call, ncclRedOp_t operation) {
  return in_nccl_group([&] {
    return operation == ncclSum ? add_call(call)
                                : refuse_nccl("only sums are simulated", ncclInvalidArgument);
  });
}

ncclResult_t add_movement(const NcclCall& call) {
  return in_nccl_group([&] { return add_call(call); });
}

}  // namespace

ncclResult_t refuse_nccl(const std::string& what, ncclResult_t error) {
  violate("NCCL: " + what);
  if (open_group().depth > 0) open_group().error = error;
  return error;
}

ncclResult_t in_nccl_group(const std::function<ncclResult_t()>& body) {
  const std::lock_guard lock(state().mutex);
  ++open_group().depth;
  const ncclResult_t status = body();
  if (status != ncclSuccess) open_group().error = status;
  const ncclResult_t outcome = end_group();
  return status != ncclSuccess ? status : outcome;
}

ncclResult_t add_call(const NcclCall& call) {
  if (!is_live_comm(call.comm)) return ncclInvalidArgument;
  const ncclComm& comm = *call.comm;
  const auto size = static_cast<int>(comm.world->ranks.size());
  if (comm.own().error != ncclSuccess) return comm.own().error;
  if (comm.is_finalized) return refuse_nccl("a communicator is used after it was finalized");
  if (comm.is_in_progress)
    return refuse_nccl("a communicator is used before its last call was seen to end", ncclInvalidArgument);
  if (call.peer < 0 || call.peer >= size)
    return refuse_nccl(fmt::format("{} names rank {} of {}", call.name(), call.peer, size),
                       ncclInvalidArgument);
  if (call.type > ncclBfloat16) return refuse_nccl("that type is not simulated", ncclInvalidArgument);
  const auto [read, written] = call.accesses(comm.rank, size);
  if (check_buffer(call, read) != ncclSuccess || check_buffer(call, written) != ncclSuccess)
    return ncclInvalidArgument;
  if (const ncclResult_t status = add_member(call.comm); status != ncclSuccess) return status;
  ++state().counters.calls[call.name()];
  open_group().calls.push_back(call);
  return ncclSuccess;
}

ncclResult_t add_start(ncclComm_t comm) {
  open_group().starts.push_back(comm);
  return add_member(comm);
}

ncclResult_t add_release(ncclComm_t comm) {
  state().handles.erase(comm);
  open_group().releases.emplace_back(comm);
  return ncclSuccess;
}

}  // namespace weir::simulator

using namespace weir::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGroupStart() {
  ++open_group().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const std::lock_guard lock(state().mutex);
  return end_group();
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_movement({NcclCall::Kind::send, from, nullptr, count, type, peer, comm, stream});
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_movement({NcclCall::Kind::receive, nullptr, to, count, type, peer, comm, stream});
}

ncclResult_t ncclBroadcast(const void* from, void* to, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_movement({NcclCall::Kind::broadcast, from, to, count, type, root, comm, stream});
}

ncclResult_t ncclAllGather(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return add_movement({NcclCall::Kind::all_gather, from, to, count, type, 0, comm, stream});
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return add_reduction({NcclCall::Kind::all_reduce, from, to, count, type, 0, comm, stream}, operation);
}

ncclResult_t ncclReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t comm, cudaStream_t stream) {
  return add_reduction({NcclCall::Kind::reduce, from, to, count, type, root, comm, stream}, operation);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return add_reduction({NcclCall::Kind::reduce_scatter, from, to, count, type, 0, comm, stream}, operation);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
