#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>

#include <weir/kernels/cuda/gate.hpp>

namespace weir::detail::cuda_kernels {
namespace {

struct Gate {
  struct Wing {
    int driver_turns = 0;
    bool is_closed = false;  // By a group, which then waits for the turns that have begun.
  };

  std::mutex mutex;
  std::condition_variable changed;
  std::map<int, Wing> wings;  // By ordinal.
};

Gate& the_gate() {
  static auto* const gate = new Gate;  // Never destroyed, since a static tensor may be freed later.
  return *gate;
}

thread_local int nested_turns = 0;

int current_ordinal() {
  int ordinal = 0;
  cudaGetDevice(&ordinal);  // If it fails, so will the call that the turn is for.
  return ordinal;
}

void open_gate(std::span<const int> ordinals) {
  Gate& gate = the_gate();
  const std::scoped_lock lock(gate.mutex);
  for (const int ordinal : ordinals) gate.wings[ordinal].is_closed = false;
  gate.changed.notify_all();
}

}  // namespace

DriverTurn::DriverTurn() : DriverTurn(current_ordinal()) {}

DriverTurn::DriverTurn(int ordinal) : ordinal_(ordinal) {
  if (nested_turns++ > 0) return;
  Gate& gate = the_gate();
  std::unique_lock lock(gate.mutex);
  Gate::Wing& wing = gate.wings[ordinal_];
  gate.changed.wait(lock, [&] { return !wing.is_closed; });
  ++wing.driver_turns;
}

DriverTurn::~DriverTurn() {
  if (--nested_turns > 0) return;
  Gate& gate = the_gate();
  const std::scoped_lock lock(gate.mutex);
  Gate::Wing& wing = gate.wings[ordinal_];
  if (--wing.driver_turns == 0 && wing.is_closed) gate.changed.notify_all();
}

GroupTurn::GroupTurn(std::span<const int> ordinals, const std::function<void()>& check)
    : ordinals_(ordinals) {
  Gate& gate = the_gate();
  std::unique_lock lock(gate.mutex);
  const auto wait_until_all = [&](const auto& condition) {
    const auto holds = [&](int ordinal) { return condition(gate.wings[ordinal]); };
    while (!gate.changed.wait_for(lock, std::chrono::milliseconds(10),
                                  [&] { return std::ranges::all_of(ordinals, holds); })) {
      lock.unlock();
      check();
      lock.lock();
    }
  };
  wait_until_all([](const Gate::Wing& wing) { return !wing.is_closed; });
  for (const int ordinal : ordinals) gate.wings[ordinal].is_closed = true;
  try {
    wait_until_all([](const Gate::Wing& wing) { return wing.driver_turns == 0; });
  } catch (...) {
    open_gate(ordinals);
    throw;
  }
}

GroupTurn::~GroupTurn() { open_gate(ordinals_); }

}  // namespace weir::detail::cuda_kernels
