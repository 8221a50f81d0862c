#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

#include <weir/actors/network.hpp>
#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {

/// When a process may start its part of an exchange between the GPUs of several. NCCL needs every GPU to get
/// them in one order, so the parts take turns, in that of `order_gangs`.
///
/// That is not enough. A part holds its stream until the other processes start theirs, and so holds up any
/// thread that waits for that stream, or that allocates, frees or loads a kernel. If the others need
/// something of that thread first, nothing moves. So a part also waits until this process has fired all that
/// the whole exchange needs. Then the earliest firing that is left, anywhere, is never held up. Likewise a
/// step's first part waits for the step before, since another process may want those results before it
/// submits again.
///
/// Any thread may call it.
class GangTurns {
 public:
  /// Throws as `order_gangs` does. The listener must outlive it.
  GangTurns(const proto::Plan& plan, const Deployment& deployment, int process, Network::Listener& listener);

  /// Whether this process has a part in any such exchange.
  bool has_any() const { return !turns_.empty(); }
  /// An actor that must fire before this one may, for these reasons.
  std::optional<std::size_t> blocker_of(std::size_t actor) const;
  /// For when a firing is over, with all that it does to rings and steps.
  void note_firing(std::size_t actor);

 private:
  struct Need {
    std::size_t actor = 0;
    std::int64_t firings = 0;  // In the turn's own step.
  };

  struct Turn {
    std::size_t actor = 0;
    std::vector<Need> needs;
  };

  struct Tally {
    bool takes_turns = false;
    bool is_needed = false;
    std::int64_t firings_in_step = 0;
    std::atomic<std::int64_t> fired = 0;
  };

  Network::Listener& listener_;
  std::vector<Turn> turns_;     // Of one step.
  std::vector<Tally> tallies_;  // By actor.
  std::atomic<std::int64_t> turns_taken_ = 0;
};

}  // namespace weir::detail
