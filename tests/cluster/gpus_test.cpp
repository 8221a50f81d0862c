// GPUs in several processes, which are threads here, on the simulator. It fails any wait that hangs, NCCL's
// calls in different orders, and any use of another process's memory. Jobs that name no GPU are moved to
// them.
#include <atomic>
#include <future>
#include <latch>
#include <thread>

#include <weir/actors/cluster/gpus.hpp>
#include <weir/actors/engine.hpp>
#include <weir/graph/graph.hpp>
#include <weir/graph/plan/gang_order.hpp>
#include <weir/kernels/cpu/backend.hpp>

#include "pipelines/tower.hpp"
#include "simulator/processes.hpp"
#include "simulator/simulator.hpp"
#include "support/random_job.hpp"
#include "support/ranks.hpp"
#include "support/small_mlp.hpp"
#include "support/temp_folder.hpp"

namespace weir::gpu_cluster_tests {
namespace {

using doctest::Contains;
using support::distance;
using support::RandomJob;
using support::small_batch;
using support::small_mlp;
using Program = std::function<void(const ClusterOptions&)>;

// Gives what each rank throws, on one host whose GPUs they all see.
std::vector<std::string> failures_on(int processes, const Plan& plan, const Program& program,
                                     simulator::Machine machine = {}) {
  machine.patience = std::chrono::seconds(30);
  simulator::reset(machine);
  const detail::proto::Plan* message = &detail::proto_of(plan);
  std::vector<int> owners;
  for (int rank = 0; const detail::GpuRun& run : detail::gpu_runs({plan}, {{&message, 1}, processes, 0}))
    owners.insert(owners.end(), run.count, rank++);
  simulator::split_into_processes(owners);

  std::vector<std::string> messages(processes);
  support::on_ranks(processes, [&](const ClusterOptions& cluster) {
    try {
      program(cluster);
    } catch (const Error& error) {
      messages[cluster.rank] = error.what();
    }
  });
  CHECK(simulator::violations() == std::vector<std::string>{});
  CHECK(simulator::live_objects() == 0);
  return messages;
}

void run_on(int processes, const Plan& plan, const Program& program, std::int64_t seed = -1) {
  for (const std::string& message : failures_on(processes, plan, program, {.seed = seed}))
    REQUIRE(message == "");
}

// All the steps are submitted before any is read, so that they overlap where they can.
template <class Feeds>
void expect_interpreted(int processes, const Plan& plan, const Job& whole, const Feeds& feeds,
                        double tolerance, std::int64_t seed = -1) {
  constexpr int steps = 3;
  Tensors variables;
  std::vector<Tensors> expected(steps);
  for (int step = 0; step < steps; ++step) expected[step] = evaluate(whole, feeds(step), variables);

  // A session keeps the past versions of a variable apart.
  std::erase_if(variables, [](const auto& entry) { return entry.first.ends_with(" back"); });

  std::vector<double> worst(processes);
  const auto program = [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    std::vector<std::future<Tensors>> pending(steps);
    for (int step = 0; step < steps; ++step) pending[step] = session.submit(feeds(step));
    double& own = worst[cluster.rank];
    for (int step = 0; step < steps; ++step)
      own = std::max(own, distance(pending[step].get(), expected[step]));
    for (const auto& [name, value] : variables) own = std::max(own, distance(session.get(name), value));
  };
  run_on(processes, plan, program, seed);
  CHECK(std::ranges::max(worst) < tolerance);
}

void expect_interpreted_mlp(int processes, const Placement& first, const Placement& second,
                            const CompileOptions& options) {
  expect_interpreted(
      processes, compile(small_mlp(first, second), options), small_mlp(cpu(0), cpu(0)),
      [](int step) { return small_batch(step, step == 1 ? 7 : 12); }, 1e-4);
}

// With `mixes`, every other stage stays on the CPU.
void check_random_jobs(std::uint64_t count, bool meshes, bool mixes) {
  for (std::uint64_t seed = 0; seed < support::seeds(count); ++seed) {
    CAPTURE(seed);
    const RandomJob cut(seed, {.devices = 5, .meshes = meshes});
    std::vector<Placement>& stages = detail::graph_of(cut.job).header.stages;
    for (std::size_t stage = seed % 2; mixes && stage < stages.size(); stage += 2) {
      std::vector<int> indices;
      for (const Device device : stages[stage].devices()) indices.push_back(device.index);
      stages[stage] = cuda(indices).mesh(stages[stage].shape());
    }
    CompileOptions options = support::random_options(seed);
    options.cuda.peer_copies = false;
    expect_interpreted(
        static_cast<int>(2 + seed / 2 % 3), compile(cut.job, options), RandomJob(seed, {}).job,
        [&](int step) { return cut.feeds(step); }, 1e-9, static_cast<std::int64_t>(seed));
  }
}

std::int64_t calls_of(const std::string& name) { return simulator::counters().calls[name]; }

// Sends its feed from cuda:0 to cuda:1, and calls a function on each as it launches.
Plan relay(const std::function<void()>& on_first, const std::function<void()>& on_second) {
  Job job("relay");
  Value x = job.input("x", {8});
  for (int device = 0; const auto& hook : {on_first, on_second}) {
    job.on(cuda(device++));
    x = map("hook", x, [hook](const Region& in, const Region& out, void* stream) {
      hook();
      cudaMemcpyAsync(out.data, in.data, in.bytes(), cudaMemcpyDefault, static_cast<cudaStream_t>(stream));
    });
  }
  job.output("y", x);
  return compile(job);
}

}  // namespace

TEST_CASE("stages on the GPUs of two processes train as the interpreter does") {
  expect_interpreted_mlp(2, cuda(0), cuda(1), {.micro_batches = 3});
  CHECK(calls_of("ncclSend") > 0);
}

TEST_CASE("replicas in several processes train as the interpreter does with each stage of ZeRO") {
  const Placement all = cuda({0, 1, 2, 3});
  for (const int zero : {0, 1, 3}) {
    CAPTURE(zero);
    expect_interpreted_mlp(zero == 1 ? 4 : 2, all, all, {.zero = zero});
    CHECK(calls_of(zero == 0 ? "ncclAllReduce" : "ncclAllGather") > 0);
  }
}

TEST_CASE("replicated stages train with one and with several GPUs in a process") {
  for (const int processes : {2, 3, 4})
    expect_interpreted_mlp(processes, cuda({0, 1}), cuda({2, 3}), {.micro_batches = 2});
}

TEST_CASE("tensor parallelism within and across processes trains as the interpreter does") {
  const auto model = [](const Placement& placement, std::size_t level) {
    Job job("wide");
    job.on(placement);
    const auto weight = [&](const std::string& name, const Shape& shape, std::size_t axis) {
      const Value whole = job.variable(name, shape, init::uniform(-0.4, 0.4));
      std::vector<Sbp> layouts(placement.shape().size(), sbp::broadcast);
      if (placement.size() > 1) layouts[level] = sbp::split(axis);
      return box(whole, layouts);
    };
    const Value hidden = tanh(matmul(job.input("x", {12, 10}), weight("up", {10, 8}, 1)));
    const Value y = matmul(hidden, weight("down", {8, 10}, 0));
    const Value loss = mean(y * y);
    job.minimize(loss, Sgd{.rate = 0.1});
    job.output("loss", loss);
    return job;
  };
  for (const std::size_t level : {0, 1}) {
    expect_interpreted(
        2, compile(model(cuda({0, 1, 2, 3}).mesh({2, 2}), level)), model(cpu(0), 0),
        [](int step) { return Tensors{{"x", small_batch(step).at("x")}}; }, 1e-4);
  }
}

TEST_CASE("every schedule gives the losses of one process on four") {
  const support::Tower tower;
  for (const std::string& schedule : Schedule::names()) {
    CAPTURE(schedule);
    const Plan plan =
        compile(tower.job(), {.micro_batches = 4, .schedule = schedule, .stages = support::first_cpus(4)});
    simulator::reset();
    const support::Numbers alone = tower.losses(plan, 2);
    run_on(4, plan, [&](const ClusterOptions& cluster) {
      Session session(plan, {.cluster = cluster});
      std::future<Tensors> first = session.submit(tower.feeds(0));
      CHECK(session.run(tower.feeds(1)).at("loss").item<double>() == alone[1]);
      CHECK(first.get().at("loss").item<double>() == alone[0]);
    });
  }
}

TEST_CASE("property: any stages on the GPUs of any processes give the results of the interpreter") {
  check_random_jobs(8, /*meshes=*/false, /*mixes=*/false);
}

TEST_CASE("property: any meshes of GPUs in any processes give the results of the interpreter") {
  check_random_jobs(12, /*meshes=*/true, /*mixes=*/false);
}

TEST_CASE("property: any mix of CPUs and GPUs in any processes gives the results of the interpreter") {
  check_random_jobs(6, /*meshes=*/false, /*mixes=*/true);
  check_random_jobs(12, /*meshes=*/true, /*mixes=*/true);
}

TEST_CASE("a process may want a result before it submits what another has submitted already") {
  const Plan plan = compile(small_mlp(cuda(0), cuda(1)), {.micro_batches = 2});
  run_on(2, plan, [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    std::vector<std::future<Tensors>> pending(4);
    for (std::future<Tensors>& step : pending) {
      step = session.submit(small_batch(0));
      if (cluster.rank == 1) step.wait();
    }
    CHECK(pending[3].get().at("loss").item<float>() < pending[0].get().at("loss").item<float>());
  });
}

TEST_CASE("a result on a GPU has the number that CUDA gives it and reaches the others on the host") {
  Job job("double");
  job.on(cuda(0));
  const Value x = job.input("x", {4}) + 1.0;
  job.on(cuda(4));  // The second of rank 1, which comes after the one GPU that rank 0 uses.
  job.output("y", x * job.variable("w", {4}, init::constant(1)), {.on_device = true});
  const Plan plan = compile(job);
  run_on(2, plan, [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    session.set("w", support::counting({4}));
    Tensor y = session.run({{"x", support::counting({4})}}).at("y");
    CHECK(to_string(y.device()) == (cluster.rank == 1 ? "cuda:2" : "cpu:0"));
    if (cluster.rank == 1) {
      cudaPointerAttributes attributes{};
      cudaPointerGetAttributes(&attributes, y.address());
      CHECK(attributes.device == 2);
      const Tensor on_gpu = std::exchange(y, Tensor({4}, DType::f32));
      cudaSetDevice(2);
      cudaMemcpy(y.bytes().data(), on_gpu.address(), 16, cudaMemcpyDefault);
    }
    CHECK(support::numbers(y) == support::Numbers{0, 2, 6, 12});
  });
}

TEST_CASE("each process feeds its own GPU from a tensor that is there") {
  Job job("total");
  job.on(cuda({0, 1}));
  job.output("total", sum(job.input("x", {4})));
  const Plan plan = compile(job);
  run_on(2, plan, [&](const ClusterOptions& cluster) {
    cudaSetDevice(cluster.rank);
    void* memory = nullptr;
    cudaMalloc(&memory, 16);
    const std::shared_ptr<void> owner(memory, cudaFree);
    cudaMemcpy(memory, support::counting({4}).address(), 16, cudaMemcpyDefault);
    cudaStreamSynchronize(nullptr);
    const Tensor x = Tensor::adopt(memory, {4}, DType::f32, owner, {Device::Kind::cuda, cluster.rank});
    CHECK(Session(plan, {.cluster = cluster}).run({{"x", x}}).at("total").item<float>() == 6);
  });
}

TEST_CASE("a process without a GPU does not open the plug-in") {
  const std::vector plans{compile(small_mlp(cpu(1), cuda(0)), {.micro_batches = 2})};
  Tensors variables;
  const Tensors expected = evaluate(small_mlp(cpu(0), cpu(0)), small_batch(1), variables);
  run_on(2, plans[0], [&](const ClusterOptions& cluster) {
    const SessionOptions options{.cluster = cluster};
    std::unique_ptr<detail::Links> links = detail::Engine::join(plans, options);
    const detail::proto::Plan* message = &detail::proto_of(plans[0]);
    detail::Resources resources(plans, detail::make_cpu_backend(), {{&message, 1}, 2, cluster.rank},
                                links.get());
    detail::Engine engine(plans, resources, options, std::move(links));
    CHECK(distance(engine.run("mlp", small_batch(1)), expected) < 1e-4);
    CHECK(resources.devices().has_gpus() == (cluster.rank == 0));
    engine.leave();
  });
}

TEST_CASE("an exception in one process ends the exchanges that the other is waiting in") {
  // In the first step NCCL is still connecting, and later the receive is on its stream.
  for (const int good_steps : {0, 2}) {
    CAPTURE(good_steps);
    std::atomic<int> launches = 0;
    const auto give_up = [&] {
      if (launches++ < good_steps) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      throw std::runtime_error("the sensor is unplugged");
    };
    const Plan plan = relay(give_up, [] {});
    const std::vector<std::string> messages = failures_on(2, plan, [&](const ClusterOptions& cluster) {
      Session session(plan, {.cluster = cluster});
      for (int step = 0; step <= good_steps; ++step) session.run({{"x", support::counting({8})}});
    });
    for (const std::string& message : messages) CHECK(message.c_str() == Contains("the sensor is unplugged"));
    CHECK(messages[1].c_str() == Contains("rank 0"));
  }
}

TEST_CASE("a load after a failure joins the GPUs again and goes on from the checkpoint") {
  const support::TempFolder folder;
  const Plan plan = compile(small_mlp(cuda({0, 1}), cuda({0, 1})), {.zero = 1});
  std::latch has_second(2);
  run_on(2, plan, [&](const ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    session.run(small_batch(0));
    session.save(folder.path() / "saved");
    const Tensors second = session.run(small_batch(1));
    has_second.arrive_and_wait();
    const auto train_on = [&] {
      if (cluster.rank == 1) session.cancel();
      session.run(small_batch(2));
    };
    CHECK_THROWS_AS(train_on(), RunError);
    session.load(folder.path() / "saved");
    CHECK(distance(session.run(small_batch(1)), second) == 0);
  });
}

TEST_CASE("a traced run waits for every firing and still ends") {
  const support::TempFolder folder;
  const Plan plan = compile(small_mlp(cuda({0, 1}), cuda({2, 3})), {.micro_batches = 3});
  Tensors variables;
  evaluate(small_mlp(cpu(0), cpu(0)), small_batch(0), variables);
  const Tensors expected = evaluate(small_mlp(cpu(0), cpu(0)), small_batch(1), variables);
  run_on(3, plan, [&](const ClusterOptions& cluster) {
    Session session(plan, {.trace = {.path = folder.path() / "run.trace"}, .cluster = cluster});
    session.submit(small_batch(0));
    CHECK(distance(session.run(small_batch(1)), expected) < 1e-4);
  });
}

TEST_CASE("an error of NCCL in any group stops every process") {
  const Plan plan = compile(small_mlp(cuda({0, 1}), cuda({2, 3})), {.micro_batches = 2});
  for (const int nth : {1, 4, 15}) {
    CAPTURE(nth);
    for (const std::string& message : failures_on(3, plan, [&](const ClusterOptions& cluster) {
           Session session(plan, {.cluster = cluster});
           if (cluster.rank == 0) simulator::inject_nccl_error(nth);
           for (int step = 0; step < 8; ++step) session.run(small_batch(step));
         }))
      CHECK(message.c_str() == Contains("of this process): a peer has failed"));
  }
}

TEST_CASE("a process that cannot start keeps none of the others waiting") {
  const Plan plan = compile(small_mlp(cuda(0), cuda(1)));
  const auto expect_all_to_say = [](const char* text, const Plan& refused,
                                    const simulator::Machine& machine) {
    const auto start = [&](const ClusterOptions& cluster) {
      const Session session(refused, {.cluster = cluster});
    };
    for (const std::string& message : failures_on(3, refused, start, machine))
      CHECK(message.c_str() == Contains(text));
  };
  expect_all_to_say("rank 1 needs 1 to have cuda:1, but it sees 1, of which lower ranks have taken 1", plan,
                    {.devices = 1});
  expect_all_to_say("no NVIDIA driver", plan, {.has_driver = false});
  expect_all_to_say("NCCL could not connect", plan, {.has_nccl_transport = false});
  expect_all_to_say("in another process; compile it without peer_copies",
                    compile(small_mlp(cuda(0), cuda(1)), {.cuda = {.peer_copies = true}}), {});

  Job lopsided("lopsided");
  lopsided.on(cuda(3));
  lopsided.output("total", sum(lopsided.variable("w", {1 << 20}, init::constant(1))));
  expect_all_to_say("cuda:3 (GPU 0 of this process) has", compile(lopsided), {.memory_bytes = 1 << 20});
}

TEST_CASE("processes take the first GPUs that they see and nobody has taken") {
  using Ordinals = std::vector<std::vector<int>>;
  const std::vector<detail::GpuRun> runs{{0, 2}, {2, 1}, {0, 0}, {3, 1}};
  const std::vector<std::string> all{"a", "b", "c", "d"};
  CHECK(detail::deal_gpus(runs, {all, all, {}, all}) == Ordinals{{0, 1}, {2}, {}, {3}});
  CHECK(detail::deal_gpus(runs, {{"a", "b"}, {"c"}, {}, {"d"}}) == Ordinals{{0, 1}, {0}, {}, {0}});
  // Ranks that alternate between two hosts.
  CHECK(detail::deal_gpus(runs, {all, {"e", "f"}, {}, {"e", "f"}}) == Ordinals{{0, 1}, {0}, {}, {1}});
}

TEST_CASE("gangs are ordered by when they can start and each needs only what leads to it") {
  // Two chains, in each of which a task feeds a gang through one slot, and a task that is apart from both.
  const auto edge = [](int from, int to) {
    return detail::Net::Register{.producer = detail::Endpoint{from}, .consumers = {{to}}};
  };
  const detail::Net net{.tasks = {{"slow", 1}, {"late", 1}, {"quick", 2}, {"early", 2}, {"apart", 1}},
                        .registers = {edge(0, 1), edge(2, 3)}};
  std::vector<std::pair<int, std::map<int, std::int64_t>>> order;
  for (const detail::GangFiring& firing :
       detail::order_gangs(net, {false, true, false, true, false}, {5, 1, 2, 2, 1}))
    order.emplace_back(firing.task, firing.needs);
  // They start at the times 2, 5 and 6.
  CHECK(order == decltype(order){{3, {{2, 1}}}, {1, {{0, 1}}}, {3, {{2, 2}}}});
}

}  // namespace weir::gpu_cluster_tests
