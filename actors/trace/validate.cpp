#include <algorithm>

#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/run.hpp>
#include <weir/actors/trace/validate.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/limits.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

constexpr std::uint64_t max_ports = std::uint64_t{1} << 24U;

void expect_within(std::string_view what, std::uint64_t value, std::uint64_t least, std::uint64_t most) {
  if (value < least || value > most) fail("{} is {}, and not from {} to {}", what, value, least, most);
}

void expect_index(std::string_view what, std::uint64_t index, int count) {
  if (std::cmp_greater_equal(index, count)) fail("there is no {} {}", what, index);
}

void make_printable(std::string* text) { *text = printable(*text); }

void validate_range(std::string* range) {
  expect_within("the nesting of a range", std::ranges::count(*range, '/'), 0, max_range_nesting - 1);
  make_printable(range);
}

void validate(Node& node, const Header& header) {
  expect_index("kind of node", node.kind(), Node::Kind_ARRAYSIZE);
  expect_index("job", node.job(), header.jobs_size());
  expect_index("host", node.host(), header.hosts_size());
  expect_within("a count of replicas", node.replicas(), 1, node.kind() == Node::FUNCTION ? max_replicas : 1);
  for (const auto* ports : {&node.inputs(), &node.outputs()}) {
    for (const Port& port : *ports) {
      expect_index("register", port.reg(), header.registers_size());
      expect_within("a rate", port.tokens(), 1, max_rate);
      expect_within("a rate", port.phases(), 1, max_rate);
    }
  }
  const auto is_wire = [&](const auto& ports) {
    return !ports.empty() && header.registers(static_cast<int>(ports[0].reg())).kind() == Register::WIRE;
  };
  if (is_on_link(node) && !is_wire(node.kind() == Node::SEND ? node.outputs() : node.inputs()))
    fail("an end of a link has no wire");
  make_printable(node.mutable_name());
  make_printable(node.mutable_where());
  validate_range(node.mutable_range());
  for (Kernel& kernel : *node.mutable_kernels()) {
    make_printable(kernel.mutable_signature());
    make_printable(kernel.mutable_where());
    validate_range(kernel.mutable_range());
  }
}

}  // namespace

void validate(Header& header) {
  expect_within("the count of cores", header.cores(), 1, max_ports);
  const auto processes = static_cast<int>(process_count(header));
  expect_within("the count of processes", processes, header.has_piece() ? 2 : 1, max_processes);
  expect_index("rank", header.piece().rank(), processes);
  for (const Process& process : header.processes())
    expect_within("a time", std::max(process.begin(), process.end()), 0, max_time);
  for (Job& job : *header.mutable_jobs()) make_printable(job.mutable_name());
  for (Host& host : *header.mutable_hosts()) {
    expect_index("kind of host", host.kind(), Host::Kind_ARRAYSIZE);
    expect_within("a count of threads", host.threads(), 1, max_ports);
    expect_index("rank", host.process(), processes);
    make_printable(host.mutable_name());
  }
  for (Register& reg : *header.mutable_registers()) {
    expect_index("kind of register", reg.kind(), Register::Kind_ARRAYSIZE);
    expect_within("a depth", reg.depth(), reg.kind() == Register::RESULTS ? 0 : 1, max_rate);
    expect_within("a count of initial tokens", reg.initial_tokens(), 0, reg.depth());
    expect_index("rank", reg.process(), processes);
    expect_index("register", reg.original(), header.registers_size());
    make_printable(reg.mutable_name());
  }
  std::uint64_t actors = 0;
  std::uint64_t ports = 0;
  for (Node& node : *header.mutable_nodes()) {
    validate(node, header);
    actors += node.replicas();
    ports += std::uint64_t{node.replicas()} * (node.inputs_size() + node.outputs_size());
  }
  expect_within("the count of actors", actors, header.starts_size(), header.starts_size());
  expect_within("the count of ports", ports, 0, max_ports);
}

}  // namespace weir::detail::trace
