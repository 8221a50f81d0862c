// Times building and compiling a job of many stages.
#include <fmt/core.h>

#include <chrono>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <weir/weir.hpp>

#include "support/command_line.hpp"

namespace {

// 48 layers on 8 stages x 16 replicas x 8 shares of each tensor. Compiling for GPUs needs none.
weir::Plan compile_for_meshes(int zero) {
  const auto shared = [](std::size_t axis) {
    return std::vector{weir::sbp::broadcast, weir::sbp::split(axis)};
  };
  weir::Job job("meshes");
  weir::Value x;
  for (int layer = 0; layer < 48; ++layer) {
    std::vector<int> devices(128);
    std::iota(devices.begin(), devices.end(), layer / 6 * 128);
    job.on(weir::cuda(devices).mesh({16, 8}));
    if (!x)
      x = weir::embedding("words", job.input("tokens", {512, 1024}, weir::DType::i32), 50'257, 4096,
                          {.sbp = shared(0)});
    const std::string name = "layer" + std::to_string(layer);
    const weir::Value hidden = weir::relu(weir::dense(name + ".up", x, 16'384, {.sbp = shared(0)}));
    x = x + weir::dense(name + ".down", hidden, 4096, {.sbp = shared(1)});
  }
  const weir::Value logits = weir::dense("head", x, 50'257, {.sbp = shared(0)});
  const weir::Value loss = weir::mean(
      weir::sparse_softmax_cross_entropy(logits, job.input("next", {512, 1024}, weir::DType::i32)));
  job.minimize(loss, weir::Adam{}, {.clip_norm = 1});
  job.output("loss", loss);
  return weir::compile(job, {.micro_batches = 32, .zero = zero});
}

struct Tower {
  std::int64_t layers = 100;
  std::int64_t micro_batches = 8;
  std::int64_t parts = 4;
  std::int64_t replicas = 1;
};

// Residual layers, which the compiler cuts itself.
weir::Plan compile_tower(const Tower& tower) {
  weir::Job job("tower");
  weir::Value x = job.input("x", {1 << 20, 64});
  for (std::int64_t layer = 0; layer < tower.layers; ++layer)
    x = x + weir::relu(weir::dense("layer" + std::to_string(layer), x, 64));
  job.minimize(weir::mean(x * x), weir::Adam{});
  weir::CompileOptions options{.micro_batches = static_cast<int>(tower.micro_batches)};
  std::vector<int> devices(tower.replicas);
  for (std::int64_t part = 0; part < tower.parts; ++part) {
    std::iota(devices.begin(), devices.end(), part * tower.replicas);
    options.stages.push_back(weir::cpu(devices));
  }
  return weir::compile(job, options);
}

weir::Plan build_and_compile(bool forks, std::int64_t stages) {
  weir::Job job("large");
  std::int64_t added = 2;  // The source and the sink.
  const auto name = [&] { return "stage" + std::to_string(added++); };
  const auto step = [&](const weir::Flow<int>& flow) {
    return weir::map(name(), flow, [](int n) { return n + 1; });
  };
  weir::Flow<int> flow = job.source("source", [] { return std::optional<int>(); });
  while (forks && added + 4 <= stages) {
    // Branches of unequal length, so that the compiler has depths to work out.
    const weir::Flow<int> left = step(flow);
    const weir::Flow<int> right = step(step(flow));
    flow = weir::map(name(), weir::zip(left, right), [](int a, int b) { return a ^ b; });
  }
  while (added < stages) flow = step(flow);
  weir::sink("sink", flow, [](int /*n*/) {});
  return weir::compile(job);
}

}  // namespace

int main(int argc, char** argv) {
  std::string shape = "chain";
  std::int64_t stages = 10'000;
  std::int64_t zero = 0;
  example::CommandLine line("bench-compile", "Times building and compiling a job of many stages.");
  line.text("shape", "NAME", shape, "chain (default), forks, tower, or meshes, which is 1,024 devices",
            {"chain", "forks", "tower", "meshes"});
  Tower tower;
  line.number("layers", tower.layers, 1, 100'000, "of the tower (default: 100)");
  line.number("micro-batches", tower.micro_batches, 1, 100'000, "of the tower (default: 8)");
  line.number("parts", tower.parts, 1, 1000, "that the tower is cut into (default: 4)");
  line.number("replicas", tower.replicas, 1, 1000, "of each part (default: 1)");
  line.number("zero", zero, 0, 3, "the ZeRO stage on the meshes (default: 0)");
  line.number("stages", stages, 2, 10'000'000, "in the job (default: 10000)");
  return line.run(argc, argv, [&] {
    const auto start = std::chrono::steady_clock::now();
    const weir::Plan plan = [&] {
      if (shape == "meshes") return compile_for_meshes(static_cast<int>(zero));
      return shape == "tower" ? compile_tower(tower) : build_and_compile(shape == "forks", stages);
    }();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    fmt::print("{{\"seconds\": {:.6f}}}\n", taken.count());
  });
}
