#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <weir/actors/session.hpp>

#include "support/command_line.hpp"

namespace example {

/// Without a folder, nothing is loaded or saved.
struct CheckpointFlags {
  std::string folder;
  std::int64_t seconds = 300;
};

void add_flags(CommandLine& line, CheckpointFlags& flags);

/// Loads the folder's checkpoint, if it has one. Gives the steps that `job` has done.
std::int64_t resume(weir::Session& session, std::string_view job, const CheckpointFlags& flags);

/// Calls `train`, and saves now and then while it runs, and when it returns. On SIGINT or SIGTERM it saves,
/// and then lets the signal end the process. Of several processes, rank 0 must get the signal.
void train_with_checkpoints(weir::Session& session, const CheckpointFlags& flags,
                            const std::function<void()>& train);

}  // namespace example
