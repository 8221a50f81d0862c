// Every row of operator_table.cpp: its values, its gradients and its splits.
#include <random>
#include <utility>

#include "operator_table.hpp"
#include "support/layouts.hpp"
#include "support/splits.hpp"
#include "support/tensors.hpp"

using support::distance;
using support::Numbers;
using support::numbers;
using weir::DType;
using weir::Shape;
using weir::Value;

namespace {

using operator_table::Arguments;
using operator_table::Row;
using operator_table::table;
using operator_table::Values;

// The row's result "y", a random weighted sum of it "loss", and that sum's gradient for each input.
struct Case {
  Case(const Row& row, DType dtype, const weir::Placement& devices = weir::cpu(0),
       std::size_t split_input = 0, weir::Sbp layout = weir::sbp::broadcast)
      : job(row.name) {
    job.on(devices);
    Values inputs;
    for (const Shape& shape : row.inputs) {
      const std::string name = std::to_string(inputs.size());
      inputs.push_back(job.input(name, shape, dtype));
      feeds[name] = support::random_tensor(random, shape, dtype, row.lowest_input, 2);
      arguments.push_back(numbers(feeds[name]));
    }
    inputs[split_input] = weir::box(inputs[split_input], {layout});
    const Value y = row.build(inputs);
    const Value loss = weir::sum(y * job.constant(support::random_tensor(random, y.shape(), dtype)));
    job.output("y", y);
    job.output("loss", loss);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      job.output("d" + std::to_string(i), weir::grad(loss, inputs[i]));
  }

  std::mt19937_64 random{1};
  weir::Job job;
  weir::Tensors feeds;
  Arguments arguments;
};

}  // namespace

TEST_CASE("each operator gives the values of a plain loop in every float type") {
  for (const Row& row : table()) {
    for (const auto& entry :
         {std::pair{DType::f64, 1e-12}, {DType::f32, 1e-5}, {DType::f16, 4e-3}, {DType::bf16, 3e-2}}) {
      INFO(row.name, " in ", entry.first);
      const Case test(row, entry.first);
      Numbers expected(row.result.elements());
      for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = row.expected(test.arguments, i);
      const weir::Tensor y = weir::evaluate(test.job, test.feeds).at("y");
      CHECK(distance(weir::Session(weir::compile(test.job)).run(test.feeds).at("y"), y) < entry.second);
      CHECK(y.shape() == row.result);
      CHECK(y.dtype() == entry.first);
      CHECK(distance(numbers(y), expected) < entry.second);
    }
  }
}

TEST_CASE("each operator has the gradients of finite differences") {
  constexpr double h = 1e-6;
  for (const Row& row : table()) {
    INFO(row.name);
    Case test(row, DType::f64);
    weir::Session session(weir::compile(test.job));
    const weir::Tensors results = session.run(test.feeds);
    for (auto& [name, feed] : test.feeds) {
      Numbers slopes;
      for (double& x : feed.data<double>()) {
        const double start = std::exchange(x, x + h);
        const auto above = session.run(test.feeds).at("loss").item<double>();
        x = start - h;
        slopes.push_back((above - session.run(test.feeds).at("loss").item<double>()) / (2 * h));
        x = start;
      }
      CHECK(distance(numbers(results.at("d" + name)), slopes) < 1e-7);
    }
  }
}

TEST_CASE("each operator and its gradient can be split into any number of pieces") {
  for (const Row& row : table()) {
    const Case test(row, DType::f64);
    const weir::Tensors expected = weir::evaluate(test.job, test.feeds);
    for (const int micro_batches : {2, 5, 7}) {
      INFO(row.name, " in ", micro_batches);
      CHECK(distance(weir::Session(weir::compile(test.job, {.micro_batches = micro_batches})).run(test.feeds),
                     expected) < 1e-12);
    }
  }
}

TEST_CASE("each operator and its gradient take an input in any layout") {
  const weir::Placement devices = support::mesh({3});
  for (const Row& row : table()) {
    const Case whole(row, DType::f64);
    const weir::Tensors expected = weir::evaluate(whole.job, whole.feeds);
    for (std::size_t input = 0; input < row.inputs.size(); ++input) {
      for (const support::Layouts& layouts : support::all_layouts(devices, row.inputs[input].rank())) {
        INFO(row.name, ", input ", input, ", axis ", layouts[0].axis);
        const Case test(row, DType::f64, devices, input, layouts[0]);
        CHECK(distance(weir::Session(weir::compile(test.job)).run(test.feeds), expected) < 1e-12);
      }
    }
  }
}

TEST_CASE("every split that an operator declares gives its unsplit result") {
  for (const Row& row : table()) {
    INFO(row.name);
    const Case test(row, DType::f64);
    CHECK(support::check_declared_splits(test.job, test.feeds) > 0);
  }
}

TEST_CASE("a gradient goes back through a cast and equal maxima share it") {
  weir::Job job("ties");
  const Value x = job.input("x", {4}, DType::f16);
  const weir::Tensor dx = weir::evaluate(weir::grad(weir::max(weir::cast(x, DType::f32)) * 3.0, x),
                                         {{"x", support::tensor_of({4}, {1, 7, 7, 2}, DType::f16)}});
  CHECK(distance(dx, support::tensor_of({4}, {0, 1.5, 1.5, 0}, DType::f16)) == 0);
}

TEST_CASE("a mean in half precision does not overflow") {
  weir::Job job("large");
  CHECK(numbers(weir::evaluate(weir::mean(job.constant({100'000}, 2, DType::f16)))) == Numbers{2});
}
