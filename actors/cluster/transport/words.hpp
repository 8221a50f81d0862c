#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weir/actors/cluster/transport/socket.hpp>

namespace weir::detail::transport {

/// Carries words and heartbeats between the processes, through a CAF broker on a thread of its own. It is
/// given connections that are authenticated already, and publishes no actor. Any thread may call it.
class Words {
 public:
  /// Called on the broker's thread, which sends no heartbeat meanwhile.
  class Listener {
   public:
    virtual ~Listener() = default;

    virtual void on_word(int from, std::uint32_t channel, std::string word) = 0;
    virtual void on_goodbye(int from) = 0;
    /// A process is lost or has failed. It is called until `hang_up` is.
    virtual void on_failure(const std::string& cause) = 0;
  };

  /// The sockets are by rank. A peer that is silent for `timeout` is lost.
  Words(int rank, std::vector<Socket> sockets, std::chrono::milliseconds timeout, Listener& listener);
  Words(const Words&) = delete;
  Words& operator=(const Words&) = delete;
  ~Words();

  /// Nothing is read or written before this.
  void start();
  /// Never blocks. It does nothing after `hang_up`.
  void post(int to, std::uint32_t channel, std::shared_ptr<const std::string> word);
  /// Says goodbye after all that was posted, or tells of a failure as soon as it can. Only the first call
  /// counts. Never blocks.
  void hang_up(const std::optional<std::string>& failure);
  /// For after `hang_up`. Waits until each peer has heard it, or has been silent for a second.
  void await_silence();

 private:
  class Broker;
  std::unique_ptr<Broker> broker_;
};

}  // namespace weir::detail::transport
