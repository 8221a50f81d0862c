// One of two processes, of which rank 0 makes large items as fast as it may and rank 1 takes them slowly.
// Takes the rank and the port, and prints the MiB that passed and the MiB by which its peak memory grew
// meanwhile.

#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include <weir/weir.hpp>

namespace {

using Load = std::pair<weir::Tensor, std::string>;

constexpr int loads = 800;
constexpr int loads_to_warm_up = 20;

std::int64_t peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

void flood(int rank, int port) {
  int passed = 0;
  std::size_t bytes = 0;
  std::int64_t warm_peak = 0;
  const auto count = [&](const Load& load) {
    bytes += load.first.bytes().size() + load.second.size();
    if (++passed == loads_to_warm_up) warm_peak = peak_mib();
  };
  const auto make = [&]() -> std::optional<Load> {
    if (passed == loads) return std::nullopt;
    Load load(weir::Tensor({464, 1024}, weir::DType::u8), std::string(std::size_t{48} * 1024, 'x'));
    std::fill_n(static_cast<char*>(load.first.address()), load.first.bytes().size(), 'y');
    count(load);
    return load;
  };
  const auto take = [&](const Load& load) {
    count(load);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  };

  weir::Job job("flood");
  weir::sink("take", job.source("make", make, {.depth = 8}), take, {.placement = weir::cpu(1)});
  weir::Session(weir::compile(job), {.cluster = {.processes = 2, .rank = rank, .port = port}}).run_to_end();
  std::cout << (bytes >> 20U) << ' ' << peak_mib() - warm_peak << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    flood(std::stoi(argv[1]), std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
