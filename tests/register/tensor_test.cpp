#include <doctest/doctest.h>

#include <vector>

#include <weir/register/error.hpp>
#include <weir/register/tensor.hpp>

using doctest::Contains;
using weir::Shape;
using weir::Tensor;

TEST_CASE("a shape counts its elements and refuses impossible ones") {
  CHECK(Shape{}.elements() == 1);
  CHECK(Shape{3, 0, 4}.elements() == 0);
  CHECK(to_string(Shape{3, 4}) == "[3, 4]");
  CHECK_THROWS_WITH_AS((Shape{3, -1}.elements()), Contains("negative"), weir::Error);
  CHECK_THROWS_WITH_AS((Shape{1LL << 40, 1LL << 40}.elements()), Contains("2^48"), weir::Error);
  CHECK_THROWS_WITH_AS((Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), Contains("at most 8"), weir::Error);
}

TEST_CASE("copies and rows of a tensor share its elements and a clone does not") {
  Tensor tensor({3, 2}, std::vector<float>{1, 2, 3, 4, 5, 6});
  const Tensor rows = tensor.rows(1, 2);
  const Tensor clone = tensor.clone();
  tensor.data<float>()[2] = 9;
  tensor = {};

  CHECK(rows.to_vector<float>() == std::vector<float>{9, 4, 5, 6});
  CHECK(clone.to_vector<float>() == std::vector<float>{1, 2, 3, 4, 5, 6});
  CHECK_THROWS_AS(clone.rows(2, 2), weir::Error);
}

TEST_CASE("a tensor wraps the memory of the caller") {
  std::vector<std::int32_t> memory{1, 2};
  const Tensor tensor = Tensor::wrap(memory.data(), {2});
  memory[1] = 7;

  CHECK(tensor.to_vector<std::int32_t>() == memory);
  CHECK(tensor.lifetime() == weir::Lifetime::call);
  CHECK(tensor.clone().lifetime() == weir::Lifetime::lasting);
  CHECK_THROWS_WITH_AS(Tensor::wrap(static_cast<float*>(nullptr), {2}), Contains("null"), weir::Error);
}

TEST_CASE("a tensor is read only as what it is") {
  const Tensor flags({2}, {true, false});
  CHECK(flags.to_vector<bool>() == std::vector<bool>{true, false});
  CHECK(Tensor({}, weir::DType::i64).item<std::int64_t>() == 0);
  CHECK_THROWS_WITH_AS(flags.to_vector<float>(), Contains("bool cannot be read as f32; read it as bool"),
                       weir::Error);
  CHECK_THROWS_WITH_AS(flags.item<bool>(), Contains("2 elements"), weir::Error);
  CHECK_THROWS_WITH_AS(Tensor({2, 2}, std::vector<float>{1}), Contains("4 elements, not 1"), weir::Error);
}

TEST_CASE("a tensor that is asked for by a wrong name is answered with the right ones") {
  weir::Tensors results;
  CHECK_THROWS_WITH_AS(results.at("loss"), Contains("job.output"), weir::Error);
  results = {{"loss", Tensor({}, {2.0F})}, {"accuracy", Tensor({}, {0.5F})}};
  CHECK(results.at("loss").item<float>() == 2);
  CHECK_THROWS_WITH_AS(results.at("Loss"), R"(there is no tensor "Loss"; there are "accuracy", "loss")",
                       weir::Error);
  for (int index = 0; index < 100; ++index) results["x" + std::to_string(index)] = Tensor();
  CHECK_THROWS_WITH_AS(results.at("y"), Contains(R"("x24", ...)"), weir::Error);
}
