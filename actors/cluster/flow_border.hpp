#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/cluster/route_end.hpp>
#include <weir/actors/flow_network.hpp>
#include <weir/actors/network.hpp>

namespace weir::detail {

/// Joins a job's flows to those of the other processes. It has a task for each of the flows' routes, and
/// tells every process of each reader that finishes, so that all agree on which stages are still wanted.
class FlowBorder final : public Network, Links::Receiver {
 public:
  /// Adds channels to `links`, which must be closed before this is destroyed. `listener` is that of `flows`,
  /// and knows these tasks by the numbers after theirs.
  FlowBorder(FlowNetwork& flows, Listener& listener, const std::atomic<bool>& stopping, Links& links);

  std::size_t size() const override { return ends_.size(); }
  Home home(std::size_t task) const override;
  /// Traces show the time between processes as the wait of the reader, so this one records nothing.
  Meter& meter(std::size_t /*task*/) override { return meter_; }
  std::optional<Wait> wait_of(std::size_t task) const override;
  Outcome advance(std::size_t task) override;

 private:
  void on_word(int from, std::string word) override;
  void announce_finished(int stage);
  void tell_ends(int stage, int process);

  Meter meter_;
  FlowNetwork& flows_;
  Links& links_;
  Links::Channel channel_;
  std::vector<std::unique_ptr<RouteEnd>> ends_;
};

}  // namespace weir::detail
