#include <system_error>

#include <weir/kernels/cpu/team.hpp>
#include <weir/register/spin.hpp>

namespace weir::detail::cpu_kernels {
namespace {

void await_change(Counter& counter, std::uint32_t seen) {
  if (!spin_until([&] { return counter.value() != seen; })) counter.wait(seen);
}

}  // namespace

Team::~Team() {
  if (process_ != getpid()) {
    // After a fork there are no helpers to join.
    [[maybe_unused]] const Room* const abandoned = room_.release();
    return;
  }
  room_->is_closing = true;
  room_->calls.advance();
  for (Seat& seat : room_->seats) {
    if (seat.helper.joinable()) seat.helper.join();
  }
}

void Team::run(int count, const Part& part) {
  Room& room = *room_;
  while (std::ssize(room.seats) < count - 1) add_seat();
  std::uint32_t awaited = room.finished.value() + (count - 1);
  room.part = &part;
  for (int index = 1; index < count; ++index) room.seats[index - 1].has_work = true;
  room.calls.advance();

  part(0);
  for (int index = 1; index < count; ++index) {
    if (!room.seats[index - 1].has_work.exchange(false)) continue;
    part(index);
    --awaited;
  }
  for (std::uint32_t seen = room.finished.value(); seen != awaited; seen = room.finished.value())
    await_change(room.finished, seen);
}

void Team::add_seat() {
  Seat& seat = room_->seats.emplace_back();
  try {
    seat.helper = std::thread(help, std::ref(*room_), std::ref(seat), static_cast<int>(room_->seats.size()));
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the caller does an empty seat's work.
  }
}

void Team::help(Room& room, Seat& seat, int index) {
  for (std::uint32_t seen = room.calls.value(); !room.is_closing; seen = room.calls.value()) {
    if (seat.has_work.exchange(false)) {
      (*room.part)(index);
      room.finished.advance();
    }
    await_change(room.calls, seen);
  }
}

}  // namespace weir::detail::cpu_kernels
