#pragma once

#include <array>
#include <span>

#include <weir/register/device.hpp>

namespace weir::detail {

namespace proto {
class Plan;
class Stage;
}  // namespace proto

/// Which process has each device. The devices of a kind are dealt out in order, a run of them to each.
class Sites {
 public:
  /// One process, with every device.
  Sites() = default;
  /// With `devices_each` 0, the devices up to the plans' highest number are shared out evenly. Otherwise
  /// throws `Error` if the plans need more than that makes.
  Sites(std::span<const proto::Plan* const> plans, int processes, int rank, int devices_each = 0);

  int processes() const { return processes_; }
  /// This process's.
  int rank() const { return rank_; }

  int process_of(Device device) const;
  /// That of its device, or else 0. Every process gets the items of an outlet, which counts as in 0 too.
  int process_of(const proto::Stage& stage) const;
  bool is_here(Device device) const { return process_of(device) == rank_; }
  /// The first device of the same kind in the same process.
  Device first_beside(Device device) const;

 private:
  int count_of(Device device) const { return counts_[static_cast<std::size_t>(device.kind)]; }

  int processes_ = 1;
  int rank_ = 0;
  std::array<int, 2> counts_{1, 1};  // By kind.
};

}  // namespace weir::detail
