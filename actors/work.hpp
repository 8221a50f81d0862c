#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/operand.hpp>
#include <weir/actors/step.hpp>
#include <weir/actors/stopwatch.hpp>
#include <weir/boxing/communicator.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {

/// What an actor does when it fires.
class Work {
 public:
  /// Where it does that. A gang has a party for each of its devices, and an arena for each rank of its
  /// stream, which is null if that is in another process.
  struct Setting {
    const Plan& plan;
    int task = 0;
    std::size_t rank = 0;
    Backend& backend;
    std::vector<Party> parties;
    std::vector<std::byte*> arenas;
    std::span<const Deployment::Piece> pieces;
  };

  virtual ~Work() = default;

  /// Enqueues one firing of a step. `stopwatch`, if any, gets a lap for each kernel.
  virtual void run(const HeldSlots& slots, Step& step, std::int64_t firing, Stopwatch* stopwatch) = 0;
  /// The kernel that ran last, such as "matmul (train.cpp:41)".
  virtual std::string describe_current() const = 0;
};

/// Points a task's kernels at the slots, and launches them. Throws `Error` if the plan lacks the code of a
/// user's operator.
std::unique_ptr<Work> make_kernel_list(const Work::Setting& setting);
/// Runs a bucket of conversions, through NCCL if there is such a communicator, and otherwise directly.
std::unique_ptr<Work> make_bucket(const Work::Setting& setting, Communicator* gang);
/// Copies the boxes that one target of such a bucket needs into a parcel.
std::unique_ptr<Work> make_pack(const Work::Setting& setting);

}  // namespace weir::detail
