#include <fcntl.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <system_error>

#include <weir/actors/cluster/transport/socket.hpp>
#include <weir/register/error.hpp>

namespace weir::detail::transport {
namespace {

[[noreturn]] void throw_system_error(int code) { throw std::system_error(code, std::generic_category()); }

int checked(int result) {
  if (result < 0) throw_system_error(errno);
  return result;
}

void set_option(const Socket& socket, int level, int name, int value) {
  checked(setsockopt(socket.descriptor(), level, name, &value, sizeof value));
}

Socket open_socket(int family) {
  Socket socket(checked(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  // Accepted sockets inherit these. The probes keep a firewall from forgetting an idle connection.
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  return socket;
}

bool poll_until(std::span<pollfd> entries, Deadline deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int count =
        poll(entries.data(), entries.size(), static_cast<int>(std::clamp<long>(left, 0, 60'000)));
    if (count > 0) return true;
    if (count < 0 && errno != EINTR) throw_system_error(errno);
    if (count == 0 && left <= 0) return false;
  }
}

void await_event(const Socket& socket, short event, Deadline deadline) {
  pollfd entry{socket.descriptor(), event, 0};
  if (!poll_until({&entry, 1}, deadline)) throw_system_error(ETIMEDOUT);
}

}  // namespace

std::vector<Endpoint> Endpoint::look_up(const std::string& host, int port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  const std::string name = has_brackets ? host.substr(1, host.size() - 2) : host;
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &first); code != 0)
    throw RunError(fmt::format("cannot find the address of \"{}\": {}", host, gai_strerror(code)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = first; entry; entry = entry->ai_next)
    std::memcpy(&endpoints.emplace_back().address_, entry->ai_addr, entry->ai_addrlen);
  return endpoints;
}

socklen_t Endpoint::size() const {
  return address_.ss_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::string Endpoint::host() const {
  std::array<char, NI_MAXHOST> name{};
  getnameinfo(data(), size(), name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
  return name.data();
}

int Endpoint::port() const {
  sockaddr_in start{};  // Both families have the port in the same place.
  std::memcpy(&start, &address_, sizeof start);
  return ntohs(start.sin_port);
}

std::string Endpoint::text() const {
  return address_.ss_family == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                                        : fmt::format("{}:{}", host(), port());
}

bool Endpoint::is_loopback() const {
  const std::string name = host();
  return name.starts_with("127.") || name.starts_with("::ffff:127.") || name == "::1";
}

bool Endpoint::is_wildcard() const { return host() == "0.0.0.0" || host() == "::"; }

Socket Socket::listen(const Endpoint& endpoint) {
  Socket socket = open_socket(endpoint.address_.ss_family);
  checked(bind(socket.descriptor(), endpoint.data(), endpoint.size()));
  checked(::listen(socket.descriptor(), SOMAXCONN));
  return socket;
}

Socket Socket::connect(const Endpoint& endpoint, Deadline deadline) {
  Socket socket = open_socket(endpoint.address_.ss_family);
  if (::connect(socket.descriptor(), endpoint.data(), endpoint.size()) != 0 && errno != EINPROGRESS)
    throw_system_error(errno);
  await_event(socket, POLLOUT, deadline);
  int code = 0;
  socklen_t size = sizeof code;
  checked(getsockopt(socket.descriptor(), SOL_SOCKET, SO_ERROR, &code, &size));
  if (code != 0) throw_system_error(code);
  // While nobody listens on a local port, a socket may be given that very port, and reach itself.
  if (socket.local() == endpoint) throw_system_error(ECONNREFUSED);
  return socket;
}

Socket Socket::accept() const {
  Socket socket(accept4(descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  // Any other error is about the caller, who has gone.
  if (!socket && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) throw_system_error(errno);
  return socket;
}

Socket Socket::duplicate() const { return Socket(checked(fcntl(descriptor(), F_DUPFD_CLOEXEC, 0))); }

Endpoint Socket::local() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  checked(getsockname(descriptor(), reinterpret_cast<sockaddr*>(&address), &size));
  return Endpoint(address);
}

void Socket::write(std::string_view bytes, Deadline deadline) const {
  while (!bytes.empty()) {
    const ssize_t count = send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count >= 0)
      bytes.remove_prefix(static_cast<std::size_t>(count));
    else if (errno == EAGAIN)
      await_event(*this, POLLOUT, deadline);
    else
      throw_system_error(errno);
  }
}

std::string Socket::read(std::size_t size, Deadline deadline) const {
  std::string bytes;
  while (!read_toward(bytes, size)) await_event(*this, POLLIN, deadline);
  return bytes;
}

bool Socket::read_toward(std::string& bytes, std::size_t size) const {
  std::array<char, 1024> block{};
  while (bytes.size() < size) {
    const ssize_t count = recv(descriptor(), block.data(), std::min(block.size(), size - bytes.size()), 0);
    if (count < 0 && errno == EAGAIN) return false;
    if (count <= 0) throw_system_error(count == 0 ? ECONNRESET : errno);
    bytes.append(block.data(), static_cast<std::size_t>(count));
  }
  return true;
}

void Socket::make_blocking() const {
  checked(fcntl(descriptor(), F_SETFL, checked(fcntl(descriptor(), F_GETFL)) & ~O_NONBLOCK));
}

void Socket::write_all(std::span<const std::byte> head, std::span<const std::byte> body) const {
  while (!head.empty() || !body.empty()) {
    std::array parts{iovec{const_cast<std::byte*>(head.data()), head.size()},
                     iovec{const_cast<std::byte*>(body.data()), body.size()}};
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    const ssize_t count = sendmsg(descriptor(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw_system_error(errno);
    const std::size_t of_head = std::min(static_cast<std::size_t>(count), head.size());
    head = head.subspan(of_head);
    body = body.subspan(static_cast<std::size_t>(count) - of_head);
  }
}

void Socket::read_all(std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = recv(descriptor(), bytes.data(), bytes.size(), MSG_WAITALL);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw_system_error(count == 0 ? ECONNRESET : errno);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void Socket::shut_down(int directions) const {
  if (descriptor() >= 0) shutdown(descriptor(), directions);
}

std::vector<std::size_t> readable(std::span<const Socket> sockets, Deadline deadline) {
  std::vector<const Socket*> pointers;
  for (const Socket& socket : sockets) pointers.push_back(&socket);
  return readable(pointers, deadline);
}

std::vector<std::size_t> readable(std::span<const Socket* const> sockets, Deadline deadline) {
  std::vector<pollfd> entries;
  for (const Socket* socket : sockets) entries.push_back({socket->descriptor(), POLLIN, 0});
  poll_until(entries, deadline);
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < entries.size(); ++i)
    if (entries[i].revents != 0) positions.push_back(i);
  return positions;
}

}  // namespace weir::detail::transport
