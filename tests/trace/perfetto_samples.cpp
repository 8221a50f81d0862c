// Writes the traces that check_perfetto.py reads into the folder that it is given.
#include <chrono>
#include <filesystem>
#include <iostream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <weir/weir.hpp>

namespace {

weir::Flow<int> count_to(weir::Job& job, int last, const weir::StageOptions& options = {}) {
  return job.source(
      "count", [last, n = 0]() mutable { return n < last ? std::optional(++n) : std::nullopt; }, options);
}

// Three steps of two micro-batches on two devices, fed by a slow stage with replicas.
weir::Job mixed() {
  weir::Job job("mixed");
  weir::Value x = job.input("x", {8});
  for (int stage = 0; stage < 2; ++stage) {
    job.on(weir::cpu(stage));
    const weir::NamedRange model = job.range("model");
    const weir::NamedRange layer = job.range("layer" + std::to_string(stage));
    x = weir::tanh(x * job.variable("w" + std::to_string(stage), {}, weir::init::constant(1)));
  }
  job.minimize(weir::mean(x), weir::Sgd{.rate = 0.1});
  job.output("y", x);

  const auto slow = [](int n) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return static_cast<float>(n);
  };
  const auto samples =
      weir::map("slow", count_to(job, 24, {.depth = 4}), slow, {.replicas = 2, .blocking = true});
  job.steps(weir::map("batch", weir::pack(samples, 8), [](const std::vector<float>& rows) {
    return weir::Tensors{{"x", weir::Tensor({8}, rows)}};
  }));
  return job;
}

// Many cheap firings, with a fork, a join and a filter, under a name that is not UTF-8.
weir::Job cheap() {
  weir::Job job("cheap");
  const auto numbers = count_to(job, 20'000);
  const auto doubled = weir::map("堰\"</script>\xff", numbers, [](int n) { return 2 * n; }, {.replicas = 3});
  const auto sums = weir::map("add", weir::zip(numbers, doubled), [](int a, int b) { return a + b; });
  weir::sink("end", weir::filter("odd", sums, [](int n) { return n % 2 == 1; }), [](int) {});
  return job;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc == 2 ? argv[1] : ".";
  weir::Session(weir::compile(mixed(), {.micro_batches = 2}),
                {.trace = {.path = folder / "mixed.trace", .kernels = true}})
      .run_to_end();
  weir::Session(weir::compile(cheap()), {.trace = {.path = folder / "cheap.trace"}}).run_to_end();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
