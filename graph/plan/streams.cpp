#include <algorithm>
#include <array>
#include <set>

#include <weir/graph/operators/boxing.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/plan/sites.hpp>
#include <weir/graph/plan/streams.hpp>
#include <weir/graph/transfer.hpp>
#include <weir/kernels/cores.hpp>
#include <weir/register/launcher.hpp>

namespace weir::detail {
namespace {

// The session is not known yet, so the environment says which devices this process will have.
int cores_for_each(const std::set<Device>& busy_cpus, const proto::Plan& plan) {
  const Process process = this_process();
  const Sites sites = process.count == 1
                          ? Sites()
                          : Sites(std::array{&plan}, process.count, process.rank, devices_per_process());
  const auto here = std::ranges::count_if(busy_cpus, [&](Device device) { return sites.is_here(device); });
  return std::max(1, available_cores() / std::max(1, static_cast<int>(here)));
}

}  // namespace

StreamTable::StreamTable(proto::Plan& plan, const Graph& graph, const std::vector<Group>& groups,
                         const CompileOptions& options)
    : graph_(graph) {
  std::map<Placement, int> buckets;
  std::set<Device> busy_cpus;
  for (const Group& group : groups) {
    const Placement& placement = graph.header.stages[group.stage];
    const int turn =
        group.stream == proto::Stream::COLLECTIVE ? buckets[placement]++ % options.collectives.streams : 0;
    const bool is_new = streams_.emplace(group_keys_.emplace_back(placement, group.stream, turn), 0).second;
    if (is_new && is_on_cpu(placement))
      busy_cpus.insert(placement.devices().begin(), placement.devices().end());
  }
  add_holders();

  for (auto& [key, number] : streams_) {
    const auto& [placement, kind, turn] = key;
    number = plan.streams_size();
    proto::Stream& stream = *plan.add_streams();
    set_placement(stream, placement);
    stream.set_kind(kind);
  }
  const int threads = options.threads > 0 ? options.threads : cores_for_each(busy_cpus, plan);
  for (proto::Stream& stream : *plan.mutable_streams())
    stream.set_threads(is_on_cpu(placement_of(stream)) ? threads : 1);
}

void StreamTable::add_holders() {
  const auto hold = [&](const Placement& placement) {
    streams_.emplace(Key{placement, proto::Stream::COMPUTE, 0}, 0);
  };
  bool needs_host = streams_.empty();
  for (const Node& node : graph_.nodes()) {
    if (node.is(op::convert())) {
      hold(node.transfer->conversion.from().placement);
      hold(node.transfer->conversion.to().placement);
    } else if (node.is(op::input()) || node.is(op::variable())) {
      needs_host |= is_host(graph_.placement(node));
      if (!is_host(graph_.placement(node))) hold(graph_.placement(node));
    }
  }
  const auto is_on_host = [](const auto& entry) { return is_host(std::get<Placement>(entry.first)); };
  if (needs_host && std::ranges::none_of(streams_, is_on_host)) hold(Device{});
}

int StreamTable::of_stage(std::size_t stage) const {
  const auto found = streams_.find({graph_.header.stages[stage], proto::Stream::COMPUTE, 0});
  if (found != streams_.end()) return found->second;
  return std::ranges::find_if(streams_,
                              [](const auto& entry) { return is_host(std::get<Placement>(entry.first)); })
      ->second;
}

}  // namespace weir::detail
