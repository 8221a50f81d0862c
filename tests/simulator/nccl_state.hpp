#pragma once

// What the parts of the stand-in for NCCL share. The simulator's lock guards all of it.

#include <nccl.h>

#include <tuple>

#include "simulator/machine.hpp"

namespace weir::simulator {

/// One rank's call.
struct NcclCall {
  enum class Kind : std::uint8_t { send, receive, broadcast, all_gather, all_reduce, reduce, reduce_scatter };

  Kind kind = Kind::send;
  const void* from = nullptr;
  void* to = nullptr;
  std::size_t count = 0;
  ncclDataType_t type = ncclUint8;
  int peer = 0;  ///< Or the root.
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;

  bool is_collective() const { return kind != Kind::send && kind != Kind::receive; }
  const char* name() const;
  /// Of `count` elements.
  std::size_t bytes() const;
  /// What it reads and what it writes, either of which may be empty.
  std::pair<Access, Access> accesses(int rank, int ranks) const;
};

/// The calls that make up one collective, by rank, or a send and then its receive.
struct Meeting {
  std::vector<std::optional<NcclCall>> calls;
  std::size_t enqueued = 0;
  std::size_t arrived = 0;  ///< At the heads of their streams.
  bool is_done = false;
  bool is_broken = false;  ///< Only an abort ends it.
};

/// The ranks of a communicator.
struct NcclWorld {
  struct Rank {
    int device = -1;  ///< Negative until it joins.
    bool is_aborted = false;
    ncclResult_t error = ncclSuccess;
    Point last_work;
    std::map<std::pair<NcclCall::Kind, int>, std::uint64_t> transfers;  ///< So far, with each peer.
    std::uint64_t collectives = 0;
  };

  std::uint64_t number = 0;  ///< In its unique id.
  std::vector<Rank> ranks;
  std::size_t released = 0;
  /// Those that lack a call, by sender and receiver, which are -1 for a collective, and by number.
  std::map<std::tuple<int, int, std::uint64_t>, std::shared_ptr<Meeting>> meetings;
  /// The ranks that have asked for each connection, by sender and receiver likewise.
  std::map<std::pair<int, int>, std::set<int>> connections;
};

/// A group of a non-blocking communicator, which reaches its streams only after some polls. NCCL connects
/// ranks when they first communicate, so it also waits until its partners have ended a group that needs it.
struct LateGroup {
  std::vector<NcclCall> calls;
  std::size_t polls_left = 0;
  std::shared_ptr<void> starting;  ///< Shares `State::starting_groups` for as long as it has calls.
  std::chrono::steady_clock::time_point ended = std::chrono::steady_clock::now();
};

/// Records a violation, which spoils the thread's open group too.
ncclResult_t refuse_nccl(const std::string& what, ncclResult_t error = ncclInvalidUsage);
/// Whether it is alive; a violation if not.
bool is_live_comm(ncclComm_t comm);
/// Runs `body`, which adds to the thread's group, in a group of its own if none is open.
ncclResult_t in_nccl_group(const std::function<ncclResult_t()>& body);
/// These add to the thread's group.
ncclResult_t add_call(const NcclCall& call);
ncclResult_t add_start(ncclComm_t comm);
ncclResult_t add_release(ncclComm_t comm);

/// Asks for the connections that the calls need, and tells whether all their partners have too.
bool connect_nccl_group(const std::vector<NcclCall>& calls);
/// Puts the calls on their streams.
ncclResult_t launch_nccl_group(const std::vector<NcclCall>& calls);
/// Moves the data, once all have arrived.
void hold_meeting(const Meeting& meeting, const NcclWorld& world);

}  // namespace weir::simulator

struct ncclComm {  // NOLINT(readability-identifier-naming): NCCL's handle points to this.
  std::shared_ptr<weir::simulator::NcclWorld> world;
  int rank = 0;
  bool is_blocking = true;
  bool is_finalized = false;
  bool is_in_progress = false;  ///< Until a poll has seen the last call end.
  std::shared_ptr<weir::simulator::LateGroup> late;
  std::optional<std::thread::id> grouped_by;

  weir::simulator::NcclWorld::Rank& own() const { return world->ranks[rank]; }
};
