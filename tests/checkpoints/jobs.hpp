#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "support/tensors.hpp"

namespace support {

/// Four layers, with dropout, each where `place` says.
inline weir::Plan four_layers(const std::function<weir::Placement(int layer)>& place,
                              const std::vector<weir::Sbp>& layout, const weir::CompileOptions& options) {
  weir::Job job("train");
  job.on(place(0));
  weir::Value x = job.input("x", {8, 6}, weir::DType::f64);
  for (int layer = 0; layer < 4; ++layer) {
    job.on(place(layer));
    const std::string name = "w" + std::to_string(layer);
    const weir::Value w =
        job.variable(name, {6, 6}, weir::init::normal(0, 0.5), {.dtype = weir::DType::f64, .sbp = layout});
    x = weir::dropout(name + ".drop", weir::tanh(weir::matmul(x, w)), 0.25);
  }
  job.minimize(x * x, weir::Adam{.rate = 0.01});
  return weir::compile(job, options);
}

inline void train_until(weir::Session& session, std::int64_t steps) {
  while (session.bookmark().steps < steps) {
    std::mt19937_64 random(session.bookmark().steps);
    session.submit({{"x", random_tensor(random, {8, 6}, weir::DType::f64)}});
  }
}

inline weir::Plan delayed_by(std::int64_t versions, const weir::Placement& devices = weir::cpu(0),
                             const std::vector<weir::Sbp>& layout = {}) {
  weir::Job job("delay");
  job.on(devices);
  const weir::Ssp w =
      weir::ssp(job.variable("w", {3, 5}, weir::init::constant(0), {.sbp = layout}), versions);
  weir::assign(w.ref, w.ref + 1.0);
  job.output("stale", weir::sum(w.value) / 15.0);
  return weir::compile(job);
}

inline Numbers stale_values(weir::Session& session, std::size_t steps) {
  Numbers values(steps);
  for (double& value : values) value = std::round(session.run().at("stale").item<float>());
  return values;
}

/// Adds up the numbers from 1 to `last` that 3 does not divide, with a source that runs far ahead of the
/// steps.
inline weir::Plan summing(std::int64_t last, const std::function<void(double number)>& on_step,
                          const weir::Placement& device = weir::cpu(0)) {
  weir::Job job("sum");
  job.on(device);
  const weir::Value x = job.input("x", {}, weir::DType::f64);
  const weir::Value total = job.variable("total", {}, weir::init::constant(0), {.dtype = weir::DType::f64});
  weir::assign(total, total + x);
  job.output("x", x);
  const auto count = [last, given = std::int64_t{0}](const weir::Bookmark& start) mutable {
    const std::int64_t number = (start.steps > 0 ? start.positions.at("count").at(0) : 0) + ++given;
    return number <= last ? std::optional(number) : std::nullopt;
  };
  const auto feed = [](std::int64_t number) {
    weir::Tensors feeds{{"x", weir::Tensor({}, {static_cast<double>(number)})}};
    weir::set_position(feeds, "count", {number});
    return feeds;
  };
  const auto kept = weir::filter("keep", job.source("count", count, {.depth = 32}),
                                 [](std::int64_t number) { return number % 3 != 0; });
  weir::sink("watch", job.steps(weir::map("feed", kept, feed, {.depth = 16})),
             [on_step](const weir::Tensors& results) { on_step(results.at("x").item<double>()); });
  return weir::compile(job);
}

inline constexpr double sum_to_300 = 300.0 * 301 / 2 - 3 * (100.0 * 101 / 2);

/// Holds "w" on six devices, in any layout, and gives it as a result.
inline weir::Plan spread_at_random(const weir::Shape& shape, std::mt19937_64& random) {
  weir::Job job("spread");
  job.on(weir::cpu({0, 1, 2, 3, 4, 5}).mesh({2, 3}));
  std::vector<weir::Sbp> layout(2);
  for (weir::Sbp& level : layout) {
    if (const std::size_t axis = random() % (shape.rank() + 1); axis < shape.rank())
      level = weir::sbp::split(axis);
  }
  job.output("w",
             job.variable("w", shape, weir::init::constant(0), {.dtype = weir::DType::f64, .sbp = layout}));
  return weir::compile(job);
}

}  // namespace support
