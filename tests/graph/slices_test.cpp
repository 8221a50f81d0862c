// What the rows of operator_table.cpp do not show.
#include <weir/register/visit.hpp>

#include "support/tensors.hpp"

using doctest::Contains;
using support::Numbers;
using support::numbers;
using weir::CompileError;
using weir::DType;
using weir::Value;

TEST_CASE("slices and margins of every type take a short batch") {
  for (const DType dtype : weir::detail::all_dtypes) {
    INFO(dtype);
    weir::Job job("parts");
    const Value x = job.input("x", {4, 3}, dtype);
    job.output("y", weir::pad(weir::concat({weir::slice(x, 1, 1, 3), x}, 1), {0, 1}, {.value = 1}));
    weir::Session session(weir::compile(job, {.micro_batches = 3}));
    CHECK(numbers(session.run({{"x", support::tensor_of({2, 3}, {1, 0, 1, 0, 1, 0}, dtype)}}).at("y")) ==
          Numbers{0, 1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 1});
    CHECK(session.run({{"x", weir::Tensor({0, 3}, dtype)}}).at("y").shape() == weir::Shape{0, 6});
  }
}

TEST_CASE("large slices join to the whole on several threads") {
  weir::Job job("large");
  const Value x = job.input("x", {64, 700, 3});
  job.output("y", weir::concat({weir::slice(x, 1, 0, 333), weir::slice(x, 1, 333, 700)}, 1));
  const weir::Tensor whole = support::counting({64, 700, 3});
  CHECK(support::distance(weir::Session(weir::compile(job, {.threads = 3})).run({{"x", whole}}).at("y"),
                          whole) == 0);
}

TEST_CASE("the gradients of slices that do not overlap are joined and not added") {
  weir::Job job("thirds");
  const Value x = job.input("x", {2, 6});
  job.output("dx",
             weir::grad(weir::slice(x, 1, 2, 4) * weir::slice(x, 1, 0, 2) * weir::slice(x, 1, 4, 6), x));
  std::string text;
  weir::compile(job, {.after_pass = [&](std::string_view pass, const std::string& graph) {
                  if (pass == "differentiate") text = graph;
                }});
  CHECK(support::occurrences(text, "= concat") == 1);
  CHECK(support::occurrences(text, "= add") == 0);
}

TEST_CASE("a job that slices its batch refuses a short one") {
  weir::Job job("rows");
  job.output("y", weir::slice(job.input("x", {4}), 0, 1, 3));
  CHECK_THROWS_WITH_AS(weir::Session(weir::compile(job)).run({{"x", support::counting({3})}}),
                       Contains("slice: the size of axis 0 must not vary"), weir::Error);
}

TEST_CASE("a replicated margin may be wider than its axis") {
  weir::Job job("wide");
  const Value x = job.constant(support::counting({2}, 1));
  const Value y = weir::pad(x, {3, 4}, {.mode = weir::PadMode::replicate});
  CHECK(numbers(weir::evaluate(y)) == Numbers{1, 1, 1, 1, 2, 2, 2, 2, 2});
  CHECK(numbers(weir::evaluate(weir::grad(y, x))) == Numbers{4, 5});
}

TEST_CASE("slices and pieces and margins that do not fit are refused with the cause") {
  weir::Job job("wrong");
  const Value x = job.input("x", {4, 3});
  CHECK_THROWS_WITH_AS(weir::slice(x, 2, 0, 1), Contains("f32[4, 3] has no axis 2"), CompileError);
  CHECK_THROWS_WITH_AS(weir::slice(x, 1, 1, 4), Contains("[1, 4) is not a part of the 3"), CompileError);
  CHECK_THROWS_WITH_AS(weir::slice(x, 1, -4, 3), Contains("[-4, 3)"), CompileError);
  CHECK_THROWS_WITH_AS(weir::slice(x, 1, 2, 1), Contains("[2, 1)"), CompileError);
  CHECK_THROWS_WITH_AS(weir::concat({}, 0), Contains("at least one piece"), CompileError);
  CHECK_THROWS_WITH_AS(weir::concat({x, job.constant({3, 3}, 0)}, 1), Contains("on all axes but 1"),
                       CompileError);
  CHECK_THROWS_WITH_AS(weir::concat({x, job.constant({4}, 0)}, 0), Contains("on all axes but 0"),
                       CompileError);
  CHECK_THROWS_WITH_AS(weir::concat({x, weir::cast(x, DType::f64)}, 1), Contains("do not mix"), CompileError);
  CHECK_THROWS_WITH_AS(weir::pad(x, {1, 1, 1}), Contains("two margins for each"), CompileError);
  CHECK_THROWS_WITH_AS(weir::pad(x, {-1, 1}), Contains("not -1"), CompileError);
  CHECK_THROWS_WITH_AS(weir::pad(x, {0, 3}, {.mode = weir::PadMode::reflect}), Contains("at most 2, not 3"),
                       CompileError);
  CHECK_THROWS_WITH_AS(weir::pad(weir::cast(x, DType::u8), {1, 1}, {.value = -1}),
                       Contains("u8 cannot hold -1"), CompileError);
}
