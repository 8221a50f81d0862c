// NCCL: the life of a communicator, and errors.

#include <fmt/core.h>

#include <array>
#include <cstring>

#include "simulator/nccl_state.hpp"

namespace weir::simulator {
namespace {

// By the number in their unique ids, until all their ranks have joined.
struct Rendezvous {
  std::uint64_t ids_given = 0;
  std::map<std::uint64_t, std::shared_ptr<NcclWorld>> worlds;
};

Rendezvous& rendezvous() {
  static auto* const all = new Rendezvous;
  return *all;
}

bool has_all_ranks(const NcclWorld& world) {
  return std::ranges::count(world.ranks, -1, &NcclWorld::Rank::device) == 0;
}

ncclResult_t join_world(ncclComm_t* comm, int size, const ncclUniqueId& id, int rank, bool is_blocking) {
  std::uint64_t number = 0;
  std::memcpy(&number, id.internal, sizeof(number));
  const auto found = rendezvous().worlds.find(number);
  if (found == rendezvous().worlds.end())
    return refuse_nccl("a unique id is used up, or did not come from ncclGetUniqueId", ncclInvalidArgument);
  if (rank < 0 || rank >= size)
    return refuse_nccl(fmt::format("there is no rank {} of {}", rank, size), ncclInvalidArgument);
  const std::shared_ptr<NcclWorld> world = found->second;
  if (world->ranks.empty()) world->ranks.resize(size);
  if (std::ssize(world->ranks) != size) return refuse_nccl("the ranks disagree on their number");
  if (world->ranks[rank].device >= 0) return refuse_nccl(fmt::format("rank {} joins twice", rank));
  const int device = host_thread().device;
  if (std::ranges::count(world->ranks, device, &NcclWorld::Rank::device) > 0)
    return refuse_nccl(fmt::format("duplicate GPU: two ranks are on device {}", device));

  world->ranks[rank].device = device;
  if (!state().machine.has_nccl_transport) world->ranks[rank].error = ncclSystemError;
  if (has_all_ranks(*world)) rendezvous().worlds.erase(found);
  *comm = new ncclComm{world, rank, is_blocking};
  state().handles.insert(*comm);
  return add_start(*comm);
}

// NCCL itself never notices a CUDA error in work that it has already launched.
ncclResult_t progress_of(ncclComm& comm) {
  if (comm.late && comm.late->polls_left > 0) {
    --comm.late->polls_left;
    return ncclInProgress;
  }
  if (comm.late && !connect_nccl_group(comm.late->calls)) {
    if (std::chrono::steady_clock::now() - comm.late->ended < state().machine.patience) return ncclInProgress;
    violate("NCCL: a group hangs as it connects, for want of a call that never came");
  }
  if (const std::shared_ptr<LateGroup> late = std::exchange(comm.late, nullptr)) {
    late->starting.reset();
    const ncclResult_t status = launch_nccl_group(std::exchange(late->calls, {}));
    if (status != ncclSuccess) comm.own().error = status;
  }
  if (comm.own().error != ncclSuccess) return comm.own().error;
  if (!has_all_ranks(*comm.world)) return ncclInProgress;
  if (comm.is_finalized && !state().scheduler.poll(comm.own().last_work)) return ncclInProgress;
  comm.is_in_progress = false;
  return ncclSuccess;
}

}  // namespace

bool is_live_comm(ncclComm_t comm) {
  if (state().handles.contains(comm)) return true;
  refuse_nccl("a communicator is used that was never made, or is aborted or destroyed", ncclInvalidArgument);
  return false;
}

}  // namespace weir::simulator

using namespace weir::simulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* ncclGetErrorString(ncclResult_t result) {
  constexpr std::array texts{"no error",          "a CUDA call failed", "a system call failed",
                             "internal error",    "invalid argument",   "invalid usage",
                             "a peer has failed", "in progress"};
  return static_cast<std::size_t>(result) < texts.size() ? texts.at(result) : "unknown result";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  const std::lock_guard lock(state().mutex);
  return state().sticky != cudaSuccess ? cudaGetErrorString(state().sticky) : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::lock_guard lock(state().mutex);
  if (id == nullptr) return refuse_nccl("a unique id has nowhere to go", ncclInvalidArgument);
  const std::uint64_t number = ++rendezvous().ids_given;
  rendezvous().worlds[number] = std::make_shared<NcclWorld>(NcclWorld{number});
  *id = {};
  std::memcpy(id->internal, &number, sizeof(number));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return in_nccl_group([&] {
    const ncclConfig_t fresh = NCCL_CONFIG_INITIALIZER;
    const ncclConfig_t& given = config != nullptr ? *config : fresh;
    if (comm == nullptr) return refuse_nccl("a communicator has nowhere to go", ncclInvalidArgument);
    if (given.magic != fresh.magic || given.size != fresh.size)
      return refuse_nccl("a configuration was not made by NCCL_CONFIG_INITIALIZER", ncclInvalidArgument);
    if (given.blocking != fresh.blocking && given.blocking != 0 && given.blocking != 1)
      return refuse_nccl("blocking is neither 0 nor 1", ncclInvalidArgument);
    if (state().sticky != cudaSuccess || !state().machine.has_driver) return ncclUnhandledCudaError;
    return join_world(comm, size, id, rank, given.blocking != 0);
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* result) {
  const std::lock_guard lock(state().mutex);
  if (!is_live_comm(comm)) return ncclInvalidArgument;
  if (comm->grouped_by && comm->grouped_by != std::this_thread::get_id())
    return refuse_nccl("a communicator is polled while another thread is calling it");
  *result = progress_of(*comm);
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return in_nccl_group([&] {
    if (!is_live_comm(comm)) return ncclInvalidArgument;
    if (comm->is_in_progress || comm->is_finalized)
      return refuse_nccl("a communicator is finalized twice, or during another call", ncclInvalidArgument);
    comm->is_finalized = true;
    comm->is_in_progress = !comm->is_blocking;
    return comm->own().error;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return in_nccl_group([&] {
    if (comm == nullptr) return ncclSuccess;
    if (!is_live_comm(comm)) return ncclInvalidArgument;
    if (comm->is_in_progress)
      return refuse_nccl("a communicator is destroyed during another call", ncclInvalidArgument);
    return add_release(comm);
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return in_nccl_group([&] {
    if (comm == nullptr) return ncclSuccess;
    if (!is_live_comm(comm)) return ncclInvalidArgument;
    comm->own().is_aborted = true;
    if (comm->late) *comm->late = {.polls_left = comm->late->polls_left};
    return add_release(comm);
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
