#include <utility>

#include <weir/actors/doorway.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

// The lock is not held while waiting, so that another thread can close the inlet.
template <class Attempt>
void Doorway::retry(const Attempt& attempt) {
  network_.start();
  for (;;) {
    const std::uint32_t seen = wakes_.value();
    if (const std::lock_guard lock(mutex_); attempt()) return;
    wakes_.wait(seen);
  }
}

bool Doorway::exchange(void* parcel) {
  const Nanoseconds called = network_.meter(task_).stamp();
  auto outcome = Network::Outcome::finished;
  retry([&] {
    if (is_closed_) fail("the inlet \"{}\" was closed, and takes no more items", network_.stage(task_).name);
    if (cause_.exists()) std::rethrow_exception(cause_.get());
    if (!is_here_) {
      outcome = network_.is_unwanted(task_) ? Network::Outcome::finished : Network::Outcome::fired;
      return true;
    }
    network_.meter(task_).called_at(called);
    outcome = is_finished_ ? Network::Outcome::finished : network_.advance(task_, parcel);
    is_finished_ = outcome == Network::Outcome::finished;
    return outcome != Network::Outcome::waiting;
  });
  return outcome == Network::Outcome::fired;
}

void Doorway::close() {
  retry([&] {
    is_closed_ = true;
    if (!std::exchange(is_finished_, true) && is_here_) network_.close(task_);
    return true;
  });
  wake();
}

void Doorway::wait_until_closed() {
  retry([&] { return !is_here_ || is_finished_ || cause_.exists() || network_.is_unwanted(task_); });
}

void Doorway::wake() { wakes_.advance(); }

}  // namespace weir::detail
