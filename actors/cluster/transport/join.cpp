#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sstream>
#include <system_error>
#include <utility>

#include <weir/actors/cluster/transport/join_protocol.hpp>
#include <weir/register/error.hpp>
#include <weir/register/launcher.hpp>

namespace weir::detail::transport {
namespace {

// To be raised with every change to what follows the handshake, here or on any channel.
constexpr int protocol_version = 1;
constexpr std::uint32_t max_note_bytes = 1 << 20;

void check_cluster_options(const ClusterOptions& options) {
  if (options.processes < 1 || options.processes > JobStart::max_processes)
    throw RunError(
        fmt::format("a job has 1 to {} processes, not {}", JobStart::max_processes, options.processes));
  if (options.rank < 0 || options.rank >= options.processes)
    throw RunError(fmt::format("there is no rank {} among {} processes", options.rank, options.processes));
  if (options.processes > 1 && (options.port < 1 || options.port > 65535))
    throw RunError(fmt::format("rank 0's port must be from 1 to 65535, not {}", options.port));
}

}  // namespace

std::string wire_version() { return fmt::format("{}/{}", WEIR_VERSION, protocol_version); }

Mesh join(const ClusterOptions& options, const std::string& version) {
  check_cluster_options(options);
  if (options.processes == 1) return empty_mesh(options);
  return options.rank == 0 ? join_as_host(options, version) : join_as_guest(options, version);
}

std::string Claim::text() const {
  return fmt::format("{} {} {} {} {}\n", version, rank, processes, static_cast<char>(purpose), detail);
}

Claim Claim::parse(const std::string& text) {
  Claim claim;
  char purpose = 0;
  std::istringstream stream(text);
  stream >> claim.version >> claim.rank >> claim.processes >> purpose >> std::ws;
  std::getline(stream, claim.detail);
  claim.purpose = static_cast<Purpose>(purpose);
  return claim;
}

void Note::write(const Socket& socket) const {
  const auto size = static_cast<std::uint32_t>(std::min<std::size_t>(text.size(), max_note_bytes));
  std::string bytes(1 + sizeof size, static_cast<char>(kind));
  std::memcpy(&bytes[1], &size, sizeof size);
  socket.write(bytes.append(text, 0, size), Clock::now() + std::chrono::seconds(10));
}

Note Note::read(const Socket& socket, Deadline deadline) {
  std::uint32_t size = 0;
  const std::string head = socket.read(1 + sizeof size, deadline);
  std::memcpy(&size, &head[1], sizeof size);
  if (size > max_note_bytes) throw std::system_error(std::make_error_code(std::errc::bad_message));
  return {static_cast<Kind>(head[0]), socket.read(size, deadline)};
}

void require_secret(const ClusterOptions& options, const std::vector<Endpoint>& endpoints) {
  for (const Endpoint& endpoint : endpoints)
    if (options.secret.empty() && !endpoint.is_loopback())
      throw RunError(fmt::format(
          "{} is beyond loopback, so the job needs a secret; give every process the same one, in WEIR_SECRET "
          "or ClusterOptions::secret",
          endpoint.host()));
}

Door open_door(const ClusterOptions& options, const std::string& host, int port) {
  const std::vector<Endpoint> endpoints = Endpoint::look_up(host, port);
  require_secret(options, endpoints);
  for (const Endpoint& endpoint : endpoints) {
    try {
      return {Socket::listen(endpoint), options.secret, 2 * static_cast<std::size_t>(options.processes)};
    } catch (const std::system_error& error) {
      const std::error_code code = error.code();
      if (code == std::errc::address_not_available || code == std::errc::address_family_not_supported)
        continue;
      throw RunError(fmt::format(
          "rank {} cannot listen at {}: {}", options.rank, endpoint.text(),
          code == std::errc::address_in_use
              ? "the port is in use; choose another, or see whether two processes have been given rank 0"
              : code.message()));
    }
  }
  throw RunError(
      fmt::format("rank {} cannot listen at {}: that is not an address of this host", options.rank, host));
}

std::string whereabouts(const Door& door) {
  const Endpoint endpoint = door.endpoint();
  if (endpoint.is_wildcard())
    throw RunError(
        fmt::format("a process's own address must be one that the others can call, not {}", endpoint.host()));
  return fmt::format("{} {}", endpoint.host(), endpoint.port());
}

std::chrono::milliseconds patience(const ClusterOptions& options) {
  return std::max<std::chrono::milliseconds>(options.timeout, std::chrono::seconds(10));
}

Mesh empty_mesh(const ClusterOptions& options) {
  const auto size = static_cast<std::size_t>(options.processes);
  return {std::vector<Socket>(size), std::vector<Socket>(size)};
}

void connect_caller(Mesh& mesh, Door::Caller caller, const std::string& ticket) {
  const Claim claim = Claim::parse(caller.claim);
  const auto rank = static_cast<std::size_t>(claim.rank);
  if (claim.detail != ticket || rank >= mesh.words.size()) return;
  (claim.purpose == Claim::Purpose::words ? mesh.words : mesh.regions)[rank] = std::move(caller.socket);
}

std::vector<int> awaited(const Mesh& mesh, int rank) {
  std::vector<int> ranks;
  for (auto other = static_cast<std::size_t>(rank) + 1; other < mesh.words.size(); ++other)
    if (!mesh.words[other] || !mesh.regions[other]) ranks.push_back(static_cast<int>(other));
  return ranks;
}

std::string name_ranks(const std::vector<int>& ranks) {
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(ranks, ", "));
}

}  // namespace weir::detail::transport
