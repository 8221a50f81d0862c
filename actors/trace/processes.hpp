#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include <weir/actors/trace/trace.pb.h>

/// The processes of a trace, and the links between them.
namespace weir::detail::trace {

inline constexpr int max_processes = 4096;

inline std::uint32_t process_count(const Header& header) { return std::max(header.processes_size(), 1); }

inline const Process& process_at(const Header& header, std::uint32_t rank) {
  return header.processes().empty() ? Process::default_instance() : header.processes(static_cast<int>(rank));
}

inline const Host& host_of(const Header& header, const Node& node) {
  return header.hosts(static_cast<int>(node.host()));
}

inline std::uint32_t process_of(const Header& header, const Node& node) {
  return host_of(header, node).process();
}

inline bool is_on_link(const Node& node) { return node.kind() == Node::SEND || node.kind() == Node::RECEIVE; }

/// One way between two processes, as the subject of a wait. From a process to itself, it is any that lead
/// there.
using LinkNumber = std::uint32_t;

inline LinkNumber link_between(std::uint32_t from, std::uint32_t to) { return from * max_processes + to; }

inline const Port& wire_of(const Node& end) {
  return end.kind() == Node::SEND ? end.outputs(0) : end.inputs(0);
}

/// For a send or a receive.
inline LinkNumber link_of(const Header& header, const Node& end) {
  const Register& wire = header.registers(static_cast<int>(wire_of(end).reg()));
  return link_between(header.registers(static_cast<int>(wire.original())).process(), wire.process());
}

inline std::string link_name(LinkNumber link) {
  const std::uint32_t from = link / max_processes;
  const std::uint32_t to = link % max_processes;
  return (from == to ? "links" : "link " + std::to_string(from)) + " to " + std::to_string(to);
}

}  // namespace weir::detail::trace
