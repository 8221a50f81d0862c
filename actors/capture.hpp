#pragma once

#include <weir/actors/engine.hpp>
#include <weir/formats/checkpoint_io.hpp>

namespace weir::detail {

/// As much of a session's state as the format holds, shared out among the crew. It reads the devices' memory,
/// so it is good only until the next step.
OutgoingCheckpoint capture(Resources& resources, const std::vector<Engine::JobAtRest>& jobs,
                           CheckpointFormat format, const Crew& crew);

/// The same, with this process's parts in host memory of their own. Throws `Error` if there is too little.
OutgoingCheckpoint copy_to_host(OutgoingCheckpoint checkpoint, Resources& resources);

}  // namespace weir::detail
