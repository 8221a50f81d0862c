#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <optional>

#include <weir/kernels/cores.hpp>
#include <weir/kernels/cpu/machine.hpp>
#include <weir/register/launcher.hpp>

namespace weir::detail::cpu_kernels {
namespace {

// The first two numbers in a file. One that is missing, or is the word "max", reads as 0.
std::array<std::int64_t, 2> numbers_in(const std::string& path) {
  std::array<std::int64_t, 2> numbers{};
  std::ifstream(path) >> numbers[0] >> numbers[1];
  return numbers;
}

void limit_cores(Allowance& allowance, std::int64_t quota, std::int64_t period) {
  if (quota <= 0 || period <= 0) return;
  allowance.cores = static_cast<int>(std::min<std::int64_t>(allowance.cores, (quota - 1) / period + 1));
}

void limit_memory(Allowance& allowance, std::int64_t bytes) {
  if (bytes > 0) allowance.memory_bytes = std::min(allowance.memory_bytes, static_cast<std::size_t>(bytes));
}

// A group has the files of only one version, and of only its own controllers.
void apply_group(Allowance& allowance, const std::string& folder) {
  const auto [quota, period] = numbers_in(folder + "/cpu.max");
  limit_cores(allowance, quota, period);
  limit_cores(allowance, numbers_in(folder + "/cpu.cfs_quota_us")[0],
              numbers_in(folder + "/cpu.cfs_period_us")[0]);
  limit_memory(allowance, numbers_in(folder + "/memory.max")[0]);
  limit_memory(allowance, numbers_in(folder + "/memory.limit_in_bytes")[0]);
}

int affinity_cores() {
  std::array<cpu_set_t, 8> mask{};  // One set holds only 1024 cores.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) return CPU_COUNT_S(sizeof(mask), mask.data());
  return static_cast<int>(std::max(sysconf(_SC_NPROCESSORS_ONLN), 1L));
}

// What follows `key` in the first entry that starts with it.
std::optional<std::string> entry_in(const std::string& path, std::string_view key, char separator) {
  std::ifstream file(path);
  for (std::string entry; std::getline(file, entry, separator);) {
    if (entry.starts_with(key)) return entry.substr(key.size());
  }
  return std::nullopt;
}

// Of a mask such as "ff,0000000f".
int bits_in(std::string_view mask) {
  int bits = 0;
  for (const char& letter : mask) {
    unsigned digit = 0;
    std::from_chars(&letter, &letter + 1, digit, 16);
    bits += std::popcount(digit);
  }
  return bits;
}

}  // namespace

Allowance cgroup_allowance(const std::string& membership, const std::string& mount) {
  Allowance allowance;
  std::ifstream lines(membership);
  std::string number;
  std::string controllers;  // None in v2. In v1 they name the folder that their hierarchy is mounted on.
  std::string group;
  while (std::getline(lines, number, ':') && std::getline(lines, controllers, ':') &&
         std::getline(lines, group)) {
    std::string root = mount;
    root.append("/").append(controllers);
    // A container often sees its own group as the root, under a path that only the host has.
    apply_group(allowance, root);
    for (; group.size() > 1 && group.starts_with('/'); group.erase(group.rfind('/'))) {
      apply_group(allowance, root + group);
    }
  }
  return allowance;
}

int launcher_cores(const std::string& proc, int parent, std::string_view rank_variable) {
  const std::string assignment = std::string(rank_variable) + '=';
  const auto file = [&](const std::string& id, const char* name) { return proc + '/' + id + '/' + name; };
  std::string id = std::to_string(parent);
  while (entry_in(file(id, "environ"), assignment, '\0'))
    id = entry_in(file(id, "status"), "PPid:\t", '\n').value_or("0");
  return bits_in(entry_in(file(id, "status"), "Cpus_allowed:", '\n').value_or(""));
}

int share_of_cores(int own, int launcher, int quota, int processes) {
  return std::clamp(std::min(std::max(own, launcher), quota) / processes, 1, own);
}

Allowance machine_allowance() {
  Allowance allowance = cgroup_allowance("/proc/self/cgroup", "/sys/fs/cgroup");
  const JobStart start = find_job_start();
  const int processes = start.process.local_count;
  const int launcher = processes > 1 ? launcher_cores("/proc", getppid(), start.rank_variable) : 0;
  allowance.cores = share_of_cores(affinity_cores(), launcher, allowance.cores, processes);
  limit_memory(allowance, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  return allowance;
}

}  // namespace weir::detail::cpu_kernels

int weir::available_cores() { return detail::cpu_kernels::machine_allowance().cores; }
