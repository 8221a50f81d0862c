#include <algorithm>
#include <thread>
#include <utility>

#include <weir/boxing/nccl/cliques.hpp>
#include <weir/kernels/cuda/check.hpp>
#include <weir/kernels/cuda/device_guard.hpp>
#include <weir/kernels/cuda/gate.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

// A group is the thread's own state, so it is ended whatever happens.
void as_nccl_group(std::string_view action, const std::function<void()>& calls) {
  check_nccl(ncclGroupStart(), action);
  try {
    calls();
  } catch (...) {
    ncclGroupEnd();
    throw;
  }
  check_nccl(ncclGroupEnd(), action);
}

}  // namespace

void check_nccl(ncclResult_t status, std::string_view action) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  fail<RunError>("NCCL could not {}: {}{}{}", action, ncclGetErrorString(status), detail.empty() ? "" : "; ",
                 detail);
}

std::shared_ptr<Cliques> Cliques::of(Backend& backend) {
  auto* const gpus = dynamic_cast<GpuBackend*>(&backend);
  if (gpus == nullptr) fail("NCCL works only with the CUDA back end");
  const std::scoped_lock lock(gpus->collectives_mutex);
  auto cliques = std::static_pointer_cast<Cliques>(gpus->collectives.lock());
  if (!cliques) gpus->collectives = cliques = std::make_shared<Cliques>(*gpus);
  return cliques;
}

Cliques::Cliques(GpuBackend& backend)
    : backend_(backend), watch_(backend.watch([this] { check_health(); })) {}

ncclUniqueId Cliques::make_id() {
  const std::scoped_lock lock(mutex_);
  ncclUniqueId id{};
  guarded([&] { check_nccl(ncclGetUniqueId(&id), "listen for the ranks of a communicator"); });
  return id;
}

const Clique& Cliques::open(const std::vector<Device>& devices, const ncclUniqueId& id,
                            const std::function<void()>& check) {
  std::map<int, int> ordinals;  // By rank, of those in this process.
  for (int rank = 0; rank < std::ssize(devices); ++rank) {
    if (!backend_.is_elsewhere(devices[rank])) ordinals[rank] = backend_.ordinal_of(devices[rank]);
  }
  const cuda_kernels::DriverTurn turn(backend_.ordinals().at(0));
  const std::scoped_lock lock(mutex_);
  for (const auto& [rank, ordinal] : ordinals) {
    if (!probes_.contains(devices[rank])) probes_.emplace(devices[rank], backend_.make_stream(devices[rank]));
  }
  guarded([&] {
    const std::string action = "connect " + to_string(Placement(devices));
    Clique& clique = cliques_.emplace_back(
        Clique{devices, std::vector<ncclComm_t>(devices.size()), ordinals.size() < devices.size()});
    // A blocking call could not be aborted.
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    as_nccl_group(action, [&] {
      const auto size = static_cast<int>(devices.size());
      for (const auto& [rank, ordinal] : ordinals) {
        const cuda_kernels::DeviceGuard guard(ordinal);
        check_nccl(ncclCommInitRankConfig(&clique.ranks[rank], size, id, rank, &config), action);
      }
    });
    settle(action, Patience::limited, check);
  });
  return cliques_.back();
}

void Cliques::enqueue(const std::function<void()>& calls) {
  const cuda_kernels::GroupTurn turn(backend_.ordinals(), [this] { check_health(); });
  const std::scoped_lock lock(mutex_);
  guarded([&] {
    constexpr std::string_view action = "start an exchange";
    as_nccl_group(action, calls);
    // NCCL connects two ranks when both first make a call, and another process may take any time to.
    const bool needs_others = std::ranges::any_of(cliques_, &Clique::spans_processes);
    settle(action, needs_others ? Patience::endless : Patience::limited);
  });
}

void Cliques::close(const Clique& clique) noexcept {
  if (clique.spans_processes) abort("a communicator between processes was closed");
  const cuda_kernels::DriverTurn turn(backend_.ordinals().front());
  const std::scoped_lock lock(mutex_);
  const auto closing = std::ranges::find_if(cliques_, [&](const Clique& other) { return &other == &clique; });
  constexpr std::string_view action = "close a communicator";
  try {
    // Destroying it at once would wait too, but without a look at errors.
    guarded([&] {
      as_nccl_group(action, [&] {
        for (ncclComm_t rank : clique.ranks) check_nccl(ncclCommFinalize(rank), action);
      });
      settle(action, Patience::limited);
      as_nccl_group(action, [&] {
        for (ncclComm_t& rank : closing->ranks)
          check_nccl(ncclCommDestroy(std::exchange(rank, nullptr)), action);
      });
    });
  } catch (...) {
    await_gpus();
  }
  cliques_.erase(closing);
}

void Cliques::abort(const std::string& cause) noexcept {
  // Whoever has the lock may be waiting for another process, and sees this as it polls.
  std::call_once(abort_asked_, [&] {
    abort_cause_ = cause;
    must_abort_ = true;
  });
  const std::scoped_lock lock(mutex_);
  try {
    guarded([&] { throw RunError(abort_cause_); });
  } catch (...) {
    await_gpus();
  }
}

// After a failure waits end early, and the memory that the remaining work uses may be about to be freed.
void Cliques::await_gpus() noexcept {
  for (const auto& [device, probe] : probes_) {
    const cuda_kernels::DeviceGuard guard(backend_.ordinal_of(device), std::nothrow);
    cudaDeviceSynchronize();
  }
  cudaGetLastError();
}

// With the lock held. Part of a group may be on the GPUs, so any failure is the end of all the cliques.
void Cliques::guarded(const std::function<void()>& body) {
  if (has_failed_) throw RunError(failure_);
  try {
    body();
  } catch (const std::exception& error) {
    // Before the abort, which lets waits end as if their work were done.
    failure_ = error.what();
    has_failed_ = true;
    abort_all();
    throw RunError(failure_);
  }
}

// Until this returns, NCCL's own thread may not have put the group on its streams.
void Cliques::settle(std::string_view action, Patience patience, const std::function<void()>& check) {
  using namespace std::chrono_literals;
  constexpr std::chrono::minutes limit = 10min;
  const auto start = std::chrono::steady_clock::now();
  while (!poll(action)) {
    const std::chrono::nanoseconds waited = std::chrono::steady_clock::now() - start;
    if (patience == Patience::limited && waited > limit)
      fail<RunError>("NCCL could not {} in {} minutes; set NCCL_DEBUG=INFO to see why", action,
                     limit.count());
    if (waited < 1ms) {
      std::this_thread::yield();
    } else {
      probe_gpus();
      if (check) check();
      std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 32, 1ms));
    }
  }
}

// Whether no call is in progress.
bool Cliques::poll(std::string_view action) {
  if (must_abort_) throw RunError(abort_cause_);
  bool is_settled = true;
  for (const Clique& clique : cliques_) {
    for (std::size_t rank = 0; rank < clique.ranks.size(); ++rank) {
      if (clique.ranks[rank] == nullptr) continue;
      ncclResult_t state = ncclSuccess;
      check_nccl(ncclCommGetAsyncError(clique.ranks[rank], &state), action);
      if (state == ncclInProgress) {
        is_settled = false;
      } else if (state != ncclSuccess) {
        check_nccl(state, fmt::format("{}, on {}", action, backend_.name_of(clique.devices[rank])));
      }
    }
  }
  return is_settled;
}

// NCCL does not notice that a kernel has faulted on one GPU, and the others would wait for that one for ever.
void Cliques::probe_gpus() {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_probe_) return;
  next_probe_ = now + std::chrono::milliseconds(100);
  for (const auto& [device, probe] : probes_) {
    const cuda_kernels::DeviceGuard guard(backend_.ordinal_of(device));
    cuda_kernels::check(cudaStreamQuery(static_cast<cudaStream_t>(probe->handle())),
                        "finish its work on " + backend_.name_of(device));
  }
}

void Cliques::check_health() {
  // Whoever has the lock is polling already.
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) {
    guarded([&] {
      poll("finish an exchange");
      probe_gpus();
    });
  }
  if (has_failed_) throw RunError(failure_);
}

void Cliques::abort_all() {
  ncclGroupStart();
  for (Clique& clique : cliques_) {
    for (ncclComm_t& rank : clique.ranks) {
      if (rank != nullptr) ncclCommAbort(std::exchange(rank, nullptr));
    }
  }
  ncclGroupEnd();
}

}  // namespace weir::detail
