#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/devices.hpp>
#include <weir/boxing/nccl/nccl.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/deployment.hpp>

/// What the processes of a job settle about their GPUs as it starts. Those with links call them together.
namespace weir::detail {

/// The GPUs of one process: `cuda:first` and those that follow, up to the last that a plan uses.
struct GpuRun {
  int first = 0;
  int count = 0;
};

/// By process.
std::vector<GpuRun> gpu_runs(const std::vector<Plan>& plans, const Sites& sites);

/// Each process's ordinals for its run, from the identities of the GPUs that each sees. In the order of their
/// ranks they take the first that nobody has taken, so processes that see the same GPUs get different ones,
/// and one that sees GPUs of its own starts from 0. Throws `RunError` if some process is left too few.
std::vector<std::vector<int>> deal_gpus(const std::vector<GpuRun>& runs,
                                        const std::vector<std::vector<std::string>>& seen);

/// Leaves `devices` this process's GPUs, under the job's numbers. With none, it never opens the plug-in.
void claim_gpus(Links& links, const std::vector<GpuRun>& runs, Devices& devices);

/// The devices of each stream's exchanges between GPUs, in all processes.
std::map<int, std::vector<Device>> gang_devices(const Deployment& deployment);

/// Connects the cliques that reach across processes. `communicators` has one for each stream that has a gang
/// in this process. Throws `RunError` if any process fails meanwhile.
void join_cliques(Links& links, const proto::Plan& plan, const Deployment& deployment, const Sites& sites,
                  const std::map<int, std::unique_ptr<GpuCommunicator>>& communicators);

}  // namespace weir::detail
