#include <pthread.h>

#include <weir/actors/pace.hpp>
#include <weir/actors/scheduler.hpp>
#include <weir/register/spin.hpp>

namespace weir::detail {

Worker::Worker(caf::actor_system& system, std::string name, bool spins)
    : execution_unit(&system), name_(std::move(name)), spins_(spins) {}

Worker::~Worker() { stop(); }

void Worker::start() { thread_ = std::thread(&Worker::run, this); }

void Worker::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  mail_arrived_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Worker::exec_later(caf::resumable* job) {
  if (std::this_thread::get_id() == id_.load(std::memory_order_relaxed)) {
    queue_.push_back(job);
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    inbox_.push_back(job);
    has_mail_.store(true, std::memory_order_relaxed);
  }
  mail_arrived_.notify_one();
}

void Worker::run() {
  id_ = std::this_thread::get_id();
  pthread_setname_np(pthread_self(), name_.c_str());
  while (!queue_.empty() || wait_for_work()) {
    if (has_mail_.load(std::memory_order_relaxed)) take_inbox();
    caf::resumable* job = queue_.front();
    queue_.pop_front();
    if (job->resume(this, firings_per_turn) == caf::resumable::resume_later) {
      queue_.push_back(job);
    } else {
      caf::intrusive_ptr_release(job);
    }
  }
}

bool Worker::wait_for_work() {
  if (spins_) spin_until([this] { return has_mail_.load(std::memory_order_relaxed); });
  std::unique_lock lock(mutex_);
  mail_arrived_.wait(lock, [this] { return !inbox_.empty() || stopping_; });
  return !inbox_.empty();
}

void Worker::take_inbox() {
  const std::lock_guard lock(mutex_);
  queue_.insert(queue_.end(), inbox_.begin(), inbox_.end());
  inbox_.clear();
  has_mail_.store(false, std::memory_order_relaxed);
}

Scheduler::Scheduler(caf::actor_system& system, const Staff& staff)
    : abstract_coordinator(system), pool_(system, staff.pool_threads) {
  for (const Staff::Member& member : staff.workers)
    workers_.push_back(std::make_unique<Worker>(system, member.name, member.spins));
  workers_.push_back(std::make_unique<Worker>(system, "weir", /*spins=*/false));
}

// The base class would start a thread that prints for the actors. Ours never print.
void Scheduler::start() {
  for (const std::unique_ptr<Worker>& worker : workers_) worker->start();
  pool_.start();
  timer_ = std::thread([this] { clock_.run_dispatch_loop(); });
}

void Scheduler::stop() {
  pool_.stop();
  for (const std::unique_ptr<Worker>& worker : workers_) worker->stop();
  clock_.cancel_dispatch_loop();
  timer_.join();
}

}  // namespace weir::detail
