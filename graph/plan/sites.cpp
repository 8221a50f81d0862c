#include <algorithm>

#include <weir/boxing/balance.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/sites.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

Sites::Sites(std::span<const proto::Plan* const> plans, int processes, int rank, int devices_each)
    : processes_(processes), rank_(rank) {
  if (devices_each < 0 || devices_each > Device::max_index + 1)
    fail("devices_per_process is {}, but must be from 0 to {}", devices_each, Device::max_index + 1);
  const bool is_fixed = devices_each > 0 && processes > 1;
  if (is_fixed) counts_.fill(devices_each * processes);
  const auto include = [&](const proto::Plan& plan, Device device) {
    if (is_fixed && device.index >= count_of(device)) {
      fail(
          "the job \"{}\" uses {}, but {} processes with {} devices each have only {}; start more processes, "
          "or raise devices_per_process",
          plan.name(), to_string(device), processes, devices_each, count_of(device));
    }
    counts_[static_cast<std::size_t>(device.kind)] = std::max(count_of(device), device.index + 1);
  };
  for (const proto::Plan* plan : plans) {
    for (const proto::Stream& stream : plan->streams()) {
      const Placement placement = placement_of(stream);
      for (const Device device : placement.devices()) include(*plan, device);
    }
    for (const proto::Stage& stage : plan->stages()) {
      if (stage.has_device()) include(*plan, decode(stage.device()));
    }
  }
}

// The inverse of `balanced_piece`.
int Sites::process_of(Device device) const {
  if (processes_ == 1) return 0;
  const int least = count_of(device) / processes_;
  const int longer = count_of(device) % processes_;
  const int in_longer = longer * (least + 1);
  return device.index < in_longer ? device.index / (least + 1) : longer + (device.index - in_longer) / least;
}

int Sites::process_of(const proto::Stage& stage) const {
  return stage.has_device() ? process_of(decode(stage.device())) : 0;
}

Device Sites::first_beside(Device device) const {
  return {device.kind,
          static_cast<int>(balanced_piece(count_of(device), processes_, process_of(device)).first)};
}

}  // namespace weir::detail
