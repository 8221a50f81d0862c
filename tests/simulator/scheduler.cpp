#include "simulator/machine.hpp"

namespace weir::simulator {

Queue& Scheduler::open(int device) {
  const auto spare = std::ranges::find_if(
      queues_, [&](const Queue& queue) { return !queue.is_open && host_.has(queue.end()); });
  Queue& queue = spare != queues_.end() ? *spare : queues_.emplace_back(Queue{.index = queues_.size()});
  queue.device = device;
  queue.is_open = true;
  return queue;
}

Queue& Scheduler::default_queue(int device) {
  Queue*& queue = default_queues_[device];
  if (queue == nullptr) queue = &open(device);
  return *queue;
}

bool Scheduler::spoil_captures(int device) {
  bool has_any = false;
  for (Queue& queue : queues_) {
    if (queue.device == device && queue.capture) has_any = queue.capture->is_spoiled = true;
  }
  return has_any;
}

void Scheduler::push(Queue& queue, Operation operation) {
  // Some work runs without being waited for, as it would on a GPU.
  if (state().draw(8) == 0) step();
  ++queue.enqueued;
  queue.clock.join(host_);
  queue.clock.add(queue.end());
  queue.pending.push_back(std::move(operation));
}

void Scheduler::push(Queue& queue, const std::shared_ptr<const Work>& work) {
  const auto attempt = [this, work] {
    if (fails_now()) return Attempt::done;
    running_ = work.get();
    try {
      work->run();
    } catch (const std::exception& error) {
      violate(std::string(work->name) + " threw: " + error.what());
    }
    running_ = nullptr;
    return Attempt::done;
  };
  push(queue, {work->name, attempt});
  state().memory.check(queue, *work);
}

bool Scheduler::has_run(Point point) const {
  if (point.tick == 0) return true;
  const Queue& queue = queues_[point.queue];
  return queue.enqueued - queue.pending.size() >= point.tick;
}

Attempt Scheduler::step() {
  Attempt outcome = Attempt::blocked;
  if (state().sticky != cudaSuccess) return outcome;
  const std::size_t first = state().draw(queues_.size());
  for (std::size_t i = 0; i < queues_.size(); ++i) {
    Queue& queue = queues_[(first + i) % queues_.size()];
    if (queue.pending.empty()) continue;
    const Attempt attempt = queue.pending.front().attempt();
    if (attempt == Attempt::done) queue.pending.pop_front();
    if (attempt == Attempt::done || attempt == Attempt::advanced) {
      stuck_since_.reset();
      return Attempt::advanced;
    }
    if (attempt == Attempt::needs_host) outcome = attempt;
  }
  return outcome;
}

void Scheduler::judge_standstill(Attempt outcome) {
  if (outcome == Attempt::needs_host) {
    const auto now = std::chrono::steady_clock::now();
    if (!stuck_since_) stuck_since_ = now;
    if (now - *stuck_since_ < state().machine.patience) return;
  }
  std::string report = outcome == Attempt::needs_host ? "a wait hangs, for want of a call that never came"
                                                      : "deadlock, as when collectives differ in their order";
  for (const Queue& queue : queues_) {
    if (!queue.pending.empty()) report += "; " + queue.name() + " is in " + queue.pending.front().name;
  }
  violate(report);
}

bool Scheduler::poll(Point point) {
  const bool goes_all_the_way = state().draw(2) == 0;
  for (std::size_t steps = 1 + state().draw(4); !has_run(point) && steps > 0;
       steps -= goes_all_the_way ? 0 : 1) {
    if (const Attempt outcome = step(); outcome != Attempt::advanced) {
      judge_standstill(outcome);
      break;
    }
  }
  return has_run(point);
}

void Scheduler::run_until(Point point) {
  while (!has_run(point) && state().sticky == cudaSuccess) {
    const Attempt outcome = step();
    if (outcome == Attempt::advanced) continue;
    judge_standstill(outcome);
    state().mutex.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    state().mutex.lock();
  }
}

Clock Scheduler::drain(int device) {
  Clock clock;
  std::vector<Point> ends;
  for (const Queue& queue : queues_) {
    const bool is_own = state().process_of(queue.device) == state().process_of(host_thread().device);
    if (device >= 0 ? queue.device != device : !is_own) continue;
    clock.join(queue.clock);
    ends.push_back(queue.end());
  }
  for (const Point end : ends) run_until(end);
  return clock;
}

void Scheduler::tell_host(const Clock& clock) {
  host_.join(clock);
  state().memory.release_pinned(host_);
}

void Scheduler::drop_work() {
  for (Queue& queue : queues_) {
    queue.pending.clear();
    queue.capture.reset();
    host_.add(queue.end());
  }
  stuck_since_.reset();
}

}  // namespace weir::simulator
