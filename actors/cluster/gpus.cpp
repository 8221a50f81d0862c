#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <set>
#include <sstream>
#include <utility>

#include <weir/actors/cluster/gpus.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

using StreamClique = std::pair<int, std::vector<Device>>;

// In the order in which every process joins them.
std::set<StreamClique> spanning_cliques(const proto::Plan& plan, const Deployment& deployment,
                                        const Sites& sites) {
  std::set<StreamClique> cliques;
  const auto add = [&](int stream, const std::vector<Device>& devices) {
    const auto is_apart = [&](Device device) {
      return sites.process_of(device) != sites.process_of(devices[0]);
    };
    if (std::ranges::any_of(devices, is_apart)) cliques.emplace(stream, devices);
  };
  for (const auto& [stream, devices] : gang_devices(deployment)) add(stream, devices);
  for (const proto::Task& task : plan.tasks()) {
    if (!is_gang(plan, task)) continue;
    for (const proto::Kernel& kernel : task.kernels()) {
      const DType dtype = decode(kernel.conversion().whole()).dtype;
      for (const std::vector<Device>& team : nccl_teams(conversion_of(plan, kernel), dtype))
        add(task.stream(), team);
    }
  }
  return cliques;
}

// NCCL waits for ever for a rank that has died, and the links say so only to whoever is in a gather. So the
// processes keep meeting, even while they wait for NCCL, until all of them are done.
class RollCall {
 public:
  explicit RollCall(Links& links) : links_(links) {}

  void answer_if_due() {
    if (std::chrono::steady_clock::now() < last_ + std::chrono::milliseconds(50)) return;
    links_.gather("busy");
    last_ = std::chrono::steady_clock::now();
  }

  void await_the_others() {
    while (!std::ranges::all_of(links_.gather({}), &std::string::empty)) {
    }
  }

 private:
  Links& links_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace

std::vector<GpuRun> gpu_runs(const std::vector<Plan>& plans, const Sites& sites) {
  std::vector<GpuRun> runs(sites.processes());
  for (const Plan& plan : plans) {
    for (const proto::Stream& stream : proto_of(plan).streams()) {
      const Placement placement = placement_of(stream);
      for (const Device device : placement.devices()) {
        if (device.is_cpu()) continue;
        GpuRun& run = runs[sites.process_of(device)];
        run.first = sites.first_beside(device).index;
        run.count = std::max(run.count, device.index - run.first + 1);
      }
    }
  }
  return runs;
}

std::vector<std::vector<int>> deal_gpus(const std::vector<GpuRun>& runs,
                                        const std::vector<std::vector<std::string>>& seen) {
  std::vector<std::vector<int>> ordinals(runs.size());
  std::set<std::string> taken;
  for (std::size_t rank = 0; rank < runs.size(); ++rank) {
    std::vector<int>& own = ordinals[rank];
    for (int ordinal = 0; ordinal < std::ssize(seen[rank]) && std::ssize(own) < runs[rank].count; ++ordinal) {
      if (taken.insert(seen[rank][ordinal]).second) own.push_back(ordinal);
    }
    if (std::ssize(own) == runs[rank].count) continue;
    fail<RunError>(
        "too few GPUs: rank {} needs {} to have cuda:{}, but it sees {}, of which lower ranks have taken {}; "
        "check CUDA_VISIBLE_DEVICES, or spread the processes over more hosts",
        rank, runs[rank].count, runs[rank].first + runs[rank].count - 1, seen[rank].size(),
        seen[rank].size() - own.size());
  }
  return ordinals;
}

void claim_gpus(Links& links, const std::vector<GpuRun>& runs, Devices& devices) {
  const GpuRun& own = runs[links.rank()];
  if (own.count == 0) devices.forgo_gpus();
  if (std::ranges::count(runs, 0, &GpuRun::count) == std::ssize(runs)) return;

  const std::string word = own.count == 0 ? "" : fmt::to_string(fmt::join(devices.gpus().identities(), " "));
  std::vector<std::vector<std::string>> seen;
  for (const std::string& identities : links.gather(word)) {
    std::istringstream words(identities);
    seen.emplace_back(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>());
  }
  const std::vector<std::vector<int>> ordinals = deal_gpus(runs, seen);
  if (own.count > 0) devices.gpus().renumber(own.first, ordinals[links.rank()]);
}

std::map<int, std::vector<Device>> gang_devices(const Deployment& deployment) {
  std::set<std::size_t> lanes;
  for (const Deployment::Actor& actor : deployment.actors) {
    if (actor.part == Deployment::Actor::Part::gang) lanes.insert(actor.lanes.begin(), actor.lanes.end());
  }
  std::map<int, std::vector<Device>> devices;
  for (const std::size_t lane : lanes)
    devices[deployment.lanes[lane].stream].push_back(deployment.lanes[lane].device);
  return devices;
}

void join_cliques(Links& links, const proto::Plan& plan, const Deployment& deployment, const Sites& sites,
                  const std::map<int, std::unique_ptr<GpuCommunicator>>& communicators) {
  const std::set<StreamClique> cliques = spanning_cliques(plan, deployment, sites);
  if (cliques.empty()) return;

  // The process of a clique's first device makes its id. They are all of one size.
  std::vector<std::size_t> made(links.size());
  std::string own_ids;
  for (const auto& [stream, devices] : cliques) {
    ++made[sites.process_of(devices[0])];
    if (sites.is_here(devices[0])) own_ids += communicators.at(stream)->make_clique_id();
  }
  const std::vector<std::string> ids = links.gather(own_ids);

  RollCall roll_call(links);
  std::vector<std::size_t> used(links.size());
  for (const auto& [stream, devices] : cliques) {
    const int maker = sites.process_of(devices[0]);
    const std::size_t bytes = ids[maker].size() / made[maker];
    const std::string id = ids[maker].substr(used[maker]++ * bytes, bytes);
    if (std::ranges::any_of(devices, [&](Device device) { return sites.is_here(device); }))
      communicators.at(stream)->join(devices, id, [&] { roll_call.answer_if_due(); });
  }
  roll_call.await_the_others();
}

}  // namespace weir::detail
