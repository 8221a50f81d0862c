#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <system_error>

#include <weir/actors/cluster/transport/clock.hpp>
#include <weir/actors/cluster/transport/door.hpp>

namespace weir::detail::transport {

std::string clock_identity() {
  std::string boot;
  if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot)) return make_nonce();
  std::error_code no_time_namespaces;
  return boot + std::filesystem::read_symlink("/proc/self/ns/time", no_time_namespaces).string();
}

std::chrono::nanoseconds estimate_clock_offset(const std::function<std::chrono::nanoseconds()>& ask) {
  auto quickest = std::chrono::nanoseconds::max();
  std::chrono::nanoseconds offset{0};
  for (int trip = 0; trip < 16; ++trip) {
    const Clock::time_point start = Clock::now();
    const std::chrono::nanoseconds theirs = ask();
    const std::chrono::nanoseconds took = Clock::now() - start;
    if (took >= quickest) continue;
    quickest = took;
    offset = theirs - (start + took / 2).time_since_epoch();
  }
  return offset;
}

std::string in_seconds(std::chrono::milliseconds time) {
  return fmt::format("{:g} s", std::chrono::duration<double>(time).count());
}

}  // namespace weir::detail::transport
