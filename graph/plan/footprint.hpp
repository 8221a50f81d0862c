#pragma once

#include <cstdint>
#include <map>

#include <weir/graph/plan/message.hpp>

/// What a plan holds in memory, and what it moves.
namespace weir::detail {

/// Where a stream's arena is, for one of its devices.
inline Device arena_device(const proto::Stream& stream, Device device) {
  return stream.kind() == proto::Stream::COPY_OUT ? Device{} : device;
}

/// What each device of its placement sets aside for a variable: room for the largest shard.
std::int64_t shard_bytes(const Type& whole, const Distribution& distribution);

/// For each register, whether a GPU copies from it.
std::vector<bool> read_by_gpus(const proto::Plan& plan);

/// The arenas and the variables.
std::map<Device, std::int64_t> memory_by_device(const proto::Plan& plan);
/// All of those, and the slots of the stages.
std::int64_t memory_bytes(const proto::Plan& plan);

/// What one run of a conversion moves between devices, at the largest shape.
std::int64_t traffic_bytes(const proto::Plan& plan, const proto::Kernel& kernel);
/// What they all move in a step. A register that one lone CPU reads from another has no conversion, and so
/// does not count, even if a session puts the two in different processes.
std::int64_t traffic_bytes(const proto::Plan& plan);

}  // namespace weir::detail
