#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/sites.hpp>

namespace weir::detail {

/// A plan's streams, registers and tasks, as each device of their meshes has them, and what joins the
/// processes. It is the same in every process. For a plan without meshes, in one process, rings and actors
/// are numbered as the registers and tasks are.
///
/// The proof takes a task's devices to fire as one. Each actor here needs no more than that firing does, and
/// a fence needs only what has just happened, so whatever was proved holds for them too. A pack or a send
/// needs only what its reader would have needed, and room that the reader's earlier firings have left.
struct Deployment {
  struct Lane {
    int stream = 0;
    Device device;
    /// None for a device that only sends in this stream's exchanges, and so has no arena and no order.
    std::optional<std::size_t> rank;
    std::map<int, std::size_t> actors;  ///< By task.
    int process = 0;
    /// If set, this is no device's lane, but the one that packs and sends for that process.
    std::optional<int> link_to;
  };

  struct Ring {
    enum class Kind : std::uint8_t {
      planned,  ///< One device's part of a register.
      parcel,   ///< What one target of an exchange needs from another process.
      mirror,   ///< Has the tokens of a ring of another process.
    };

    bool is_in(int any) const { return any == process || std::ranges::count(other_processes, any) > 0; }

    std::string name;
    Kind kind = Kind::planned;
    int reg = 0;  ///< For a parcel, that of its first piece.
    std::size_t rank = 0;
    std::size_t lane = 0;
    int process = 0;
    /// For what the session supplies on the host: the others that read it, and supply it for themselves.
    std::vector<int> other_processes;
    std::int64_t depth = 1;
    std::int64_t initial_tokens = 0;
    std::int64_t slot_bytes = 0;
    /// All slots are one memory, which changes only in a step that refreshes the constants.
    bool is_constant = false;
    bool is_supplied = false;  ///< By the session.
  };

  struct Port {
    std::size_t ring = 0;
    std::int64_t phases = 1;
    /// Among the task's inputs, or its outputs. None for a port that the task does not have.
    std::optional<int> number;
    std::size_t lane = 0;  ///< Whose work touches the slots.
  };

  /// The box that a conversion's target has in common with one of its sources, as a parcel holds it.
  struct Piece {
    int kernel = 0;
    std::size_t source = 0;
    std::size_t parcel = 0;  ///< Among the actor's ports without a number.
    std::int64_t offset = 0;
  };

  struct Actor {
    enum class Part : std::uint8_t {
      shard,  ///< One device's share of a task.
      gang,   ///< All that one process does of an exchange between GPUs.
      fence,  ///< Holds a device back until the others have finished reading its memory.
      pack,   ///< Fills a parcel for the shard of `rank`.
      send,   ///< Copies its second input to that ring's mirror. Its task is one that reads the mirror.
    };

    bool runs_kernels() const { return part == Part::shard || part == Part::gang; }

    std::string name;
    Part part = Part::shard;
    int task = 0;
    std::size_t rank = 0;
    int process = 0;
    std::int64_t firings = 1;  ///< In a step.
    std::vector<std::size_t> lanes;
    std::vector<Port> inputs;
    std::vector<Port> outputs;
    std::vector<Piece> pieces;
    /// The actor that takes the next turn, before the order goes on.
    std::optional<std::size_t> fence;
  };

  explicit Deployment(const proto::Plan& plan, const Sites& sites = {});

  /// What a process needs for a ring, beyond its arenas and variables.
  std::int64_t extra_bytes(const proto::Plan& plan, const Ring& ring, int process) const;

  std::vector<Lane> lanes;
  std::vector<Ring> rings;
  std::vector<Actor> actors;
};

/// The thread that runs a lane's actors: one for a CPU device or a link, and one for each kind of stream on a
/// GPU.
std::string thread_name(const proto::Plan& plan, const Deployment::Lane& lane);

}  // namespace weir::detail
