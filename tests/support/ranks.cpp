#include "support/ranks.hpp"

#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include <weir/actors/cluster/transport/door.hpp>
#include <weir/actors/cluster/transport/socket.hpp>

namespace support {

namespace transport = weir::detail::transport;

int free_port() {
  using transport::Socket;
  const Socket listener = Socket::listen(transport::Endpoint::look_up("127.0.0.1", 0).front());
  const transport::Deadline deadline = transport::Clock::now() + std::chrono::seconds(60);
  const Socket caller = Socket::connect(listener.local(), deadline);
  transport::readable({&listener, 1}, deadline);
  // The end that closes first stays in TIME_WAIT, and so its port can be had only by asking for it.
  listener.accept();
  return listener.local().port();
}

weir::ClusterOptions loopback_cluster(int processes) {
  return {.processes = processes,
          .address = "127.0.0.1",
          .port = free_port(),
          .secret = transport::make_nonce(),
          .start_timeout = std::chrono::seconds(60),
          .timeout = std::chrono::seconds(60)};
}

void on_ranks(int processes, const std::function<void(const weir::ClusterOptions&)>& function) {
  std::mutex mutex;
  std::exception_ptr first;
  std::vector<std::jthread> threads;
  for (weir::ClusterOptions options = loopback_cluster(processes); options.rank < processes; ++options.rank)
    threads.emplace_back([&, options] {
      try {
        function(options);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (!first) first = std::current_exception();
      }
    });
  threads.clear();
  if (first) std::rethrow_exception(first);
}

}  // namespace support
