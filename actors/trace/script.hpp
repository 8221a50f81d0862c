#pragma once

#include <cstdint>
#include <vector>

#include <weir/actors/trace/recording.hpp>

namespace weir::detail::trace {

/// The work of a traced run, without its timing: what each firing cost, and the orders that bind them.
struct Script {
  struct Firing {
    float cost = 0;
    bool took = true;
    bool gave = true;
    bool is_ordered = false;
  };

  /// A node's firings, over all its replicas, from these counts on.
  struct Role {
    std::uint64_t takes = 0;
    std::uint64_t gives = 0;
    std::vector<Firing> firings;
    bool is_awaited = false;  ///< The time runs until its last firing. The other nodes may be working ahead.
  };

  /// The program starts a job's sources some time after this firing.
  struct Gate {
    std::uint32_t job = 0;
    std::uint32_t node = 0;
    std::uint32_t firing = 0;
    double delay = 0;
  };

  /// A place in a stream's schedule, or in the calls of one of the program's threads.
  struct Turn {
    std::uint32_t node = 0;
    std::uint32_t firing = 0;
    float program_time = 0;  ///< After the turn before.
  };

  /// From when an actor can fire until it does, on average.
  struct Delays {
    double on_same_thread = 0;
    double on_spinning_thread = 0;
    double on_sleeping_thread = 0;
  };

  std::vector<Role> roles;
  std::vector<std::vector<Turn>> orders;
  std::vector<Delays> delays;  ///< For each host.
  std::vector<Gate> gates;
  /// From a firing's end until other processes know of it. The costs of receives are what they took beyond
  /// that.
  double latency = 0;
  double share = 1;  ///< Of the wall time.
};

/// Takes the longest stretch in which no firings were dropped, and of a long one the middle.
Script script_of(const Recording& recording);

}  // namespace weir::detail::trace
