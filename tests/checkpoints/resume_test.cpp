// What a session saves and loads. It runs on GPUs too.
#include <doctest/doctest.h>

#include <atomic>
#include <thread>

#include "checkpoints/jobs.hpp"
#include "checkpoints/tally.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using doctest::Contains;
using support::delayed_by;
using support::distance;
using support::four_layers;
using support::spread_at_random;
using support::stale_values;
using support::sum_to_300;
using support::summing;
using support::TempFolder;
using support::train_until;
using support::variables_of;

namespace {

weir::Plan holding(const std::map<std::string, weir::Shape>& shapes, double value = 0) {
  weir::Job job("hold");
  for (const auto& [name, shape] : shapes) {
    const weir::Value variable = job.variable(name, shape, weir::init::constant(value));
    weir::assign(variable, variable + 1.0);
  }
  return weir::compile(job);
}

}  // namespace

TEST_CASE("four stages resume as one stage in four shards") {
  const TempFolder folder;
  weir::Session staged(four_layers([](int layer) { return weir::cpu(layer); }, {}, {.micro_batches = 2}));
  train_until(staged, 2);
  staged.save(folder.path());

  weir::Session sharded(four_layers([](int) { return weir::cpu({0, 1, 2, 3}); }, {weir::sbp::split(1)}, {}));
  CHECK(sharded.load(folder.path()).loaded == staged.variables());
  CHECK(distance(variables_of(sharded), variables_of(staged)) == 0);
  train_until(staged, 3);
  train_until(sharded, 3);
  CHECK(distance(variables_of(sharded), variables_of(staged)) < 1e-10);
}

TEST_CASE("two replicas with a sharded optimizer resume with the same bits") {
  for (const int zero : {1, 2, 3}) {
    const TempFolder folder;
    const weir::Plan plan = four_layers([](int) { return weir::cpu({0, 1}); }, {}, {.zero = zero});
    weir::Session unbroken(plan);
    train_until(unbroken, 4);
    weir::Session stopped(plan);
    train_until(stopped, 2);
    stopped.save(folder.path());
    weir::Session resumed(plan);
    resumed.load(folder.path());
    train_until(resumed, 4);
    CHECK(distance(variables_of(resumed), variables_of(unbroken)) == 0);
  }
}

TEST_CASE("property: tensors of several blocks move between any two layouts") {
  const std::vector<weir::Shape> shapes{{}, {1, 2}, {0, 3}, {140'003}, {2, 140'001}, {61, 47, 53}};
  for (std::uint64_t seed = 0; seed < support::seeds(2 * shapes.size()); ++seed) {
    CAPTURE(seed);
    const TempFolder folder;
    std::mt19937_64 random(seed);
    const weir::Shape& shape = shapes[seed % shapes.size()];
    const weir::Tensor value = support::counting(shape, 1, weir::DType::f64);
    const auto is_value = [&](const weir::Tensor& other) {
      return other.shape() == shape && std::ranges::equal(other.data<double>(), value.data<double>());
    };
    weir::Session from(spread_at_random(shape, random));
    from.set("w", value);
    if (seed < shapes.size()) {
      from.save(folder.path());
    } else {
      from.save_async(folder.path()).get();
    }
    CHECK(is_value(weir::read_checkpoint(folder.path()).at("w")));
    weir::Session to(spread_at_random(shape, random));
    to.load(folder.path());
    CHECK(is_value(to.run().at("w")));
  }
}

TEST_CASE("an ssp ring resumes at any depth and layout") {
  const TempFolder folder;
  weir::Session first(delayed_by(4, weir::cpu({0, 1}), {weir::sbp::split(1)}));
  CHECK(stale_values(first, 7) == support::Numbers{0, 0, 0, 0, 1, 2, 3});
  first.save(folder.path());
  const auto resumed = [&](const weir::Plan& plan) {
    weir::Session session(plan);
    session.run();
    session.load(folder.path());
    return stale_values(session, 5);
  };
  CHECK(resumed(delayed_by(4)) == support::Numbers{4, 5, 6, 7, 8});
  CHECK(resumed(delayed_by(4, weir::cpu({0, 1}), {weir::sbp::split(0)})) == support::Numbers{4, 5, 6, 7, 8});
  CHECK(resumed(delayed_by(2)) == support::Numbers{6, 7, 8, 9, 10});
  CHECK(resumed(delayed_by(1)) == support::Numbers{7, 8, 9, 10, 11});
  CHECK(resumed(delayed_by(6)) == support::Numbers{4, 4, 4, 5, 6});
  CHECK(weir::read_checkpoint(folder.path()).size() == 1);

  // Setting a variable empties its ring, and a checkpoint must not bring the old versions back.
  first.set("w", support::tensor_of({3, 5}, support::Numbers(15, 20)));
  first.save(folder.path());
  CHECK(resumed(delayed_by(4)) == support::Numbers{20, 20, 20, 20, 21});
}

TEST_CASE("the ssp schedule resumes with the same bits and loads under another count of stages") {
  const TempFolder folder;
  const auto on_stages = [](int count) {
    const auto place = [=](int layer) {
      const int first = layer * count / 4 * 2;
      return weir::cpu({first, first + 1});
    };
    return four_layers(place, {}, {.schedule = "ssp", .zero = 1});
  };
  weir::Session unbroken(on_stages(4));
  train_until(unbroken, 5);
  unbroken.save(folder.path());
  weir::Session fewer(on_stages(2));
  fewer.load(folder.path());
  CHECK(distance(variables_of(fewer), variables_of(unbroken)) == 0);

  weir::Session resumed(on_stages(4));
  resumed.load(folder.path());
  train_until(resumed, 10);
  train_until(unbroken, 10);
  CHECK(distance(variables_of(resumed), variables_of(unbroken)) == 0);
}

TEST_CASE("a load reaches every job that shares a variable") {
  const TempFolder folder;
  weir::Job reading("read");
  reading.on(weir::cpu({0, 1}));
  reading.output(
      "y",
      weir::sum(reading.variable("w", {4}, weir::init::constant(0), {.sbp = {weir::sbp::split(0)}}) * 2.0));
  weir::Session session({holding({{"w", {4}}}), weir::compile(reading)});
  session.run("hold");
  session.save(folder.path());
  session.run("hold");
  CHECK(session.run("read").at("y").item<float>() == 16);
  session.load(folder.path());
  CHECK(session.bookmark("hold").steps == 1);
  CHECK(session.bookmark("read").steps == 0);
  CHECK(session.run("read").at("y").item<float>() == 8);
}

TEST_CASE("a save in the background holds the state of its call") {
  const TempFolder folder;
  weir::Session session(support::tally_plan(100'000));
  session.submit();
  std::future<void> first = session.save_async(folder.path() / "first");
  for (int step = 0; step < 3; ++step) session.submit();
  std::future<void> refused = session.save_async(folder.write("file"));
  std::future<void> last = session.save_async(folder.path() / "last");
  session.submit();
  session = weir::Session(support::tally_plan());  // Waits for the write.

  const auto holds = [&](const char* name, float value) {
    const weir::Tensors read = weir::read_checkpoint(folder.path() / name);
    return std::ranges::count(read.at("w").data<float>(), value) == 300'000;
  };
  CHECK(holds("first", 1));
  CHECK(holds("last", 4));
  CHECK_NOTHROW(first.get());
  CHECK_NOTHROW(last.get());
  CHECK_THROWS_WITH_AS(refused.get(), Contains("cannot make the folder"), weir::Error);
}

TEST_CASE("a reader that runs ahead of the steps resumes exactly") {
  const TempFolder folder;
  weir::Session* running = nullptr;
  weir::Session first(summing(300, [&](double number) {
    if (number != 50) return;
    running->save(folder.path());
    CHECK_THROWS_WITH_AS(running->load(folder.path()), Contains("\"count\" of the job \"sum\" is running"),
                         weir::Error);
  }));
  running = &first;
  first.run_to_end();
  CHECK(first.get("total").item<double>() == sum_to_300);

  weir::Session resumed(summing(300, [](double number) { CHECK(number > 50); }));
  resumed.load(folder.path());
  CHECK(resumed.bookmark().steps < 100);
  resumed.run_to_end();
  CHECK(resumed.get("total").item<double>() == sum_to_300);
  CHECK(resumed.bookmark() == weir::Bookmark{200, {{"count", {299}}}});
}

TEST_CASE("a failed session refuses to save until a load revives it") {
  const TempFolder folder;
  weir::Session* running = nullptr;
  int failures_left = 2;
  weir::Session session(summing(300, [&](double number) {
    if (number == 50) running->save(folder.path());
    if (number == 200 && failures_left-- > 0) throw std::runtime_error("a bad day");
  }));
  running = &session;
  for (int failure = 0; failure < 2; ++failure) {
    CHECK_THROWS_WITH_AS(session.run_to_end(), Contains("a bad day"), weir::RunError);
    CHECK_THROWS_WITH_AS(session.save(folder.path()), Contains("a bad day"), weir::RunError);
    CHECK_THROWS_AS(session.save_async(folder.path()).get(), weir::RunError);
    CHECK_THROWS_AS(session.load(folder.path() / "none"), weir::FormatError);
    CHECK_THROWS_WITH_AS(session.load(folder.path(), {.only = [](std::string_view) { return false; }}),
                         Contains("left out: \"total\""), weir::Error);
    CHECK_THROWS_WITH_AS(session.get("total"), Contains("a bad day"), weir::RunError);
    session.load(folder.path());
  }
  session.run_to_end();
  CHECK(session.get("total").item<double>() == sum_to_300);
}

TEST_CASE("a load revives a session whose kernel failed on a mesh") {
  const TempFolder folder;
  weir::Job job("divide");
  job.on(weir::cpu({0, 1}));
  const weir::Value n = job.variable("n", {}, weir::init::constant(0), {.dtype = weir::DType::i64});
  const weir::Value x = job.input("x", {2}, weir::DType::i64);
  weir::assign(n, n + weir::sum((x + x) / x));
  weir::Session session(weir::compile(job));
  const auto step = [&](std::int64_t divisor) {
    session.run({{"x", weir::Tensor({2}, {std::int64_t{1}, divisor})}});
  };
  step(1);
  session.save(folder.path());
  CHECK_THROWS_WITH_AS(step(0), Contains("division by zero"), weir::RunError);
  session.load(folder.path());
  step(5);
  CHECK(session.get("n").item<std::int64_t>() == 8);
}

TEST_CASE("other threads may use a session while it is revived") {
  const TempFolder folder;
  weir::Session session(support::tally_plan());
  session.save(folder.path());
  std::atomic<int> calls = 0;
  {
    const std::jthread other([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) {
        try {
          session.snapshot();
          session.run();
        } catch (const weir::RunError&) {
          std::this_thread::yield();
        }
      }
    });
    for (int round = 0; round < 10; ++round) {
      for (const int before = calls; calls == before;) std::this_thread::yield();
      session.cancel();
      session.load(folder.path());
    }
  }
  CHECK(session.get("w").data<float>()[0] == session.bookmark().steps);
}

TEST_CASE("a stage cannot revive its own session and one that cannot be copied forbids it") {
  const TempFolder folder;
  weir::Session* running = nullptr;
  weir::Job job("once");
  weir::sink("load", job.source("one", [] { return std::optional(1); }),
             [&, owned = std::make_unique<int>()](int) {
               running->cancel();
               CHECK_THROWS_WITH_AS(running->load(folder.path()), Contains("cancelled"), weir::RunError);
             });
  weir::Session session(weir::compile(job));
  running = &session;
  session.save(folder.path());
  CHECK_THROWS_AS(session.run_to_end(), weir::RunError);
  CHECK_THROWS_WITH_AS(session.load(folder.path()), Contains("\"load\" holds cannot be copied"), weir::Error);
}

TEST_CASE("a load that does not fit lists why and changes nothing") {
  const TempFolder folder;
  weir::Session saved(holding({{"both", {2}}, {"head", {3, 2}}, {"old", {1}}}, 4));
  saved.run();
  saved.save(folder.path());
  weir::Session session(holding({{"both", {2}}, {"head", {2, 3}}, {"new", {1}}}));
  const weir::Tensors before = variables_of(session);
  CHECK_THROWS_WITH_AS(
      session.load(folder.path()),
      Contains("\n  missing from it: \"new\"\n  extra in it: \"old\"\n  of the wrong shape or type: "
               "\"head\" (stored as f32[3, 2], but the variable is f32[2, 3])"),
      weir::Error);
  CHECK_THROWS_WITH_AS(session.load(folder.path(), {.partial = true}), Contains("wrong shape"), weir::Error);
  CHECK(distance(variables_of(session), before) == 0);
  CHECK_THROWS_WITH_AS(weir::Session(holding({{"other", {1}}})).load(folder.path(), {.partial = true}),
                       Contains("nothing was loaded"), weir::Error);

  const weir::LoadReport report = session.load(
      folder.path(), {.partial = true, .only = [](std::string_view name) { return name != "head"; }});
  CHECK(report.loaded == std::vector<std::string>{"both"});
  CHECK(report.missing == std::vector<std::string>{"new"});
  CHECK(report.extra == std::vector<std::string>{"old"});
  CHECK(session.get("both").to_vector<float>() == std::vector<float>{5, 5});
  CHECK(distance(session.get("head"), before.at("head")) == 0);
  CHECK(session.bookmark().steps == 0);
}

TEST_CASE("a refused step leaves the bookmark alone") {
  weir::Session session(support::tally_plan());
  support::tally_step(session);
  weir::Tensors feeds{{"stray", {}}};
  weir::set_position(feeds, "read", {7});
  CHECK_THROWS_WITH_AS(session.run(feeds), Contains("stray"), weir::Error);
  weir::set_position(feeds, "read", weir::Position(5000));
  CHECK_THROWS_WITH_AS(session.run(feeds), Contains("limit of 4096"), weir::Error);
  CHECK(session.bookmark() == weir::Bookmark{1, {{"read", {10, -1}}}});
}
