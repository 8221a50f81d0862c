#pragma once

#include <map>
#include <string>

#include <weir/actors/sharded_array.hpp>
#include <weir/formats/checkpoint.hpp>
#include <weir/formats/outgoing_checkpoint.hpp>

namespace weir::detail {

using NamedArrays = std::map<std::string, ShardedArray>;

/// Decides which process saves what. A tensor that some process has all of stays whole, and the parts of
/// any other are its shards. Each part gets one of the processes that have it: in weir's own format so as to
/// even out their work, and in the others the lowest, since it must then go to rank 0.
std::map<std::string, OutgoingCheckpoint::Entry> share_out(const NamedArrays& arrays, CheckpointFormat format,
                                                           const Crew& crew);

}  // namespace weir::detail
