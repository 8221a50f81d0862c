#include <fcntl.h>
#include <fmt/format.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <vector>

#include <weir/actors/cluster/transport/gloo_pairs.hpp>
#include <weir/register/error.hpp>

// Left to itself, a pair of Gloo's listens on the network, takes the first caller for its peer, and ends the
// process if that one sends a bad message. It has no way to be given a connection. So each pair here is
// connected to a stand-in on loopback, and its descriptor is then replaced before it has read a byte.

namespace weir::detail::transport {
namespace {

namespace tcp = gloo::transport::tcp;
using GlooPair = gloo::transport::Pair;

// Gloo writes with `writev`, which cannot be told not to raise SIGPIPE.
class PipeSignalBlock {
 public:
  PipeSignalBlock() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  PipeSignalBlock(const PipeSignalBlock&) = delete;
  PipeSignalBlock& operator=(const PipeSignalBlock&) = delete;

  ~PipeSignalBlock() {
    const timespec now{};
    if (std::uncaught_exceptions() > 0) sigtimedwait(&pipe_, nullptr, &now);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_{};
  sigset_t before_{};
};

void write_pieces(GlooPair& pair, std::span<const std::byte> bytes) {
  const PipeSignalBlock block;
  const auto buffer = pair.createSendBuffer(0, const_cast<std::byte*>(bytes.data()), bytes.size());
  for (std::size_t offset = 0; offset < bytes.size(); offset += GlooPairs::piece_bytes) {
    buffer->send(offset, std::min(GlooPairs::piece_bytes, bytes.size() - offset), offset);
    buffer->waitSend();
  }
}

// This process's descriptor of the connection with these two ends.
std::optional<int> find_descriptor(const Endpoint& local, const Endpoint& remote) {
  const auto has_end = [](int descriptor, auto get_name, const Endpoint& end) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    return get_name(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
           Endpoint(address).port() == end.port() && Endpoint(address) == end;
  };
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename().string());
    if (has_end(descriptor, getsockname, local) && has_end(descriptor, getpeername, remote))
      return descriptor;
  }
  return std::nullopt;
}

}  // namespace

// Takes over the thread of Gloo's event loop, which thus never reads from a stranger. It sets the pairs up
// there, and then keeps the thread asleep, since synchronous pairs have no use for it.
class GlooPairs::Loop final : public tcp::Handler {
 public:
  explicit Loop(std::span<const Socket> sockets)
      : sockets_(sockets), always_ready_(eventfd(1, EFD_CLOEXEC)), device_(tcp::CreateDevice("127.0.0.1")) {
    context_ = device_->createContext(0, 2 * static_cast<int>(sockets.size()));
    context_->setTimeout(stand_in_timeout);
    static_cast<tcp::Device&>(*device_).registerDescriptor(always_ready_.descriptor(), EPOLLIN, this);
  }
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  ~Loop() override {
    enter(Phase::ending);
    context_.reset();
    device_.reset();
  }

  void await_pairs() {
    await(Phase::working);
    if (error_) std::rethrow_exception(error_);
  }

  // A pair does one thing at a time, so each direction has its own.
  GlooPair& to(int peer) { return *context_->getPair(2 * peer); }
  GlooPair& from(int peer) { return *context_->getPair(2 * peer + 1); }

  void handleEvents(int /*events*/) override {
    if (std::exchange(has_run_, true)) {
      std::this_thread::yield();
      return;
    }
    pthread_setname_np(pthread_self(), "weir gloo");
    try {
      for (std::size_t index = 0; index < 2 * sockets_.size(); ++index)
        if (sockets_[index / 2]) make_pair(static_cast<int>(index), sockets_[index / 2]);
    } catch (...) {
      error_ = std::current_exception();
    }
    enter(Phase::working);
    await(Phase::ending);
  }

 private:
  enum class Phase { starting, working, ending };

  static constexpr std::chrono::seconds stand_in_timeout{10};

  void make_pair(int index, const Socket& socket) {
    socket.make_blocking();
    for (int attempts_left = 8;; --attempts_left) {
      try {
        replace_connection(*context_->createPair(index), socket);
        return;
      } catch (const std::exception&) {
        if (attempts_left == 0) throw;
      }
    }
  }

  static void replace_connection(GlooPair& pair, const Socket& socket) {
    const Endpoint listener(static_cast<const tcp::Address&>(pair.address()).getSockaddr());
    const Socket stand_in = Socket::connect(listener, Clock::now() + stand_in_timeout);
    dynamic_cast<tcp::Handler&>(pair).handleEvents(EPOLLIN);
    pair.setSync(true, /*busyPoll=*/false);
    const std::optional<int> descriptor = find_descriptor(listener, stand_in.local());
    if (!descriptor) throw RunError("another program keeps calling its ports");

    // A pair fixes the size of the send buffer whenever a message exceeds what it got the last time, which
    // is twice what it asked for. After this no piece does, and the real socket's size is left to TCP.
    write_pieces(pair, std::vector<std::byte>(piece_bytes / 2));
    if (dup3(socket.descriptor(), *descriptor, O_CLOEXEC) < 0)
      throw std::system_error(errno, std::generic_category());
  }

  void enter(Phase phase) {
    const std::scoped_lock lock(mutex_);
    phase_ = std::max(phase_, phase);
    phase_changed_.notify_all();
  }

  void await(Phase phase) {
    std::unique_lock lock(mutex_);
    phase_changed_.wait(lock, [&] { return phase_ >= phase; });
  }

  std::span<const Socket> sockets_;  // Only while starting.
  std::mutex mutex_;
  std::condition_variable phase_changed_;
  Phase phase_ = Phase::starting;
  bool has_run_ = false;
  std::exception_ptr error_;
  Socket always_ready_;
  std::shared_ptr<gloo::transport::Device> device_;
  std::shared_ptr<gloo::transport::Context> context_;
};

GlooPairs::GlooPairs(std::span<const Socket> sockets) {
  try {
    loop_ = std::make_unique<Loop>(sockets);
    loop_->await_pairs();
  } catch (const std::exception& error) {
    throw RunError(fmt::format("cannot set up Gloo, which needs /proc and 127.0.0.1: {}", error.what()));
  }
}

GlooPairs::~GlooPairs() = default;

void GlooPairs::write(int peer, std::span<const std::byte> bytes) { write_pieces(loop_->to(peer), bytes); }

void GlooPairs::read(int peer, std::span<std::byte> bytes) {
  const auto buffer = loop_->from(peer).createRecvBuffer(0, bytes.data(), bytes.size());
  for (std::size_t offset = 0; offset < bytes.size(); offset += piece_bytes) buffer->waitRecv();
}

}  // namespace weir::detail::transport
