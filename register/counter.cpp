#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>

#include <weir/register/counter.hpp>

namespace weir::detail {

void Counter::advance() {
  ++value_;
  if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, std::numeric_limits<int>::max());
}

void Counter::wait(std::uint32_t seen) {
  ++sleepers_;
  while (value_ == seen) syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr);
  --sleepers_;
}

}  // namespace weir::detail
