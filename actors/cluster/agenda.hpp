#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/runtime.hpp>
#include <weir/actors/turns.hpp>
#include <weir/register/tensor.hpp>

namespace weir::detail {

/// A call of a session that every process must take part in.
struct Call {
  enum class Kind : std::uint8_t { submit, get, set, save, save_async, load, run_to_end, bookmark };

  Kind kind = Kind::submit;
  std::string subject{};  ///< A job, a variable or a path.
  std::uint8_t format = 0;
  Tensors tensors{};
};

/// Puts the calls of all the processes in one order, which is rank 0's. It announces each call. In another
/// process the program's next call waits for that, and must be the same. A call that only rank 0 makes, from
/// a stage or within `lead`, is announced with its tensors, and a deputy thread makes it in the others.
class Agenda final : Links::Receiver {
 public:
  /// The next call waits until this is destroyed.
  using Turn = std::unique_ptr<Agenda, void (*)(Agenda*)>;
  using Stop = std::function<void(const std::exception_ptr& cause)>;

  /// The arguments must outlive it.
  Agenda(Links& links, const FirstCause& cause, Stop stop, bool compares_feeds);
  Agenda(const Agenda&) = delete;
  Agenda& operator=(const Agenda&) = delete;
  ~Agenda() override;

  /// Starts the deputy, which makes its calls through `perform`.
  void serve(std::function<void(const Call&)> perform);
  /// Throws the session's cause if it stops, as it does when the processes' calls differ. Throws `Error` for
  /// a call that cannot be made from this thread.
  Turn take_turn(const Call& call);
  /// Whether this thread's calls are ones that the other processes' programs do not make.
  bool is_made_alone();
  /// Feeds that are not compared may be refused in one process only, which must not pass for the next step's.
  void note_refused_feeds() { ++refused_feeds_; }
  void lead(const std::function<void()>& calls);
  /// Returns when every process has called it, or the session stops. Until then the deputy goes on.
  void leave();
  /// Ends all waits, once there is a cause.
  void on_stopping();
  /// For after that.
  void dismiss_deputy();

 private:
  struct Announcement {
    Call call;
    bool is_forwarded = false;
    std::uint64_t digest = 0;
  };
  struct Departure {
    int rank = 0;
    std::uint64_t calls = 0;
  };

  void on_word(int from, std::string word) override;
  std::uint64_t digest_of(const Call& call) const;
  Turn announce(const Call& call, bool is_forwarded);
  Turn follow(const Call& call);
  void count_call(const Call& call);
  void check_departures();
  void end_turn();
  void act_as_deputy(const std::function<void(const Call&)>& perform);
  void throw_if_stopped() const;

  Links& links_;
  const FirstCause& cause_;
  Stop stop_;
  bool compares_feeds_;
  Links::Channel channel_;
  std::atomic<std::uint64_t> refused_feeds_ = 0;
  Turns turns_;  // Of the program's calls, and in rank 0 of all.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Announcement> announced_;  // The first stays until its call has ended.
  std::multiset<std::thread::id> leading_;
  std::thread::id deputy_id_;
  std::uint64_t calls_ = 0;  // That the program has begun.
  std::string last_call_;
  int departures_ = 0;
  std::optional<Departure> earliest_;
  std::jthread deputy_;
};

}  // namespace weir::detail
