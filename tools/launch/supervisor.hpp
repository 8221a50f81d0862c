#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "descriptor.hpp"

namespace weir::tool {

/// What one process of the job starts with.
struct RankSetting {
  std::vector<std::string> environment;
  /// Standard input, output and error. Where there is none, it shares the launcher's.
  std::array<Descriptor, 3> files;
  /// The limit on open files.
  rlimit file_limit{};
};

/// How the ranks ended.
struct Ending {
  /// The `errno` of a failure to start them.
  int start_error = 0;
  /// The first that failed, if any did, and what `waitpid` said of it.
  int failed_rank = -1;
  int wait_status = 0;
  /// Whether that one was killed because it was still running at the end of the stop time-out.
  bool is_overdue = false;
  /// The signal that was passed on, if it ended a rank. That is no failure.
  int obeyed_signal = 0;
};

/// A process that stands between the launcher and the ranks, so that there is one left to clean up if the
/// launcher is killed. It has a session of its own, so the terminal's signals reach the ranks only through
/// `pass_on`. It adopts whatever the ranks leave behind, and kills that before it ends.
class Supervisor {
 public:
  /// Forks, so the caller must have no other thread. It must have a `SignalQueue`. The new process closes
  /// `not_inherited`.
  Supervisor(const std::vector<std::string>& command, std::vector<RankSetting> ranks,
             std::chrono::duration<double> stop_timeout, std::span<const int> not_inherited);

  /// Sends the signal to each rank's process group.
  void pass_on(int signal) const;
  /// Can be read once the ranks have ended.
  int descriptor() const { return line_.number(); }
  /// Waits for that. Throws if the supervisor itself was killed.
  Ending finish();

 private:
  Descriptor line_;  // Signals go down it, and the ending comes back.
  pid_t id_ = 0;
};

}  // namespace weir::tool
