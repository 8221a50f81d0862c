#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <weir/actors/cluster/options.hpp>
#include <weir/actors/cluster/transport/socket.hpp>

namespace weir::detail::transport {

/// Two authenticated connections to each other process, by rank. This process's own places are empty.
struct Mesh {
  std::vector<Socket> words;
  std::vector<Socket> regions;
  std::chrono::nanoseconds clock_offset{0};
};

/// Of weir and of its protocol, as one word.
std::string wire_version();

/// Meets the other processes at rank 0, and then connects to each. When it returns in any process, none is
/// listening any more. Throws `RunError`, with the same text in all that had reached rank 0.
Mesh join(const ClusterOptions& options, const std::string& version = wire_version());

}  // namespace weir::detail::transport
