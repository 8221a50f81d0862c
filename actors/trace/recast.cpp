#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <weir/actors/trace/board.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/recast.hpp>
#include <weir/actors/trace/topology.hpp>
#include <weir/actors/trace/validate.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/sites.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

constexpr std::uint64_t most_added_firings = 50'000'000;

// Gives parts to nodes that were not traced. Each passes on what the script writes to its inputs.
class Understudies {
 public:
  Understudies(const Header& network, Script& script) : network_(network), script_(script) {}

  void note_outputs(int number) {
    const Script::Role& role = script_.roles[number];
    const std::uint64_t gives = role.gives + std::ranges::count_if(role.firings, &Script::Firing::gave);
    for (const Port& port : network_.nodes(number).outputs()) {
      const Board::End end{
          .tokens = port.tokens(), .phases = port.phases(), .offset = register_at(port).initial_tokens()};
      written_[port.reg()] = {end.position(role.gives), end.position(gives)};
    }
  }

  // Returns false if an input has no writer yet.
  bool cast(int number) {
    Span firings{beyond, beyond};
    for (const Port& port : network_.nodes(number).inputs()) {
      if (register_at(port).kind() == Register::WINDOW) continue;
      const auto span = written_.find(port.reg());
      if (span == written_.end()) return false;
      firings.first = std::min(firings.first, span->second.first / port.tokens() * port.phases());
      firings.end = std::min(firings.end, span->second.end / port.tokens() * port.phases());
    }
    const std::uint64_t count = firings.end - firings.first;
    if (count > most_added_firings - added_)
      fail("the prediction needs more than the limit of {} transfers; record a shorter trace",
           most_added_firings);
    added_ += count;
    script_.roles[number] = {firings.first, firings.first, std::vector<Script::Firing>(count)};
    note_outputs(number);
    return true;
  }

 private:
  struct Span {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  const Register& register_at(const Port& port) const {
    return network_.registers(static_cast<int>(port.reg()));
  }

  const Header& network_;
  Script& script_;
  std::map<std::uint32_t, Span> written_;  // By register.
  std::uint64_t added_ = 0;
};

// The program's ends in other ranks follow rank 0's.
bool only_passes_on(const Header& network, const Node& node) {
  const Host& host = host_of(network, node);
  return is_on_link(node) || node.kind() == Node::PACK || (host.process() > 0 && host.kind() != Host::DEVICE);
}

// For each traced node, its number in the network, unless it is cast afresh. Stages may share a name.
std::vector<std::optional<std::uint32_t>> counterparts(const Header& traced, const Header& network) {
  std::multimap<std::pair<std::string, int>, std::uint32_t> vacant;
  for (std::uint32_t number = 0; const Node& node : network.nodes()) {
    if (!only_passes_on(network, node)) vacant.emplace(std::pair(node.name(), node.kind()), number);
    ++number;
  }
  std::vector<std::optional<std::uint32_t>> numbers;
  for (const Node& node : traced.nodes()) {
    const auto [first, end] = vacant.equal_range({node.name(), node.kind()});
    numbers.push_back(first == end ? std::nullopt : std::optional(vacant.extract(first).mapped()));
  }
  return numbers;
}

// Splits each register of items that another process reads, as the runtime does those of tensors. The readers
// go on holding the writer's slots too.
class Carriers {
 public:
  explicit Carriers(Header& network) : network_(network), writers_(network.registers_size()) {
    for (const Node& node : network.nodes()) {
      for (const Port& port : node.outputs()) writers_[port.reg()] = port;
      if (node.kind() == Node::SEND) hosts_[link_of(network, node)] = node.host();
    }
  }

  void add() {
    for (int number = 0, count = network_.nodes_size(); number < count; ++number) {
      Node& reader = *network_.mutable_nodes(number);
      const std::uint32_t process = process_of(network_, reader);
      for (Port port : std::vector(reader.inputs().begin(), reader.inputs().end())) {
        const Register& reg = network_.registers(static_cast<int>(port.reg()));
        if ((reg.kind() != Register::ITEMS && reg.kind() != Register::CALLS) || reg.process() == process)
          continue;
        if (reg.items_hold_resources()) {
          fail(
              R"(the items of "{}" cross to another process, and hold memory that the trace has not measured; give their size)",
              reg.name());
        }
        if (reg.slot_bytes() == 0 || !writers_[port.reg()]) continue;
        port.set_reg(wire_for(port.reg(), process));
        *reader.add_inputs() = port;
      }
    }
  }

 private:
  std::uint32_t wire_for(std::uint32_t number, std::uint32_t process) {
    const auto [entry, is_new] = wires_.try_emplace({number, process}, network_.registers_size());
    if (!is_new) return entry->second;
    const Register& reg = network_.registers(static_cast<int>(number));
    Register& wire = *network_.add_registers() = reg;
    wire.set_kind(Register::WIRE);
    wire.set_process(process);
    wire.set_original(number);
    wire.clear_initial_tokens();

    Node& send = *network_.add_nodes();
    send.set_kind(Node::SEND);
    send.set_host(host_for(reg.process(), process));
    send.set_replicas(1);
    Port& input = *send.add_inputs() = *writers_[number];
    (*send.add_outputs() = input).set_reg(entry->second);
    return entry->second;
  }

  std::uint32_t host_for(std::uint32_t from, std::uint32_t to) {
    const auto [entry, is_new] = hosts_.try_emplace(link_between(from, to), network_.hosts_size());
    if (!is_new) return entry->second;
    Host& host = *network_.add_hosts();
    host.set_name(link_name(entry->first));
    host.set_kind(Host::LINK);
    host.set_threads(1);
    host.set_process(from);
    return entry->second;
  }

  Header& network_;
  std::vector<std::optional<Port>> writers_;  // For each register.
  std::map<LinkNumber, std::uint32_t> hosts_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> wires_;  // By register and process.
};

}  // namespace

Header network_on(int processes, const Recording& recording) {
  const std::vector<Plan> plans = plans_of(recording);
  Header network =
      topology_of(plans, static_cast<int>(recording.header.cores()), Sites(protos_of(plans), processes, 0));
  for (Node& node : *network.mutable_nodes()) {
    node.clear_kernels();
    for (std::uint32_t replica = 0; replica < node.replicas(); ++replica) network.add_starts();
  }
  validate(network);
  return network;
}

Script recast(const Script& script, const Header& traced, const Header& network) {
  const std::vector<std::optional<std::uint32_t>> numbers = counterparts(traced, network);
  Script result{.latency = script.latency, .share = script.share};
  result.roles.resize(network.nodes_size());
  result.delays.resize(network.hosts_size());
  Understudies understudies(network, result);
  std::set<int> vacant;
  for (int number = 0; number < network.nodes_size(); ++number) {
    if (network.nodes(number).kind() != Node::AWAIT) vacant.insert(number);
  }
  for (int old = 0; old < traced.nodes_size(); ++old) {
    if (!numbers[old]) continue;
    const auto number = static_cast<int>(*numbers[old]);
    result.roles[number] = script.roles[old];
    result.delays[network.nodes(number).host()] = script.delays[traced.nodes(old).host()];
    understudies.note_outputs(number);
    vacant.erase(number);
  }
  while (std::erase_if(vacant, [&](int number) { return understudies.cast(number); }) > 0) {
  }

  for (const std::vector<Script::Turn>& order : script.orders) {
    std::vector<Script::Turn>& turns = result.orders.emplace_back();
    for (const Script::Turn& turn : order) {
      if (numbers[turn.node]) turns.push_back({*numbers[turn.node], turn.firing, turn.program_time});
    }
  }
  for (const Script::Gate& gate : script.gates) {
    if (numbers[gate.node]) result.gates.push_back({gate.job, *numbers[gate.node], gate.firing, gate.delay});
  }
  return result;
}

void set_bandwidth(Header& network, Script& script, double bandwidth) {
  const auto gang = std::ranges::find_if(network.nodes(), &Node::spans_processes);
  if (gang != network.nodes().end())
    fail(
        R"("{}" goes between the GPUs of several processes, and a replay cannot say how NCCL would use their links)",
        gang->name());
  const int traced_nodes = network.nodes_size();
  Carriers(network).add();
  script.roles.resize(network.nodes_size());
  script.delays.resize(network.hosts_size());
  Understudies understudies(network, script);
  for (int number = 0; number < network.nodes_size(); ++number) {
    const Node& node = network.nodes(number);
    if (number < traced_nodes) {
      understudies.note_outputs(number);
    } else {
      understudies.cast(number);
    }
    if (!is_on_link(node)) continue;
    const Port& wire = wire_of(node);
    const double bytes = static_cast<double>(network.registers(static_cast<int>(wire.reg())).slot_bytes()) *
                         static_cast<double>(wire.tokens());
    for (Script::Firing& firing : script.roles[number].firings)
      firing.cost = node.kind() == Node::SEND ? static_cast<float>(1e9 * bytes / bandwidth) : 0;
  }
}

}  // namespace weir::detail::trace
