// Feeds, variables, several jobs, failure and cancellation.
#include <future>
#include <thread>

#include "support/tensors.hpp"

using doctest::Contains;
using support::counting;
using support::Numbers;
using support::numbers;
using support::tensor_of;
using weir::DType;
using weir::Value;

namespace {

weir::Job adding(const std::string& name, double amount, int device = 0) {
  weir::Job job(name);
  job.on(weir::cpu(device));
  const Value w = job.variable("w", {}, weir::init::constant(0));
  weir::assign(w, w * 2.0 + amount);
  job.output("w", w);
  return job;
}

// Three stages, of which the second divides by its feed.
weir::Plan dividing() {
  weir::Job job("divide");
  const Value x = job.input("x", {4}, DType::i32) + 0.0;
  job.on(weir::cpu(1));
  const Value y = 12.0 / x;
  job.on(weir::cpu(2));
  job.output("y", y + 0.0);
  return weir::compile(job, {.micro_batches = 2});
}

weir::Tensors divisors(double last) { return {{"x", tensor_of({4}, {1, 2, 3, last}, DType::i32)}}; }

weir::Plan endless_plan() {
  weir::Job job("endless");
  const Value x = weir::repeat(job.constant({}, 1), 1'000'000'000) + 1.0;
  job.on(weir::cpu(1));
  job.output("y", weir::acc(x + 1.0, 1'000'000'000));
  return weir::compile(job);
}

}  // namespace

TEST_CASE("each kind of wrong feed is refused by name and the session goes on") {
  weir::Job job("classify");
  const Value logits = job.input("logits", {4, 3});
  job.input("table", {4}, {.batch = false});
  job.output("loss", weir::sparse_softmax_cross_entropy(
                         logits, weir::cast(job.input("label", {4}, DType::u8), DType::i64)));
  weir::Session session(weir::compile(job, {.micro_batches = 2}));
  const weir::Tensors good{
      {"logits", counting({2, 3})}, {"table", counting({4})}, {"label", counting({2}, 1, DType::u8)}};
  const auto refuses = [&](const std::string& name, const weir::Tensor& feed, const char* message) {
    weir::Tensors feeds = good;
    feeds[name] = feed;
    CHECK_THROWS_WITH_AS(session.run(feeds), Contains(message), weir::Error);
    CHECK_THROWS_WITH_AS(weir::evaluate(job, feeds), Contains(message), weir::Error);
  };

  refuses("logits", counting({5, 3}), R"("logits" is f32[5, 3], but the job takes f32[4, 3], or fewer rows)");
  refuses("logits", counting({5, 3}), "declare a larger batch");
  refuses("logits", weir::Tensor({4, 3}, weir::DType::f64), "fill the tensor with that type");
  refuses("logits", counting({2, 3}, 0, DType::f64), R"("logits" is f64[2, 3])");
  refuses("logits", counting({}), R"("logits" is f32[])");
  refuses("logits", counting({3, 3}), R"("label" has 2 rows, but "logits" has 3)");
  refuses("table", counting({2}), R"("table" is f32[2], but the job takes f32[4])");
  refuses("label", counting({2}, 2, DType::u8), R"(element 1 of the feed "label" is 3)");
  refuses("lable", counting({2}), R"(no input "lable"; it has "logits", "table", "label")");
  CHECK_THROWS_WITH_AS(session.run({}), Contains(R"("logits" was not fed)"), weir::Error);
  CHECK(session.run(good).at("loss").shape() == weir::Shape{2});
}

TEST_CASE("a short batch is refused with the reason where the job cannot take one") {
  weir::Job job("exact");
  job.output("y", job.input("x", {4}) + job.constant(counting({4})));
  weir::Session session(weir::compile(job, {.micro_batches = 3}));

  CHECK_THROWS_WITH_AS(session.run({{"x", counting({1})}}),
                       Contains("needs all 4, because with fewer: session_test.cpp"), weir::Error);
  CHECK(numbers(session.run({{"x", counting({4})}}).at("y")) == Numbers{0, 2, 4, 6});
}

TEST_CASE("wrapped memory is copied unless it will last") {
  weir::Job job("late");
  // The feed is read after a long delay.
  const Value delay =
      weir::acc(weir::repeat(job.variable("zero", {}, weir::init::constant(0)), 20'000), 20'000);
  job.output("y", job.input("x", {2}) + delay);
  weir::Session session(weir::compile(job));

  std::vector<float> memory{1, 2};
  std::future<weir::Tensors> step = session.submit({{"x", weir::Tensor::wrap(memory.data(), {2})}});
  memory = {8, 9};
  CHECK(numbers(step.get().at("y")) == Numbers{1, 2});
  CHECK(numbers(
            session.run({{"x", weir::Tensor::wrap(memory.data(), {2}, weir::Lifetime::lasting)}}).at("y")) ==
        Numbers{8, 9});
}

TEST_CASE("steps of several jobs and get and set take effect in the order of the calls") {
  weir::Session session({weir::compile(adding("one", 1)), weir::compile(adding("ten", 10, /*device=*/1))});
  double expected = 0;
  std::vector<std::pair<std::future<weir::Tensors>, double>> pending;
  for (const char* job : {"one", "one", "ten", "one", "ten", "ten", "ten", "one"}) {
    pending.emplace_back(session.submit(job), expected);
    expected = 2 * expected + (job == std::string("one") ? 1 : 10);
  }
  CHECK(session.get("w").item<float>() == expected);
  session.submit("one");
  session.set("w", counting({}, 5));
  CHECK(session.run("ten").at("w").item<float>() == 5);
  for (auto& [step, seen] : pending) CHECK(step.get().at("w").item<float>() == seen);
}

TEST_CASE("one job assigns a variable and another reads it") {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const weir::Shape& shape : {weir::Shape{10}, {30, 4}, {8, 256, 20}}) {
      weir::Job write("write");
      weir::assign(write.variable("w", shape, weir::init::constant(0), {.dtype = dtype}),
                   write.input("x", shape, dtype));
      weir::Job read("read");
      read.output("y", weir::relu(read.variable("w", shape, weir::init::constant(0), {.dtype = dtype})));
      weir::Session session({weir::compile(write), weir::compile(read)});
      CHECK(numbers(session.run("read").at("y")) == Numbers(shape.elements(), 0));

      Numbers expected = numbers(counting(shape, -5));
      std::fill_n(expected.begin(), 5, 0);
      session.run("write", {{"x", counting(shape, -5, dtype)}});
      CHECK(numbers(session.run("read").at("y")) == expected);
    }
  }
}

TEST_CASE("a job may return a constant beside an unused variable or do nothing at all") {
  weir::Job job("constant");
  job.variable("w", {64, 4}, weir::init::constant(0));
  CHECK(weir::Session(weir::compile(job)).run().empty());

  job.output("ones", job.constant({2, 5}, 1));
  weir::Session session(weir::compile(job));
  for (int step = 0; step < 3; ++step) CHECK(numbers(session.run().at("ones")) == Numbers(10, 1));
  CHECK(numbers(session.get("w")) == Numbers(256, 0));
}

TEST_CASE("wrong names and shapes are refused with what the session has") {
  weir::Job other("other");
  other.variable("w", {2}, weir::init::constant(0));
  const weir::Plan one = weir::compile(adding("one", 1));
  CHECK_THROWS_WITH_AS(weir::Session({one, weir::compile(other)}),
                       Contains(R"(f32[] in the job "one", but f32[2] in "other")"), weir::Error);
  CHECK_THROWS_WITH_AS(weir::Session({one, one}), Contains(R"(two jobs are called "one")"), weir::Error);

  weir::Session session({one, weir::compile(adding("ten", 10))});
  CHECK_THROWS_WITH_AS(session.run(), Contains(R"(name one of "one", "ten")"), weir::Error);
  CHECK_THROWS_WITH_AS(session.run("two"), Contains(R"(no job "two")"), weir::Error);
  CHECK_THROWS_WITH_AS(session.get("v"), Contains(R"(no variable "v"; the session has "w")"), weir::Error);
  CHECK_THROWS_WITH_AS(session.set("w", counting({2})), Contains("cannot be set to f32[2]"), weir::Error);
  CHECK(session.run("ten").at("w").item<float>() == 0);
}

TEST_CASE("a plan that is larger than the machine is refused with its largest buffers") {
  weir::Job job("huge");
  job.minimize(weir::dense("giant", job.input("x", {1, 4'000'000}), 4'000'000), weir::Sgd{});
  const weir::Plan plan = weir::compile(job);
  CHECK(plan.memory_bytes() > std::size_t{100} << 40);
  CHECK_THROWS_WITH_AS(weir::Session{plan}, Contains(R"(58.2 TiB: "giant.weight", f32[4000000, 4000000])"),
                       weir::RunError);
}

// A GPU reports a failure later, to whichever task waits for it.
TEST_CASE("the first cause of a failure reaches every call and names the task" *
          doctest::test_suite("cpu only")) {
  weir::Session session(dividing());
  CHECK(numbers(session.run(divisors(4)).at("y")) == Numbers{12, 6, 4, 3});

  const Contains cause(
      R"(the task "stage1.forward" of the job "divide" failed in step 1, at div (session_test.cpp:)");
  std::future<weir::Tensors> failing = session.submit(divisors(0));
  CHECK_THROWS_WITH_AS(session.run(divisors(4)), cause, weir::RunError);
  CHECK_THROWS_WITH_AS(session.submit(divisors(4)), cause, weir::RunError);
  try {
    failing.get();
    FAIL("the step did not fail");
  } catch (const weir::RunError& error) {
    CHECK_THROWS_WITH_AS(std::rethrow_if_nested(error), Contains("zero"), weir::Error);
  }
}

TEST_CASE("a computed label outside the classes fails the step and half a step is never read") {
  weir::Job job("computed");
  const Value logits = weir::dense("head", job.input("x", {2, 2}), 3);
  job.minimize(weir::sparse_softmax_cross_entropy(logits, job.input("label", {2}, DType::i64) + 1.0),
               weir::Sgd{});
  weir::Session session(weir::compile(job));
  const weir::Tensors feeds{{"x", counting({2, 2})}, {"label", counting({2}, 1, DType::i64)}};

  CHECK_THROWS_WITH_AS(session.run(feeds), Contains("label"), weir::RunError);
  CHECK_THROWS_AS(session.get("head.bias"), weir::RunError);
  CHECK_THROWS_WITH_AS(weir::evaluate(job, feeds), Contains("session_test.cpp"), weir::RunError);
}

TEST_CASE("cancelling frees a caller that is blocked on a full network") {
  weir::Session session(endless_plan());
  std::future<weir::Tensors> first = session.submit();
  std::future<void> blocked = std::async(std::launch::async, [&] {
    for (;;) session.submit();
  });
  session.cancel();
  CHECK_THROWS_WITH_AS(first.get(), Contains("cancelled"), weir::RunError);
  CHECK_THROWS_WITH_AS(blocked.get(), Contains("cancelled"), weir::RunError);
}

TEST_CASE("property: a session that is stopped at any moment settles every future") {
  const weir::Plan plan = dividing();
  for (std::uint64_t seed = 0; seed < support::seeds(200); ++seed) {
    std::vector<std::future<weir::Tensors>> pending;
    try {
      weir::Session session(plan);
      for (std::uint64_t step = 0; step < seed % 11; ++step) {
        if (step == seed % 13) session.cancel();
        pending.push_back(session.submit(divisors(step == seed % 7 ? 0 : 4)));
      }
    } catch (const weir::RunError&) {
      REQUIRE((seed % 13 < seed % 11 || seed % 7 < seed % 11));
    }
    for (auto& step : pending) {
      REQUIRE(step.wait_for(std::chrono::seconds(0)) == std::future_status::ready);
      try {
        REQUIRE(numbers(step.get().at("y")) == Numbers{12, 6, 4, 3});
      } catch (const weir::RunError&) {
        continue;  // The other way to be settled.
      }
    }
  }
}

TEST_CASE("threads can share a session") {
  weir::Job job("count");
  const Value w = job.variable("w", {}, weir::init::constant(0));
  job.on(weir::cpu(1));
  weir::assign(w, w + job.input("x", {}));
  weir::Session session(weir::compile(job));
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int step = 0; step < 250; ++step) session.submit({{"x", counting({}, 1)}});
        session.get("w");
      });
    }
  }
  CHECK(session.get("w").item<float>() == 1000);
}

TEST_CASE("a session logs to its callback" * doctest::test_suite("cpu only")) {
  std::string log;
  {
    weir::Session session(dividing(), {.log = [&](std::string_view line) { log.append(line).append("\n"); }});
    CHECK_THROWS_AS(session.run(divisors(0)), weir::RunError);
  }
  CHECK(support::occurrences(log, "starting 7 actors") == 1);
  CHECK(support::occurrences(log, "stopped: the task \"stage1.forward\"") == 1);
}
