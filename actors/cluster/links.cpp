#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <limits>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/cluster/transport/frames.hpp>
#include <weir/actors/cluster/transport/gathering.hpp>
#include <weir/actors/cluster/transport/join.hpp>
#include <weir/actors/cluster/transport/regions.hpp>
#include <weir/actors/cluster/transport/words.hpp>
#include <weir/register/error.hpp>

namespace weir::detail {
namespace {

// The words of `gather` have the last channels: one for each `Meeting`, and then one for `open`.
constexpr Links::Channel opening_channel = std::numeric_limits<Links::Channel>::max();
constexpr Links::Channel first_meeting_channel = opening_channel - 2;

// So that a deadline cannot overflow.
ClusterOptions with_finite_timeouts(ClusterOptions options) {
  constexpr std::chrono::milliseconds longest = std::chrono::years(1);
  options.start_timeout = std::min(options.start_timeout, longest);
  options.timeout = std::min(options.timeout, longest);
  return options;
}

}  // namespace

// Receivers and `on_failure` have threads of their own, so that neither can hold up the heartbeats or the
// other.
class Links::State final : transport::Words::Listener, transport::Regions::Listener {
 public:
  State(const ClusterOptions& options, transport::Mesh mesh)
      : rank(options.rank),
        size(options.processes),
        clock_offset(mesh.clock_offset),
        timeout_(options.timeout),
        gatherings_(opening_channel - first_meeting_channel + 1, {rank, size}),
        has_left_(static_cast<std::size_t>(size)),
        regions_(std::move(mesh.regions), *this),
        words_(rank, std::move(mesh.words), timeout_, *this) {
    words_.start();
    courier_ = std::thread(&State::deliver_mail, this);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() override { close(); }

  Channel add(Receiver* receiver) {
    const std::scoped_lock lock(mutex_);
    receivers_.push_back(receiver);
    return static_cast<Channel>(receivers_.size() - 1);
  }

  void open(std::function<void(const std::string&)> on_failure) {
    const std::vector<std::string> counts = gather(std::to_string(receivers_.size()), opening_channel);
    for (std::size_t other = 1; other < counts.size(); ++other)
      if (counts[other] != counts[0])
        throw RunError(fmt::format("the processes' plans differ: rank {} has {} channels, but rank 0 has {}",
                                   other, counts[other], counts[0]));
    const std::scoped_lock lock(mutex_);
    if (is_closed_) return;
    regions_.start_receiving();
    alarm_ = std::thread(&State::await_failure, this, std::move(on_failure));
  }

  void post(int to, Channel channel, std::shared_ptr<const std::string> word) {
    if (word->size() > transport::max_word_bytes)
      fail_here(fmt::format("a message of {} bytes exceeds the limit of {} GiB", word->size(),
                            transport::max_word_bytes >> 30));
    else if (!is_peer(to))
      fail_here(fmt::format("there is no link to rank {}", to));
    else
      words_.post(to, channel, std::move(word));
  }

  void post_to_others(Channel channel, std::string word) {
    const auto shared = std::make_shared<const std::string>(std::move(word));
    for (int other = 0; other < size; ++other)
      if (other != rank) post(other, channel, shared);
  }

  void send(int to, Channel channel, std::span<const std::byte> region) {
    if (!is_peer(to)) fail_here(fmt::format("there is no link to rank {}", to));
    if (!is_over_ && regions_.send(to, channel, region)) return;
    on_regions_ended(to);
    const std::scoped_lock lock(mutex_);
    throw RunError(why_not(to));
  }

  std::vector<std::string> gather(std::string word, Channel channel) {
    post_to_others(channel, word);

    std::unique_lock lock(mutex_);
    transport::Gathering& gathering = gatherings_[channel - first_meeting_channel];
    for (;; gathered_.wait(lock)) {
      // A round that is whole counts even if a failure has followed, so all can act on what they gathered.
      const std::vector<int> missing = gathering.missing();
      if (missing.empty()) return gathering.take(std::move(word));
      for (const int other : missing)
        if (is_gone(other)) throw RunError(why_not(other));
    }
  }

  void fail(const std::string& cause) {
    end(fmt::format("rank {}: {}", rank, cause), /*sounds_alarm=*/false);
  }

  void close() {
    const std::scoped_lock closing(closing_);
    end(std::nullopt, /*sounds_alarm=*/false);
    {
      const std::scoped_lock lock(mutex_);
      is_closed_ = true;
    }
    words_.await_silence();
    regions_.stop();
    regions_.join();
    for (std::thread* thread : {&courier_, &alarm_})
      if (thread->joinable()) thread->join();
  }

  const int rank;
  const int size;
  const std::chrono::nanoseconds clock_offset;

 private:
  struct Mail {
    int from;
    Channel channel;
    std::optional<std::string> word;  // None for a goodbye.
  };

  bool is_peer(int other) const { return other >= 0 && other < size && other != rank; }

  // These two need the lock.
  bool is_gone(int other) const { return is_over_ || has_left_[static_cast<std::size_t>(other)]; }

  std::string why_not(int other) const {
    return failure_.value_or(
        fmt::format("rank {} has ended its session while it was still needed", is_over_ ? rank : other));
  }

  // With a failure, or else with a goodbye. Only the first call counts.
  void end(const std::optional<std::string>& failure, bool sounds_alarm) {
    const std::scoped_lock lock(mutex_);
    if (is_over_) return;
    failure_ = failure;
    sounds_alarm_ = sounds_alarm;
    is_over_ = true;
    words_.hang_up(failure);  // Passing another's failure on keeps this process from being blamed for it.
    if (failure) regions_.stop();
    for (Mail& mail : std::exchange(mail_, {}))
      if (mail.word && mail.channel >= first_meeting_channel) file(std::move(mail));
    for (std::condition_variable* waiters : {&mail_arrived_, &gathered_, &someone_gone_})
      waiters->notify_all();
  }

  void fail_here(const std::string& cause) { on_failure(fmt::format("rank {}: {}", rank, cause)); }

  void on_failure(const std::string& cause) override { end(cause, /*sounds_alarm=*/true); }

  void on_word(int from, Channel channel, std::string word) override {
    accept({from, channel, std::move(word)});
  }

  void on_goodbye(int from) override {
    regions_.stop_sending(from);
    accept({from, opening_channel, std::nullopt});
  }

  void accept(Mail mail) {
    {
      const std::scoped_lock lock(mutex_);
      if (is_over_) return;
      mail_.push_back(std::move(mail));
    }
    mail_arrived_.notify_one();
  }

  // Gathered words and goodbyes take this way too, so that they keep their order with the others.
  void deliver_mail() {
    pthread_setname_np(pthread_self(), "weir courier");
    std::unique_lock lock(mutex_);
    while (true) {
      mail_arrived_.wait(lock, [this] { return is_over_ || !mail_.empty(); });
      if (is_over_) return;
      Mail mail = std::move(mail_.front());
      mail_.pop_front();
      if (mail.channel >= first_meeting_channel) {
        file(std::move(mail));
        continue;
      }
      lock.unlock();
      call(mail.channel, [&](Receiver& receiver) { receiver.on_word(mail.from, std::move(*mail.word)); });
      lock.lock();
    }
  }

  void file(Mail mail) {
    if (mail.word) {
      gatherings_[mail.channel - first_meeting_channel].add(mail.from, std::move(*mail.word));
    } else {
      has_left_[static_cast<std::size_t>(mail.from)] = true;
      someone_gone_.notify_all();
    }
    gathered_.notify_all();
  }

  bool place_region(int from, Channel channel, std::size_t bytes, std::byte*& place) override {
    return call(channel, [&](Receiver& receiver) {
      place = receiver.place_for(from, bytes);
      if (!place && bytes > 0)
        throw RunError(fmt::format("there is no place for a region of {} bytes from rank {}", bytes, from));
    });
  }

  void on_region(int from, Channel channel) override {
    call(channel, [&](Receiver& receiver) { receiver.on_region(from); });
  }

  // The reason comes with the words, which may be slower.
  void on_regions_ended(int other) override {
    std::unique_lock lock(mutex_);
    if (is_over_ || someone_gone_.wait_for(lock, timeout_, [&] { return is_gone(other); })) return;
    lock.unlock();
    on_failure(fmt::format("rank {} was lost: its connection for tensors to rank {} broke", other, rank));
  }

  // Says whether the function was called, and returned.
  template <class Function>
  bool call(Channel channel, Function function) {
    if (is_over_) return false;
    try {
      if (channel >= receivers_.size() || !receivers_[channel])
        throw RunError(
            fmt::format("something has arrived on channel {}, where nothing was expected", channel));
      function(*receivers_[channel]);
      return true;
    } catch (const std::exception& error) {
      fail_here(error.what());
    } catch (...) {
      fail_here("an exception of an unknown type");
    }
    return false;
  }

  void await_failure(const std::function<void(const std::string&)>& on_failure) {
    pthread_setname_np(pthread_self(), "weir alarm");
    std::unique_lock lock(mutex_);
    someone_gone_.wait(lock, [this] { return is_over_.load(); });
    lock.unlock();
    if (sounds_alarm_ && on_failure) on_failure(*failure_);
  }

  std::chrono::milliseconds timeout_;
  std::vector<Receiver*> receivers_;  // Constant from `open` on.

  std::mutex closing_;
  std::mutex mutex_;
  std::condition_variable mail_arrived_;
  std::condition_variable gathered_;
  std::condition_variable someone_gone_;
  std::deque<Mail> mail_;
  std::vector<transport::Gathering> gatherings_;
  std::vector<bool> has_left_;
  bool is_closed_ = false;
  std::atomic<bool> is_over_ = false;
  // Constant once it is over.
  std::optional<std::string> failure_;
  bool sounds_alarm_ = false;

  transport::Regions regions_;
  transport::Words words_;
  std::thread courier_;
  std::thread alarm_;
};

Links::Links(const ClusterOptions& options) {
  const ClusterOptions finite = with_finite_timeouts(options);
  state_ = std::make_unique<State>(finite, transport::join(finite));
}

Links::~Links() { close(); }

int Links::rank() const { return state_->rank; }

int Links::size() const { return state_->size; }

std::chrono::nanoseconds Links::clock_offset() const { return state_->clock_offset; }

Links::Channel Links::add(Receiver* receiver) { return state_->add(receiver); }

void Links::open(std::function<void(const std::string&)> on_failure) { state_->open(std::move(on_failure)); }

void Links::post(int to, Channel channel, std::string word) {
  state_->post(to, channel, std::make_shared<const std::string>(std::move(word)));
}

void Links::post_to_others(Channel channel, std::string word) {
  state_->post_to_others(channel, std::move(word));
}

void Links::send(int to, Channel channel, std::span<const std::byte> region) {
  state_->send(to, channel, region);
}

std::vector<std::string> Links::gather(std::string word, Meeting meeting) {
  return state_->gather(std::move(word), first_meeting_channel + static_cast<Channel>(meeting));
}

void Links::fail(const std::string& cause) { state_->fail(cause); }

void Links::close() { state_->close(); }

}  // namespace weir::detail
