// The CUDA back end's streams, events and memory, on simulated or real GPUs.
#include <algorithm>
#include <chrono>
#include <future>
#include <thread>

#include <weir/register/environment.hpp>

#include "rig.hpp"

namespace weir::gpu_tests {
namespace {

using doctest::Contains;

// A machine with one GPU says so in WEIR_TEST_GPUS, and then plays both parts.
int second_gpu() { return detail::environment("WEIR_TEST_GPUS") == "1" ? 0 : 1; }

TEST_CASE("events order the work of two streams in both directions") {
  Rig rig;
  const Region x = rig.upload({2}, {1, 2});
  const Region total = rig.upload({2}, {0, 0});
  const Rig::Step produce = rig.step("add", {x, x}, x);
  const Rig::Step consume = rig.step("add", {total, x}, total);
  const auto producer = rig.stream();
  const auto consumer = rig.stream();
  const auto written = rig.event();
  const auto read = rig.event();
  for (int round = 0; round < 5; ++round) {
    producer->wait(*read);  // At first it was never recorded.
    produce.enqueue(*producer);
    producer->record(*written);
    consumer->wait(*written);
    consume.enqueue(*consumer);
    consumer->record(*read);
  }
  CHECK(Rig::download(*consumer, total) == Floats{62, 124});
}

TEST_CASE("pinned memory goes through two GPUs and is back when the last event is reached") {
  Rig rig;
  const int other = second_gpu();
  const Region host = rig.allocate_pinned(3);
  const Region here = rig.allocate({3});
  const Region there = rig.allocate({3}, other);
  const Rig::Step negate = rig.step("neg", {there}, there, {}, other);
  const auto first = rig.stream();
  const auto second = rig.stream(other);
  const auto arrived = rig.event();
  const auto done = rig.event(other);
  std::ranges::copy(Floats{1, 2, 3}, host.as<float>());

  first->copy(here.data, host.data, host.bytes());
  first->record(*arrived);
  second->wait(*arrived);
  second->copy(there.data, here.data, here.bytes());
  negate.enqueue(*second);
  second->copy(host.data, there.data, there.bytes());
  second->record(*done);
  done->synchronize();
  CHECK(Floats(host.as<float>(), host.as<float>() + 3) == Floats{-1, -2, -3});
}

TEST_CASE("a sum of one contiguous block may cross to another GPU") {
  Rig rig;
  const Region from = rig.upload({2, 2}, {1, 2, 3, 4});
  const Region to = rig.upload({3, 2}, Floats(6), second_gpu());
  const auto stream = rig.stream(second_gpu());
  const detail::Block block{from.data, from.shape};
  stream->sum({DType::f32, {2, 2}, {to.data, to.shape}, {&block, 1}});
  CHECK(Rig::download(*stream, to) == Floats{1, 2, 3, 4, 0, 0});
}

TEST_CASE("a stream may be used by a thread that did not make it") {
  Rig rig;
  const Region x = rig.upload({1}, {3}, second_gpu());
  const Rig::Step square = rig.step("mul", {x, x}, x, {}, second_gpu());
  const auto stream = rig.stream(second_gpu());
  std::thread([&] { square.enqueue(*stream); }).join();
  CHECK(Rig::download(*stream, x) == Floats{9});
}

TEST_CASE("a library may be the first thing that a thread uses on GPU 0") {
  Rig rig;
  const Region x = rig.upload({1, 1}, {3});
  const Region y = rig.allocate({1, 1});
  const Rig::Step square = rig.step("matmul", {x, x}, y);
  const auto stream = rig.stream();
  std::async(std::launch::async, [&] { square.enqueue(*stream); }).get();
  CHECK(Rig::download(*stream, y) == Floats{9});
}

TEST_CASE("timed events measure the work between them") {
  Rig rig;
  const Region x = rig.upload({4096}, Floats(4096, 1));
  const Rig::Step work = rig.step("tanh", {x}, x);
  const auto stream = rig.stream();
  const auto start = rig.backend().make_event(gpu(0), Backend::Timing::on);
  const auto end = rig.backend().make_event(gpu(0), Backend::Timing::on);
  stream->record(*start);
  work.enqueue(*stream);
  stream->record(*end);
  end->synchronize();
  CHECK(end->since(*start).count() > 0);
  CHECK(end->since(*end).count() == 0);
}

TEST_CASE("a capture runs nothing and each replay runs all of it") {
  Rig rig;
  const Region x = rig.upload({1, 2}, {1, 2});
  const Region y = rig.allocate({1, 2});
  const Rig::Step multiply = rig.step("matmul", {x, rig.upload({2, 2}, {0, 2, 1, 0})}, y);
  const Rig::Step add = rig.step("add", {x, y}, x);
  const auto stream = rig.stream();
  const auto both = [&] {
    stream->begin_range("both");
    multiply.enqueue(*stream);
    add.enqueue(*stream);
    stream->end_range();
  };
  both();
  const auto recording = stream->capture(both);
  CHECK(Rig::download(*stream, x) == Floats{3, 4});
  recording->replay();
  recording->replay();
  CHECK(Rig::download(*stream, x) == Floats{17, 24});
}

TEST_CASE("another thread may allocate and wait during a capture") {
  Rig rig;
  const Region x = rig.upload({1}, {5});
  const Rig::Step negate = rig.step("neg", {x}, x);
  const auto stream = rig.stream();
  negate.enqueue(*stream);
  Region other;
  const auto recording = stream->capture([&] {
    negate.enqueue(*stream);
    std::thread([&] { other = rig.upload({1}, {7}); }).join();
  });
  recording->replay();
  CHECK(Rig::download(*stream, x) == Floats{5});
  CHECK(Rig::download(*stream, other) == Floats{7});
}

TEST_CASE("an exception in a capture passes through and leaves the stream usable") {
  Rig rig;
  const Region x = rig.upload({1}, {5});
  const Rig::Step negate = rig.step("neg", {x}, x);
  const auto stream = rig.stream();
  negate.enqueue(*stream);
  const auto fails = [&] {
    negate.enqueue(*stream);
    throw Error("halfway");
  };
  CHECK_THROWS_WITH_AS(stream->capture(fails), "halfway", Error);
  CHECK(Rig::download(*stream, x) == Floats{-5});
}

TEST_CASE("bad data fails every wait for work that may have seen it and no later one") {
  Rig rig;
  const Region zero = rig.upload<std::int32_t>({1}, {0});
  const Region x = rig.upload({1}, {5}, second_gpu());
  const Rig::Step divide = rig.step("div", {zero, zero}, zero);
  const auto first = rig.stream();
  const auto second = rig.stream(second_gpu());
  const auto divided = rig.event();
  divide.enqueue(*first);
  first->record(*divided);
  second->wait(*divided);
  CHECK_THROWS_WITH_AS(second->synchronize(), Contains("division by zero"), RunError);
  CHECK_THROWS_WITH_AS(divided->synchronize(), Contains("division by zero"), RunError);
  CHECK_THROWS_WITH_AS(first->synchronize(), Contains("division by zero"), RunError);
  CHECK(Rig::download(*second, x) == Floats{5});
}

TEST_CASE("a watch ends waits for as long as it lives") {
  Rig rig;
  const auto stream = rig.stream();
  auto watch = rig.backend().watch([] { throw RunError("a peer is gone"); });
  CHECK_THROWS_WITH_AS(stream->synchronize(), "a peer is gone", RunError);
  watch.reset();
  CHECK_NOTHROW(stream->synchronize());
}

TEST_CASE("device memory is aligned and too much of it is refused without harm") {
  Rig rig;
  for (const std::int64_t count : {0, 1, 1000})
    CHECK(reinterpret_cast<std::uintptr_t>(rig.allocate({count}).data) % memory_alignment == 0);
  CHECK_THROWS_WITH_AS(rig.backend().allocate(gpu(0), std::size_t{1} << 44U),
                       Contains("cuda:0 cannot get 17592186044416 bytes of memory"), RunError);
  CHECK(Rig::download(*rig.stream(), rig.upload({1}, {4})) == Floats{4});
}

TEST_CASE("kernels reach elements more than 2 GiB into an array") {
  constexpr std::int64_t rows = (std::int64_t{1} << 31) + 8;
  Rig rig;
  const Region table = rig.allocate({rows}, 0, DType::u8);
  const Region terms = rig.upload<std::uint8_t>({2, 1}, {3, 4});
  const Region indices = rig.upload<std::int64_t>({2}, {rows - 1, 0});
  const Region picked = rig.allocate({2}, 0, DType::u8);
  const Region result = rig.allocate({2});
  const Rig::Step gather = rig.step("gather", {table, indices, rig.upload<std::int64_t>({1}, {0})}, picked,
                                    {{"axis", std::int64_t{0}}, {"limit", rows}});
  const auto stream = rig.stream();
  const std::vector<detail::Block> twice(2, {terms.data, terms.shape});
  stream->sum({DType::u8, {2, 1}, {table.data, {2, rows - 1}}, twice});  // Into the first and the last.
  gather.enqueue(*stream);
  rig.step("cast", {picked}, result).enqueue(*stream);
  CHECK(Rig::download(*stream, result) == Floats{8, 6});
}

TEST_CASE("f32 products keep all their bits unless TF32 is allowed") {
  constexpr std::int64_t size = 64;
  constexpr float fine = 1 + 0x1p-14F;
  Rig rig;
  const Region a = rig.upload({size, size}, Floats(size * size, fine));
  const Region b = rig.upload({size, size}, Floats(size * size, 1));
  const Region product = rig.allocate({size, size});
  const auto stream = rig.stream();
  rig.step("matmul", {a, b}, product).enqueue(*stream);
  CHECK(Rig::download(*stream, product) == Floats(size * size, size * fine));
  rig.step("matmul", {a, b}, product, {{"tf32", true}}).enqueue(*stream);
  const Floats coarse = Rig::download(*stream, product);
  CHECK((coarse == Floats(size * size, size) || coarse == Floats(size * size, size * fine)));
}

TEST_CASE("timing the algorithms of a product that accumulates adds it only once") {
  Rig rig;
  const Region a = rig.upload({2, 2}, {1, 2, 3, 4});
  const Region total = rig.upload({2, 2}, {100, 200, 300, 400});
  const auto stream = rig.stream();
  rig.step("matmul", {a, a}, total, {{"time_algorithms", true}}).enqueue(*stream, /*accumulate=*/true);
  CHECK(Rig::download(*stream, total) == Floats{107, 210, 315, 422});
}

}  // namespace
}  // namespace weir::gpu_tests
