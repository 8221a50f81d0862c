#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <weir/actors/trace/predictor.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/recast.hpp>
#include <weir/actors/trace/replay.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/limits.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

template <class Entries>
[[noreturn]] void fail_unknown(std::string_view what, const std::string& name, const Entries& entries) {
  constexpr int most_shown = 20;
  std::vector<std::string_view> names;
  for (int index = 0; index < std::min(entries.size(), most_shown); ++index)
    names.emplace_back(entries[index].name());
  fail(R"(the trace has no {} "{}"; it has "{}"{})", what, name, fmt::join(names, "\", \""),
       entries.size() > most_shown ? " and more" : "");
}

template <class Entries>
auto& named(std::string_view what, const std::string& name, Entries& entries) {
  const auto found = std::ranges::find(entries, printable(name), &Entries::value_type::name);
  if (found == entries.end()) fail_unknown(what, name, entries);
  return *found;
}

void expect_count(std::string_view what, const std::string& name, int count, std::int64_t most) {
  if (count < 1 || count > most)
    fail(R"(the {} of "{}" must be from 1 to {}, not {})", what, name, most, count);
}

// The compiler would give each replica room to work.
void set_replicas(Header& network, const std::string& name, int replicas) {
  Node& node = named("actor", name, *network.mutable_nodes());
  expect_count("replicas", name, replicas, max_replicas);
  if (node.kind() != Node::FUNCTION)
    fail("each firing of \"{}\" depends on the one before, so it cannot have replicas", name);
  node.set_replicas(replicas);
  for (const auto* ports : {&node.inputs(), &node.outputs()}) {
    for (const Port& port : *ports) {
      Register& reg = *network.mutable_registers(static_cast<int>(port.reg()));
      const auto wanted = std::min<std::uint64_t>(2 * port.tokens() * replicas + 1, most_slots_for_speed);
      if (!reg.depth_is_pinned()) reg.set_depth(std::max(reg.depth(), wanted));
    }
  }
}

void set_depth(Header& network, const std::string& name, int depth) {
  expect_count("depth", name, depth, max_rate);
  const std::string shown = printable(name);
  const auto is_free = [&](const Register& reg) {
    return reg.name() == shown && (reg.kind() == Register::ITEMS || reg.kind() == Register::TENSORS);
  };
  const auto reg = std::ranges::find_if(*network.mutable_registers(), is_free);
  if (reg == network.mutable_registers()->end())
    fail("the depth of \"{}\" follows from the job, and cannot be chosen",
         named("register", name, network.registers()).name());
  const std::uint32_t original =
      reg->has_original() ? reg->original() : reg - network.mutable_registers()->begin();
  for (std::uint32_t number = 0; Register & copy : *network.mutable_registers()) {
    if ((copy.has_original() ? copy.original() : number) == original) copy.set_depth(depth);
    ++number;
  }
}

void set_item_bytes(Header& network, const std::string& name, double bytes) {
  if (std::isnan(bytes) || bytes < 0 || bytes > 1e15)
    fail(R"(the items of "{}" must have from 0 to 10^15 bytes, not {})", name, bytes);
  Register& reg = named("register", name, *network.mutable_registers());
  if (reg.kind() != Register::ITEMS) fail(R"("{}" is not a stage, and its size follows from the job)", name);
  reg.set_slot_bytes(std::llround(bytes));
  reg.set_items_hold_resources(false);
}

void check_links(const WhatIf& change, std::uint32_t traced_processes) {
  if (change.processes < 0 || change.processes > max_processes)
    fail("the number of processes must be from 1 to {}, not {}", max_processes, change.processes);
  if (std::isnan(change.bandwidth) || (change.bandwidth != 0 && change.bandwidth < 1))
    fail("the bandwidth must be at least 1 byte a second, not {}", change.bandwidth);
  if (change.latency && (std::isnan(*change.latency) || *change.latency < 0 || *change.latency > 1e6))
    fail("the latency must be from 0 to 1000000 seconds, not {}", *change.latency);
  if (change.processes == 0 && traced_processes == 1 && (change.bandwidth > 0 || change.latency))
    fail("the trace is of one process, and has no links; say how many processes to predict for");
  if (change.bandwidth > 0) return;
  if (change.processes > 1 && std::cmp_not_equal(change.processes, traced_processes))
    fail("a prediction for {} processes needs the bandwidth of the links between them", change.processes);
  if (!change.item_bytes.empty()) fail("the sizes of items count only with a bandwidth");
}

void speed_up(const Header& network, std::vector<double>& speeds, const std::string& name, double factor) {
  if (std::isnan(factor) || factor < 1e-6 || factor > 1e6)
    fail(R"(the speed-up of "{}" must be from 0.000001 to 1000000, not {})", name, factor);
  const std::string shown = printable(name);
  bool is_known = false;
  for (std::size_t number = 0; const Node& node : network.nodes()) {
    const bool is_meant = node.name() == shown || host_of(network, node).name() == shown;
    speeds[number++] *= is_meant ? factor : 1;
    is_known |= is_meant;
  }
  if (!is_known) fail_unknown("actor", name, network.nodes());
}

}  // namespace

Predictor::Predictor(const Recording& recording) : recording_(recording), script_(script_of(recording)) {
  *network_.mutable_hosts() = recording.header.hosts();
  *network_.mutable_registers() = recording.header.registers();
  *network_.mutable_processes() = recording.header.processes();
  for (const Node& node : recording.header.nodes()) (*network_.add_nodes() = node).clear_kernels();
  unchanged_ = replay(script_, network_, std::vector<double>(network_.nodes_size(), 1), script_.latency);
}

std::optional<Prediction> Predictor::predict(const WhatIf& change) const {
  check_links(change, process_count(network_));
  Header network = network_;
  std::optional<Script> script;
  if (change.processes != 0 && std::cmp_not_equal(change.processes, process_count(network_))) {
    network = network_on(change.processes, recording_);
    script = recast(script_, network_, network);
  }
  for (const auto& [name, replicas] : change.replicas) set_replicas(network, name, replicas);
  for (const auto& [name, depth] : change.depths) set_depth(network, name, depth);
  for (const auto& [name, bytes] : change.item_bytes) set_item_bytes(network, name, bytes);
  if (change.bandwidth > 0)
    set_bandwidth(network, script ? *script : script.emplace(script_), change.bandwidth);
  std::vector<double> speeds(network.nodes_size(), 1);
  for (const auto& [name, factor] : change.speedups) speed_up(network, speeds, name, factor);
  if (change.cores != 0) expect_count("cores", "pool", change.cores, max_threads);
  const std::uint32_t cores = change.cores != 0 ? change.cores : recording_.header.cores();
  for (Host& host : *network.mutable_hosts()) {
    if (host.kind() == Host::POOL) host.set_threads(cores);
  }

  const std::optional<double> changed = replay(script ? *script : script_, network, speeds,
                                               change.latency ? 1e9 * *change.latency : script_.latency);
  if (!changed || !unchanged_) return std::nullopt;
  const double speedup = *changed > 0 && *unchanged_ > 0 ? *unchanged_ / *changed : 1;
  return Prediction{seconds(recording_.end - recording_.begin) / speedup, speedup, script_.share};
}

}  // namespace weir::detail::trace
