#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <weir/formats/file_descriptor.hpp>

namespace weir::detail::transport {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

/// An IPv4 or IPv6 address with a port.
class Endpoint {
 public:
  Endpoint() = default;
  explicit Endpoint(const sockaddr_storage& address) : address_(address) {}

  /// All that a name or a numeric address stands for: at least one. Throws `RunError`.
  static std::vector<Endpoint> look_up(const std::string& host, int port);

  /// In numbers.
  std::string host() const;
  int port() const;
  std::string text() const;
  bool is_loopback() const;
  bool is_wildcard() const;

  bool operator==(const Endpoint& other) const { return text() == other.text(); }

 private:
  friend class Socket;

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const;

  sockaddr_storage address_{};
};

/// Owns a TCP socket, which does not block and does not survive `exec`. All that fails throws
/// `std::system_error`, as do a deadline that passes and the end of the stream.
class Socket {
 public:
  Socket() = default;
  explicit Socket(int descriptor) : descriptor_(descriptor) {}

  static Socket listen(const Endpoint& endpoint);
  static Socket connect(const Endpoint& endpoint, Deadline deadline);
  /// Empty if nobody is waiting.
  Socket accept() const;
  Socket duplicate() const;

  explicit operator bool() const { return descriptor() >= 0; }
  int descriptor() const { return descriptor_.number(); }
  int release() { return descriptor_.release(); }
  Endpoint local() const;

  void write(std::string_view bytes, Deadline deadline) const;
  std::string read(std::size_t size, Deadline deadline) const;
  /// Appends what has arrived, and says whether `bytes` has reached `size`.
  bool read_toward(std::string& bytes, std::size_t size) const;

  void make_blocking() const;
  /// These two are for after that, and have no deadline. One thread may write while another reads.
  void write_all(std::span<const std::byte> head, std::span<const std::byte> body) const;
  void read_all(std::span<std::byte> bytes) const;
  /// Ends the calls that are blocked on it or on a duplicate. Never throws.
  void shut_down(int directions = SHUT_RDWR) const;

 private:
  FileDescriptor descriptor_;
};

/// Waits until some have bytes, a caller or an error, and gives their positions. Empty sockets never do.
std::vector<std::size_t> readable(std::span<const Socket> sockets, Deadline deadline);
std::vector<std::size_t> readable(std::span<const Socket* const> sockets, Deadline deadline);

}  // namespace weir::detail::transport
