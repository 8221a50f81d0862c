#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "supervisor.hpp"

namespace weir::tool {

struct LocalJob {
  std::vector<std::string> command;
  int processes = 1;
  /// How long the ranks may take to end, after a signal that asks them to.
  std::chrono::duration<double> stop_timeout{30};
};

struct Attempt {
  Ending ending;
  bool was_asked_to_stop = false;
};

/// Runs the job once, on a free port and with a new secret. Meanwhile it labels the ranks' lines and passes
/// signals on. When it returns, every process that they started is gone.
Attempt run_once(const LocalJob& job, int restart_count);

}  // namespace weir::tool
