#pragma once

#include <deque>
#include <vector>

#include <weir/actors/resources.hpp>
#include <weir/actors/step.hpp>
#include <weir/actors/tensor_ring.hpp>
#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {

/// The past versions of a variable in an `ssp` ring, between steps.
struct PastVersions {
  std::string variable;
  /// Newest first.
  std::vector<ShardedArray> versions;
  /// If not, the job's next step begins by filling them from the variable.
  bool are_filled = false;
};

/// The session's part as a producer: it supplies the rings of feeds, variables and their histories.
class StepSources {
 public:
  /// The arguments must outlive it.
  StepSources(const proto::Plan& plan, const Deployment& deployment, std::deque<TensorRing>& rings,
              Resources& resources);

  /// Gives the rows of the batch. Throws `Error` for feeds that the job cannot take.
  std::int64_t check(const Tensors& feeds) const;
  void supply(const Tensors& feeds, Step& step);
  /// Returns once the devices are done with the caller's memory, for the step in this slot.
  void release(std::size_t slot);

  /// Both are for times when no step is running.
  std::vector<PastVersions> past_versions() const;
  /// Says that the caller has filled all the past versions of this variable.
  void note_filled(const Variable& variable);

 private:
  struct Feed {
    const proto::Register* reg = nullptr;
    TensorRing* ring = nullptr;
    bool is_read_by_cpu = false;
    bool is_read_by_gpu = false;
  };
  struct State {
    const proto::Register* reg = nullptr;
    TensorRing* ring = nullptr;  // Null in another process.
    bool is_supplied = false;
    Variable* variable = nullptr;
    Variable::Copy* copy = nullptr;
    std::size_t rank = 0;
    Device device;
    std::uint64_t seen = 0;  // The variable's version, or for a history its resets, at the job's last step.
  };

  static bool is_history(const State& state) { return state.reg->kind() == proto::Register::HISTORY; }
  void restart_history(State& state);

  const proto::Plan& plan_;
  Devices& devices_;
  std::vector<Feed> feeds_;
  std::vector<State> states_;
};

}  // namespace weir::detail
