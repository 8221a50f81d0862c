#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <weir/actors/cluster/transport/socket.hpp>

namespace weir::detail::transport {

/// Gloo's TCP pairs, running on connections that are authenticated already. They are in Gloo's synchronous
/// mode: the bytes move on the caller's thread, so its memory is never used after a call, and shutting the
/// socket down ends one. For each peer, one thread may write while another reads.
class GlooPairs {
 public:
  /// A write of at most this size may be read into a larger buffer. Otherwise the sizes must be equal.
  static constexpr std::size_t piece_bytes = 256 << 10;

  /// The sockets are by peer, and may be empty. It keeps duplicates of them. Throws `RunError`.
  explicit GlooPairs(std::span<const Socket> sockets);
  GlooPairs(const GlooPairs&) = delete;
  GlooPairs& operator=(const GlooPairs&) = delete;
  ~GlooPairs();

  /// These block, and throw if the connection ends.
  void write(int peer, std::span<const std::byte> bytes);
  void read(int peer, std::span<std::byte> bytes);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace weir::detail::transport
