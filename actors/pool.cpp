#include <pthread.h>

#include <algorithm>
#include <utility>

#include <weir/actors/pace.hpp>
#include <weir/actors/pool.hpp>
#include <weir/register/spin.hpp>

namespace weir::detail {
namespace {

// Which thread of which pool this is, if any.
thread_local const Pool* own_pool = nullptr;
thread_local std::size_t own_queue = 0;

}  // namespace

void Pool::Queue::push(caf::resumable* job) {
  const std::lock_guard lock(mutex);
  jobs.push_back(job);
  length = jobs.size();
}

caf::resumable* Pool::Queue::pop() {
  if (length == 0) return nullptr;
  const std::lock_guard lock(mutex);
  if (jobs.empty()) return nullptr;
  caf::resumable* job = jobs.front();
  jobs.pop_front();
  length.store(jobs.size(), std::memory_order_relaxed);
  return job;
}

// The last queue takes the jobs of threads outside the pool.
Pool::Pool(caf::actor_system& system, std::size_t threads) : execution_unit(&system), queues_(threads + 1) {}

Pool::~Pool() { stop(); }

void Pool::start() {
  for (std::size_t self = 0; self + 1 < queues_.size(); ++self) threads_.emplace_back(&Pool::run, this, self);
}

void Pool::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Pool::exec_later(caf::resumable* job) {
  (own_pool == this ? queues_[own_queue] : queues_.back()).push(job);
  call_for_help();
}

// A thread that is searching will find the job, or look once more before it sleeps.
void Pool::call_for_help() {
  if (sleeping_ == 0 || searching_ > 0) return;
  const std::lock_guard lock(mutex_);
  work_arrived_.notify_one();
}

bool Pool::has_jobs() const {
  return std::ranges::any_of(queues_, [](const Queue& queue) { return queue.length > 0; });
}

void Pool::run(std::size_t self) {
  own_pool = this;
  own_queue = self;
  pthread_setname_np(pthread_self(), "weir pool");
  std::vector<std::uint64_t> turns_seen(queues_.size() - 1);
  for (;;) {
    caf::resumable* job = take(self);
    if (job == nullptr) job = search(self, turns_seen);
    if (job == nullptr) return;
    std::atomic<std::uint64_t>& turns = queues_[self].turns;
    turns.store(turns.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    if (job->resume(this, firings_per_turn) == caf::resumable::resume_later) {
      queues_[self].push(job);
    } else {
      caf::intrusive_ptr_release(job);
    }
  }
}

// Jobs from outside come first, or threads that keep themselves busy would starve them.
caf::resumable* Pool::take(std::size_t self) {
  caf::resumable* job = queues_.back().pop();
  return job != nullptr ? job : queues_[self].pop();
}

// A job that its own thread is about to reach is left alone, since moving it costs more than a short wait.
// That keeps a tight loop of stages on one core.
caf::resumable* Pool::steal(std::size_t self, std::vector<std::uint64_t>& turns_seen) {
  constexpr std::size_t backlog = 4;
  caf::resumable* job = take(self);
  for (std::size_t offset = 1; job == nullptr && offset < turns_seen.size(); ++offset) {
    const std::size_t other = (self + offset) % turns_seen.size();
    const std::uint64_t turns = queues_[other].turns.load(std::memory_order_relaxed);
    if (std::exchange(turns_seen[other], turns) == turns || queues_[other].length >= backlog)
      job = queues_[other].pop();
  }
  return job;
}

// Returns nothing only when the pool stops.
caf::resumable* Pool::search(std::size_t self, std::vector<std::uint64_t>& turns_seen) {
  for (;;) {
    caf::resumable* job = nullptr;
    ++searching_;
    if (spin_until([&] { return (job = steal(self, turns_seen)) != nullptr; })) {
      --searching_;
      if (has_jobs()) call_for_help();
      return job;
    }
    std::unique_lock lock(mutex_);
    ++sleeping_;
    --searching_;
    work_arrived_.wait(lock, [this] { return has_jobs() || stopping_; });
    --sleeping_;
    if (stopping_ && !has_jobs()) return nullptr;
  }
}

}  // namespace weir::detail
