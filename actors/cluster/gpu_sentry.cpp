#include <pthread.h>

#include <chrono>
#include <utility>

#include <weir/actors/cluster/gpu_sentry.hpp>
#include <weir/actors/failure.hpp>
#include <weir/actors/pause.hpp>

namespace weir::detail {

void GpuSentry::start(std::function<void(const std::exception_ptr&)> on_failure) {
  thread_ = std::jthread([this, on_failure = std::move(on_failure)](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "weir gpu sentry");
    constexpr std::chrono::milliseconds interval(100);
    try {
      while (pause_for(interval, stop)) communicator_.check_health();
    } catch (...) {
      on_failure(std::current_exception());
    }
  });
}

void GpuSentry::abort(const std::exception_ptr& cause) { communicator_.abort(message_of(cause)); }

}  // namespace weir::detail
