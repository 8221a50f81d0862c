#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <weir/actors/cluster/transport/door.hpp>
#include <weir/actors/cluster/transport/join.hpp>

// Rank 0 is the host, and the others are its guests:
//
//   1. Each guest calls the host, and is told who is `missing` until the `roster` says where all listen.
//   2. Each calls every lower rank twice, for words and for regions, and lets the higher ranks in.
//   3. Each asks the `time` if its clock is another, and says `ready`. Once all have, the host says `go`.
//
// A guest's `failure` goes to the host, which tells everybody the first that it knows.

namespace weir::detail::transport {

/// What a caller says about itself at a door.
struct Claim {
  enum class Purpose : char { join = 'j', words = 'w', regions = 'r' };

  std::string version;
  int rank = 0;
  int processes = 0;
  Purpose purpose = Purpose::join;
  /// To join, the host and the port where it listens. Otherwise the roster's ticket, which tells this job
  /// from others with the same secret.
  std::string detail{};

  std::string text() const;
  static Claim parse(const std::string& text);
};

/// What the host and a guest say to each other.
struct Note {
  enum class Kind : char { missing = 'm', roster = 'o', time = 't', ready = 'r', go = 'g', failure = 'f' };

  Kind kind;
  std::string text{};

  /// These throw as `Socket` does.
  void write(const Socket& socket) const;
  static Note read(const Socket& socket, Deadline deadline);
};

/// Stands in the roster for a host whose only door is the one that the guests have found.
constexpr const char* same_door = "- 0";

Mesh join_as_host(const ClusterOptions& options, const std::string& version);
Mesh join_as_guest(const ClusterOptions& options, const std::string& version);

/// Throws `RunError` if one of the endpoints is beyond loopback and there is no secret.
void require_secret(const ClusterOptions& options, const std::vector<Endpoint>& endpoints);
/// Listens at the first address of `host` that is this machine's. Throws `RunError`.
Door open_door(const ClusterOptions& options, const std::string& host, int port);
/// As the roster gives it. Throws `RunError` if the others could not call it.
std::string whereabouts(const Door& door);

/// How long a step may take once all the processes are known to run.
std::chrono::milliseconds patience(const ClusterOptions& options);
Mesh empty_mesh(const ClusterOptions& options);
/// Takes the caller into the mesh if it has the ticket.
void connect_caller(Mesh& mesh, Door::Caller caller, const std::string& ticket);
/// The ranks above `rank` that have yet to call.
std::vector<int> awaited(const Mesh& mesh, int rank);
/// Such as "rank 1" or "ranks 1, 3".
std::string name_ranks(const std::vector<int>& ranks);

}  // namespace weir::detail::transport
