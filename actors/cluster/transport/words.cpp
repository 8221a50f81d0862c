#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/io/broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/system_messages.hpp>
#include <caf/send.hpp>
#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include <weir/actors/cluster/transport/clock.hpp>
#include <weir/actors/cluster/transport/frames.hpp>
#include <weir/actors/cluster/transport/words.hpp>
#include <weir/actors/scheduler.hpp>

namespace weir::detail::transport {
namespace {

using BeatAtom = caf::atom_constant<caf::atom("beat")>;

// CAF buffers whatever it is given, so it gets only this much at a time.
constexpr std::size_t window_bytes = 1 << 20;
constexpr std::size_t read_bytes = 64 << 10;
constexpr std::chrono::milliseconds longest_beat{200};
constexpr std::chrono::milliseconds parting_timeout{1000};

}  // namespace

class Words::Broker {
 public:
  Broker(int rank, std::vector<Socket> sockets, std::chrono::milliseconds timeout, Listener& listener)
      : rank_(rank),
        timeout_(timeout),
        beat_(std::clamp(timeout / 8, std::chrono::milliseconds(1), longest_beat)),
        listener_(listener),
        peers_(sockets.size()) {
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      Peer& peer = peers_[i];
      peer.rank = static_cast<int>(i);
      if (!sockets[i]) continue;
      peer.for_caf = sockets[i].duplicate();
      peer.socket = std::move(sockets[i]);
      ++connected_;
    }
    config_.module_factories.emplace_back(
        [](caf::actor_system& system) { return new Scheduler(system, {}); });
    config_.load<caf::io::middleman>();
    config_.set("middleman.attach-utility-actors", true);
    config_.set("middleman.workers", 0);
    system_.emplace(config_);
  }
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;

  ~Broker() {
    system_->middleman().backend().post([this] {
      // CAF's thread would not end while it had bytes for a frozen peer.
      for (Peer& peer : peers_) disconnect(peer);
      if (actor_) caf::anon_send_exit(std::exchange(actor_, nullptr), caf::exit_reason::kill);
    });
    system_.reset();
  }

  void start() {
    // Not a capture: for a function without arguments, CAF 0.17 dereferences a null tuple.
    actor_ = system_->middleman().spawn_broker(
        [](caf::io::broker* self, Broker* owner) { return owner->make_behavior(*self); }, this);
  }

  void post(int to, FrameWriter::Message message) {
    const std::scoped_lock lock(mutex_);
    if (last_message_) return;
    outbox_.emplace_back(to, std::move(message));
    wake();
  }

  void hang_up(FrameWriter::Message message) {
    const std::scoped_lock lock(mutex_);
    if (last_message_) return;
    last_message_ = std::move(message);
    wake();
  }

  void await_silence() {
    std::unique_lock lock(mutex_);
    disconnected_.wait(lock, [this] { return connected_ == 0; });
  }

 private:
  struct Peer {
    int rank = 0;
    Socket socket;  // Empty once disconnected.
    Socket for_caf;
    caf::io::connection_handle handle;
    FrameWriter writer;
    std::optional<FrameReader> reader{std::in_place};  // Empty once it has lost track.
    std::size_t unsent_bytes = 0;
    Clock::duration silence{0};
  };

  void wake() {
    if (!std::exchange(is_woken_, true))
      system_->middleman().backend().post([this] { guarded([this] { take_outbox(); }); });
  }

  // All that follows runs on CAF's I/O thread.

  caf::behavior make_behavior(caf::io::broker& self) {
    pthread_setname_np(pthread_self(), "weir words");
    self_ = &self;
    self.set_default_handler(caf::drop);  // CAF's own prints.
    for (Peer& peer : peers_) {
      if (!peer.socket) continue;
      peer.handle = self.add_scribe(peer.for_caf.release());
      self.configure_read(peer.handle, caf::io::receive_policy::at_most(read_bytes));
      self.ack_writes(peer.handle, true);
      by_handle_[peer.handle] = &peer;
    }
    last_beat_ = Clock::now();
    schedule_beat();
    return {
        [this](const caf::io::new_data_msg& data) {
          guarded([&] { receive(*by_handle_.at(data.handle), {data.buf.data(), data.buf.size()}); });
        },
        [this](const caf::io::data_transferred_msg& progress) {
          Peer& peer = *by_handle_.at(progress.handle);
          peer.unsent_bytes = progress.remaining;
          guarded([&] { transmit(peer); });
        },
        [this](const caf::io::connection_closed_msg& closed) {
          guarded([&] { on_closed(*by_handle_.at(closed.handle)); });
        },
        [this](BeatAtom) {
          schedule_beat();
          guarded([&] { beat(); });
        },
    };
  }

  // Without a sender, or a beat that is left in the mailbox would keep the broker alive. CAF 0.17's
  // `delayed_anon_send` has one.
  void schedule_beat() {
    caf::actor_clock& clock = self_->system().clock();
    clock.schedule_message(clock.now() + beat_, caf::strong_actor_ptr(self_->ctrl()),
                           caf::make_mailbox_element(nullptr, caf::make_message_id(), {}, BeatAtom::value));
  }

  template <class Function>
  void guarded(Function function) {
    try {
      function();
    } catch (const std::exception& error) {
      listener_.on_failure(fmt::format("rank {}: {}", rank_, error.what()));
    }
  }

  void take_outbox() {
    std::unique_lock lock(mutex_);
    auto outbox = std::exchange(outbox_, {});
    const std::optional<FrameWriter::Message> last_message = last_message_;
    is_woken_ = false;
    lock.unlock();

    for (auto& [to, message] : outbox) peers_[static_cast<std::size_t>(to)].writer.push(std::move(message));
    for (Peer& peer : peers_) transmit(peer);
    if (!last_message) return;
    is_parting_ = true;
    for (Peer& peer : peers_) {
      if (last_message->kind == FrameKind::failure) peer.writer.clear();
      peer.writer.push(*last_message);
      transmit(peer);
    }
  }

  void transmit(Peer& peer) {
    if (!peer.socket) peer.writer.clear();
    if (peer.writer.is_empty()) return;
    while (!peer.writer.is_empty() && peer.unsent_bytes < window_bytes)
      peer.unsent_bytes += peer.writer.write_next(self_->wr_buf(peer.handle));
    self_->flush(peer.handle);
  }

  void receive(Peer& peer, std::string_view bytes) {
    peer.silence = {};
    try {
      while (peer.socket && peer.reader && !bytes.empty())
        if (std::optional<FrameReader::Message> message = peer.reader->read(bytes))
          deliver(peer, std::move(*message));
    } catch (...) {
      peer.reader.reset();
      throw;
    }
  }

  void deliver(Peer& peer, FrameReader::Message message) {
    if (message.kind == FrameKind::heartbeat) return;
    if (message.kind == FrameKind::word) {
      listener_.on_word(peer.rank, message.channel, std::move(message.text));
      return;
    }
    if (message.kind == FrameKind::goodbye)
      listener_.on_goodbye(peer.rank);
    else
      listener_.on_failure(message.text);
    disconnect(peer);  // This is how the peer learns that it has been heard.
  }

  void on_closed(Peer& peer) {
    if (!peer.socket) return;
    disconnect(peer);
    listener_.on_failure(fmt::format(
        "rank {} was lost: its connection closed, so it has probably crashed or been killed", peer.rank));
  }

  void beat() {
    // Time in which this process did not run is no evidence against the others.
    const Clock::time_point now = Clock::now();
    const auto listened = std::min<Clock::duration>(now - std::exchange(last_beat_, now), 2 * beat_);
    for (Peer& peer : peers_) {
      if (!peer.socket) continue;
      peer.silence += listened;
      if (is_parting_) {
        if (peer.silence >= std::min(timeout_, parting_timeout)) disconnect(peer);
      } else if (peer.silence >= timeout_) {
        listener_.on_failure(
            fmt::format("rank {} was lost: rank {} heard nothing from it for {}, so it is frozen or cut off",
                        peer.rank, rank_, in_seconds(timeout_)));
      } else if (peer.unsent_bytes == 0) {  // Any other bytes do as well.
        peer.writer.push({FrameKind::heartbeat});
        transmit(peer);
      }
    }
  }

  void disconnect(Peer& peer) {
    if (!peer.socket) return;
    std::exchange(peer.socket, {}).shut_down();
    peer.writer.clear();
    const std::scoped_lock lock(mutex_);
    --connected_;
    disconnected_.notify_all();
  }

  int rank_;
  std::chrono::milliseconds timeout_;
  std::chrono::milliseconds beat_;
  Listener& listener_;

  std::mutex mutex_;
  std::condition_variable disconnected_;
  std::vector<std::pair<int, FrameWriter::Message>> outbox_;
  std::optional<FrameWriter::Message> last_message_;
  bool is_woken_ = false;
  int connected_ = 0;

  // These are the I/O thread's.
  caf::io::broker* self_ = nullptr;
  std::vector<Peer> peers_;
  std::map<caf::io::connection_handle, Peer*> by_handle_;
  Clock::time_point last_beat_;
  bool is_parting_ = false;

  caf::actor_system_config config_;
  std::optional<caf::actor_system> system_;
  caf::actor actor_;
};

Words::Words(int rank, std::vector<Socket> sockets, std::chrono::milliseconds timeout, Listener& listener)
    : broker_(std::make_unique<Broker>(rank, std::move(sockets), timeout, listener)) {}

Words::~Words() = default;

void Words::start() { broker_->start(); }

void Words::post(int to, std::uint32_t channel, std::shared_ptr<const std::string> word) {
  broker_->post(to, {FrameKind::word, channel, std::move(word)});
}

void Words::hang_up(const std::optional<std::string>& failure) {
  if (failure)
    broker_->hang_up({FrameKind::failure, 0, std::make_shared<const std::string>(*failure)});
  else
    broker_->hang_up({FrameKind::goodbye});
}

void Words::await_silence() { broker_->await_silence(); }

}  // namespace weir::detail::transport
