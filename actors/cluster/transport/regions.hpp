#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include <weir/actors/cluster/transport/socket.hpp>

namespace weir::detail::transport {

/// Moves regions from the sender's memory straight into the receiver's, with a thread for each peer.
class Regions {
 public:
  /// Called on those threads, and never throws.
  class Listener {
   public:
    virtual ~Listener() = default;

    /// Whether to go on, and if so where the region goes.
    virtual bool place_region(int from, std::uint32_t channel, std::size_t bytes, std::byte*& place) = 0;
    virtual void on_region(int from, std::uint32_t channel) = 0;
    virtual void on_regions_ended(int from) = 0;
  };

  /// The sockets are by rank.
  Regions(std::vector<Socket> sockets, Listener& listener);
  Regions(const Regions&) = delete;
  Regions& operator=(const Regions&) = delete;
  ~Regions();

  void start_receiving();
  /// Blocks, and says whether the connection has lasted. Any thread may call it.
  bool send(int to, std::uint32_t channel, std::span<const std::byte> region);

  /// These end the calls in progress too, and never block.
  void stop_sending(int to);
  void stop();
  /// Waits for the threads, which `stop` ends.
  void join();

 private:
  void receive(int from);

  std::vector<Socket> sockets_;
  Listener& listener_;
  std::vector<std::mutex> sending_;
  std::vector<std::thread> threads_;
};

}  // namespace weir::detail::transport
