#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

/// Why an actor is not firing. Where several hold, the first of `input`, `room`, `order` and `stream` counts.
enum class WaitCause : std::uint8_t {
  input,       ///< A register that it reads is empty.
  room,        ///< A register that it writes is full.
  order,       ///< Its stream's schedule puts another task first.
  stream,      ///< It could fire, but its thread is busy or still waking.
  program,     ///< The program has yet to start, submit, push or pull.
  finished,    ///< Its stream of items has ended.
  unrecorded,  ///< Only in a trace: firings from this time are missing.
  link,        ///< What it needs has yet to come from another process.
};

/// The enumerator's name.
std::string_view to_string(WaitCause cause);

/// A running session's counters, and what each actor is doing. The actors are looked at one after another,
/// without stopping them. With several jobs, names begin with the job's and a slash. With several processes,
/// it has what is in this one.
struct Snapshot {
  struct Actor {
    std::string name;
    int replica = 0;
    std::string where;  ///< The user's file and line, for a stage.
    std::uint64_t firings = 0;
    double busy_seconds = 0;
    /// Nothing while it is firing.
    std::optional<WaitCause> waits_for;
    /// The register, the task whose turn it is, the stream, or the link.
    std::string waits_on;
    /// Set by the watchdog, on an actor that has been in one firing for too long.
    bool is_stuck = false;
  };

  struct Register {
    std::string name;
    std::uint64_t depth = 0;
    std::uint64_t occupancy = 0;
  };

  std::vector<Actor> actors;
  std::vector<Register> registers;
};

/// One line for each actor.
std::string to_string(const Snapshot& snapshot);
std::ostream& operator<<(std::ostream& out, const Snapshot& snapshot);

}  // namespace weir
