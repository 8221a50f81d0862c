#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/network.hpp>
#include <weir/actors/tensor_ring.hpp>
#include <weir/actors/work.hpp>

namespace weir::detail {

/// Keeps a mirror ring's counts the same in two processes. The one that sends has the counts alone, with one
/// reader that stands for all of the other's. A region's arrival says *ready*, and a word says *free*.
class Mirror final : Links::Receiver {
 public:
  /// Every process makes one, so that their channels agree. The arguments must outlive it.
  Mirror(Links& links, const Deployment::Ring& place, int sender, TensorRing& ring,
         Network::Listener& listener);

  /// What the send actor does.
  std::unique_ptr<Work> make_send();
  /// A reader in this process has let go of the slot.
  void note_read(std::size_t slot);
  /// Has a firing for each region that comes in.
  Meter& arrivals() { return arrivals_; }

 private:
  class Send;

  void on_word(int from, std::string word) override;
  std::byte* place_for(int from, std::size_t bytes) override;
  void on_region(int from) override;

  Meter arrivals_;
  Links& links_;
  const Deployment::Ring& place_;
  int sender_;
  TensorRing& ring_;
  Network::Listener& listener_;
  Links::Channel channel_;
  std::vector<std::atomic<std::uint64_t>> reads_;  // By slot.
};

}  // namespace weir::detail
