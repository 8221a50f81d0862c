// Runs every case in f32 and f64, and writes all that went in and came out. Only check_operators.py asks for
// it.
#include <filesystem>

#include <weir/register/environment.hpp>

#include "cases.hpp"
#include "support/tensors.hpp"

namespace {

constexpr int training_steps = 4;

weir::Tensors record(const oracles::OperatorCase& test, weir::DType dtype) {
  oracles::Sketch sketch(test, dtype);
  weir::Session session(weir::compile(sketch.job));
  weir::Tensors all;
  for (const auto& [name, tensor] : sketch.feeds) all["in/" + name] = tensor;
  std::vector<std::string> weights = session.variables();
  std::erase_if(weights, [](const std::string& name) { return name.find('/') != std::string::npos; });
  for (const std::string& name : weights) {
    const double low = name.ends_with("running_var") ? 0.5 : -1;
    all["in/" + name] = support::random_tensor(sketch.random, session.get(name).shape(), dtype, low, 1);
    session.set(name, all["in/" + name]);
  }
  all.merge(session.run(sketch.feeds));
  for (int step = 1; test.optimizer && step < training_steps; ++step) session.run(sketch.feeds);
  for (const std::string& name : weights) all["after/" + name] = session.get(name);
  return all;
}

}  // namespace

TEST_CASE("write the cases" * doctest::skip()) {
  const std::filesystem::path folder(weir::detail::environment("WEIR_CASES_FOLDER"));
  REQUIRE_MESSAGE(is_directory(folder), "WEIR_CASES_FOLDER must name a folder");
  for (const oracles::OperatorCase& test : oracles::operator_cases()) {
    INFO(test.name);
    for (const weir::DType dtype : {weir::DType::f32, weir::DType::f64}) {
      const std::string name = test.name + "." + std::string(to_string(dtype)) + ".safetensors";
      weir::write_safetensors(folder / name, record(test, dtype));
    }
  }
}
