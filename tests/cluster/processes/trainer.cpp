// Usage: cluster_trainer STEPS [SLOW_STEP SECONDS [FOLDER]]
// Trains on three devices, and prints each step's loss. In SLOW_STEP, a kernel of the second device takes
// SECONDS. With a FOLDER, it resumes from there and saves after every fifth step.
#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <weir/register/process.hpp>
#include <weir/weir.hpp>

namespace {

weir::Operator delay_operator() {
  return {.name = "delay",
          .infer = [](const weir::Call& call) { return call.inputs; },
          .kernel = weir::kernel_of([](const weir::Launch& launch, const weir::Attributes& /*attributes*/) {
            std::this_thread::sleep_for(std::chrono::duration<float>(*launch.inputs[0].as<float>()));
            *launch.outputs[0].as<float>() = 0;
          })};
}

weir::Plan three_stages(const weir::Operator& delay) {
  weir::Job job("train");
  const weir::Value x = job.input("x", {8, 16});
  weir::Value y = weir::tanh(weir::dense("first", x, 32));
  job.on(weir::cpu(1));
  y = weir::tanh(weir::dense("second", y, 32));
  job.output("delayed",
             weir::call(delay, {job.input("seconds", {1}, weir::DType::f32, {.batch = false})}).front());
  job.on(weir::cpu(2));
  y = weir::dense("third", y, 16) - x;
  const weir::Value loss = weir::mean(y * y);
  job.minimize(loss, weir::Adam{.rate = 0.01});
  job.output("loss", loss);
  return weir::compile(job, {.micro_batches = 2, .threads = 1});
}

weir::Tensor batch_of(std::int64_t step) {
  std::mt19937_64 random(static_cast<std::uint64_t>(step));
  weir::Tensor batch({8, 16});
  for (float& element : batch.data<float>()) element = std::uniform_real_distribution<float>(-1, 1)(random);
  return batch;
}

void train(std::int64_t steps, std::int64_t slow_step, float seconds, const std::string& folder) {
  const weir::Operator delay = delay_operator();
  weir::Session session(three_stages(delay));
  if (!folder.empty() && weir::has_checkpoint(folder)) session.load(folder);
  for (std::int64_t step = session.bookmark().steps + 1; step <= steps; ++step) {
    const weir::Tensor wait({1}, std::vector{step == slow_step ? seconds : 0});
    const auto loss = session.run({{"x", batch_of(step)}, {"seconds", wait}}).at("loss").item<float>();
    if (!folder.empty() && step % 5 == 0) session.save(folder);
    fmt::print("step {}: {}\n", step, loss);
    std::fflush(stdout);
  }
  const weir::Process process = weir::this_process();
  fmt::print("done: rank {} of {}, {} here\n", process.rank, process.count, process.local_count);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::vector<std::string> words(argv + 1, argv + argc);
    if (words.size() < 3) words.resize(3, "0");
    words.resize(4);
    train(std::stoll(words[0]), std::stoll(words[1]), std::stof(words[2]), words[3]);
    return 0;
  } catch (const weir::RunError& error) {
    std::fprintf(stderr, "RunError: %s\n", error.what());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  return 1;
}
