#include "simulator/machine.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "simulator/processes.hpp"

namespace weir::simulator {
namespace {

// A run with a mistyped setting would test something else than was meant, so it ends at once.
template <class T>
T setting(const char* name, T otherwise) {
  const char* text = secure_getenv(name);
  if (text == nullptr || *text == '\0') return otherwise;
  const char* end = text + std::strlen(text);
  T value = 0;
  const auto [stop, error] = std::from_chars(text, end, value);
  if (error == std::errc{} && stop == end && value >= 0) return value;
  std::fprintf(stderr, "simulated CUDA: %s is \"%s\", which is no number from 0 up\n", name, text);
  std::_Exit(2);
}

Machine with_settings(Machine machine) {
  if (machine.devices < 0) machine.devices = setting("WEIR_SIMULATOR_DEVICES", 8);
  if (machine.seed < 0) machine.seed = setting("WEIR_SIMULATOR_SEED", std::int64_t{0});
  return machine;
}

// A violation in a destructor reaches no caller, and must still fail the test.
void fail_if_violations_are_unread() {
  const std::lock_guard lock(state().mutex);
  if (!state().has_unread_violations && !state().has_dropped_violations) return;
  std::fputs("simulated CUDA: this run fails, since no test expected the violation above\n", stderr);
  std::fflush(nullptr);
  std::_Exit(1);
}

}  // namespace

State::State() : machine(with_settings({})), random(machine.seed) {
  std::atexit(fail_if_violations_are_unread);
}

State& state() {
  // Never destroyed, since other static objects may own memory and streams.
  static auto* const all = new State;
  return *all;
}

HostThread& host_thread() {
  static thread_local HostThread thread;
  return thread;
}

cudaError_t violate(const std::string& what) {
  State& all = state();
  // After a failure nothing runs, so nothing can be wrong with its order.
  if (all.sticky != cudaSuccess) return all.sticky;
  all.violations.push_back(what);
  all.has_unread_violations = true;
  all.explanation = all.intern("simulated CUDA, seed " + std::to_string(all.machine.seed) + ": " + what);
  std::fprintf(stderr, "%s\n", all.explanation);
  return all.sticky = cudaErrorIllegalAddress;
}

void expect_no_starting_group(const std::string& what) {
  if (state().starting_groups[state().process_of(host_thread().device)].use_count() > 1)
    violate(what + " while NCCL is starting a group, which may deadlock");
}

bool fails_now() {
  State& all = state();
  if (!count_down(all.work_until_error)) return false;
  all.sticky = all.injected_error;
  return true;
}

void report_violation(const std::string& what) {
  const std::lock_guard lock(state().mutex);
  violate(what);
}

void expect_context(const std::string& library) {
  if (!host_thread().has_context) report_violation(library + " is called on a thread that has no context");
}

void count_call(const std::string& name) {
  const std::lock_guard lock(state().mutex);
  ++state().counters.calls[name];
}

void reset(const Machine& machine) {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  all.scheduler.drop_work();
  all.memory.forget_accesses();
  if (all.handles.empty()) all.memory.peers.clear();
  all.machine = with_settings(machine);
  all.random.seed(all.machine.seed);
  all.counters = {};
  all.sticky = cudaSuccess;
  all.explanation = nullptr;
  all.violations.clear();
  if (std::exchange(all.has_unread_violations, false)) all.has_dropped_violations = true;
  all.work_until_error = 0;
  all.groups_until_error = 0;
  all.processes.clear();
  all.starting_groups.clear();
  host_thread() = {};
}

void split_into_processes(std::vector<int> processes) {
  const std::lock_guard lock(state().mutex);
  state().processes = std::move(processes);
}

Counters counters() {
  const std::lock_guard lock(state().mutex);
  return state().counters;
}

std::vector<std::string> violations() {
  const std::lock_guard lock(state().mutex);
  state().has_unread_violations = false;
  return state().violations;
}

std::int64_t live_objects() {
  const std::lock_guard lock(state().mutex);
  return static_cast<std::int64_t>(state().handles.size() + state().memory.allocation_count());
}

void inject_cuda_error(std::int64_t nth, cudaError_t error) {
  const std::lock_guard lock(state().mutex);
  state().work_until_error = nth;
  state().injected_error = error;
}

void inject_nccl_error(std::int64_t nth) {
  const std::lock_guard lock(state().mutex);
  state().groups_until_error = nth;
}

}  // namespace weir::simulator
