#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <weir/actors/snapshot.hpp>
#include <weir/graph/costs.hpp>
#include <weir/graph/plan.hpp>

namespace weir {

namespace detail::trace {
struct Recording;
}  // namespace detail::trace

/// A change to a traced run, by the names in its summary.
struct WhatIf {
  std::map<std::string, int> depths{};
  std::map<std::string, int> replicas{};
  /// How many times as fast an actor is, or every actor of a stream.
  std::map<std::string, double> speedups{};
  /// That the pool may use. 0 keeps them.
  int cores = 0;

  /// Deals the devices out to this many processes, each on a host like the traced one. 0 keeps them. It needs
  /// a bandwidth, unless it is 1 or the traced number.
  int processes = 0;
  /// Of each link from one process to another, in bytes a second. 0 keeps what was measured.
  double bandwidth = 0;
  /// One way, in seconds. Without it, what was measured, or 0.
  std::optional<double> latency{};
  /// What an item of a stage takes on a link. A bandwidth needs it for those that cross and hold memory, such
  /// as tensors and strings.
  std::map<std::string, double> item_bytes{};
};

struct Prediction {
  double seconds = 0;
  double speedup = 1;  ///< The traced time, divided by that.
  /// The share of the traced time that the replay covers, and that stands for the rest.
  double replayed_share = 1;
};

/// Where a run's time went, why, and what to change. Control characters in names, and bytes that are not
/// UTF-8, are written as \xNN.
struct TraceSummary {
  enum class Limit : std::uint8_t {
    stage,     ///< The bottleneck's own work.
    source,    ///< The same, where it is a source.
    depth,     ///< The bottleneck's register is too shallow.
    cut,       ///< The bottleneck's device has more than its share of the model.
    cores,     ///< The pool is busy, and no one stage is to blame.
    program,   ///< The program's code between its calls of the session.
    handover,  ///< Passing work from one firing to the next takes longer than the firings.
    link,      ///< The links between the processes are too slow.
  };

  /// In seconds. The percentiles are within 2%.
  struct Spread {
    double mean = 0;
    double p50 = 0;
    double p90 = 0;
    double p99 = 0;
    double max = 0;
  };

  struct Wait {
    WaitCause cause = WaitCause::input;
    std::string on;  ///< As `Snapshot::Actor::waits_on`.
    double seconds = 0;
  };

  /// A task, or a stage with all its replicas. Busy and waiting times are the replicas' means, and add up to
  /// the wall time.
  struct Actor {
    std::string name;
    std::string where;
    std::string stream;
    int replicas = 1;
    std::uint64_t firings = 0;
    double busy_seconds = 0;
    double transfer_seconds = 0;  ///< The part of that which only moved data.
    Spread firing;
    std::vector<Wait> waits;  ///< The longest first.
  };

  /// A device, the pool, or the threads of a blocking stage. Times are the means of its threads.
  struct Stream {
    std::string name;
    int threads = 1;
    double busy_seconds = 0;
    double transfer_seconds = 0;
    double bubble = 0;  ///< The share of the wall time in which it was idle.
  };

  struct Register {
    std::string name;
    std::uint64_t depth = 0;
    double mean_occupancy = 0;
    std::uint64_t peak_occupancy = 0;
  };

  /// From a source's giving an item to a sink's finishing with it, or from a step's submission to its end.
  struct Latency {
    std::string name;
    Spread seconds;
  };

  struct Share {
    std::string name;
    std::uint64_t count = 0;
    double seconds = 0;
  };

  /// The chain of firings, each of which held up the next, that leads to the run's last result.
  struct CriticalPath {
    std::vector<Share> actors;    ///< The largest first.
    double handover_seconds = 0;  ///< Between one firing and the next.
    /// The part of all that which each link took, in transfers or between firings. The largest first.
    std::vector<Share> links;
  };

  struct Advice {
    std::string text;
    WhatIf change;
    Prediction prediction;
  };

  double wall_seconds = 0;  ///< From the first firing to the last.
  std::uint64_t firings = 0;
  std::uint64_t dropped_firings = 0;
  std::string defect;         ///< Why the file was not read to a proper end; empty if it was.
  std::string caveat;         ///< Why the verdict and the predictions are unreliable; empty if they are not.
  double replayed_share = 1;  ///< As in `Prediction`.

  std::string bottleneck;  ///< An actor's name; empty if nothing fired.
  Limit limit = Limit::stage;
  std::string verdict;
  std::vector<Advice> advice;  ///< What answers the verdict comes first.

  std::vector<Actor> actors;
  std::vector<Stream> streams;  ///< The devices first, by their numbers.
  std::vector<Register> registers;
  std::vector<Latency> latencies;
  CriticalPath critical_path;
  std::vector<Share> ranges;   ///< The largest first. A range includes those inside it.
  std::vector<Share> kernels;  ///< The largest first.
};

/// A recorded run. Immutable, cheap to copy, and safe to share between threads.
class Trace {
 public:
  /// Reads a trace, gzipped or not, as far as it is whole. Throws `FormatError`, naming the file, for one
  /// that is missing, empty, foreign, newer, or damaged at its start. The file of one of several processes is
  /// merged with the others, which must be beside it.
  static Trace load(const std::filesystem::path& path);
  /// Merges the files that the processes of one session wrote, in any order and under any names. Ranks that
  /// are left out are named in the summary's `defect`. Throws as `load` does, and for files that do not
  /// belong together.
  static Trace merge(const std::vector<std::filesystem::path>& paths);

  TraceSummary summary() const;
  /// Replays the measured costs under a change. Throws `Error` for an unknown name, a value that cannot be,
  /// or depths that deadlock.
  Prediction whatif(const WhatIf& change) const;
  /// For `CompileOptions::costs`.
  Costs costs() const;
  /// The session's plans, as `Plan::load` would give them.
  std::vector<Plan> plans() const;
  /// Writes it as one file, in which Perfetto shows all the processes. Throws `Error` with the path and the
  /// cause.
  void save(const std::filesystem::path& path) const;
  /// Writes one HTML page that needs no network. Throws `Error` with the path and the cause.
  void write_report(const std::filesystem::path& path) const;

 private:
  explicit Trace(std::shared_ptr<const detail::trace::Recording> recording);

  std::shared_ptr<const detail::trace::Recording> recording_;
};

/// The enumerator's name.
std::string_view to_string(TraceSummary::Limit limit);
/// The verdict and the advice, and then tables of the largest entries.
std::string to_string(const TraceSummary& summary);
std::ostream& operator<<(std::ostream& out, const TraceSummary& summary);
/// One object on one line, with the fields' own names.
std::string to_json(const TraceSummary& summary);
/// What got slower or faster, and where.
std::string describe_difference(const TraceSummary& before, const TraceSummary& after);

}  // namespace weir
