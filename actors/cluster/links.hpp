#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/cluster/options.hpp>

namespace weir::detail {

/// One session's connections to the other processes of its job. Words go by CAF, and regions by a TCP
/// connection of their own. Each of the two keeps its order between a pair of processes, but one may overtake
/// the other. Neither has back-pressure, so whoever sends must know that there is room. Any thread may call
/// it.
class Links {
 public:
  using Channel = std::uint32_t;

  /// Takes what arrives on a channel, on threads of the links. It must not wait for other processes, and
  /// what it throws fails the job. Calls about different senders may come at once, and so may words and
  /// regions.
  class Receiver {
   public:
    virtual ~Receiver() = default;

    // NOLINTNEXTLINE(performance-unnecessary-value-param): whoever overrides it may keep the word.
    virtual void on_word(int /*from*/, std::string /*word*/) {}
    /// Where the next region goes. `on_region` follows once it is there.
    virtual std::byte* place_for(int /*from*/, std::size_t /*bytes*/) { return nullptr; }
    virtual void on_region(int /*from*/) {}
  };

  /// Sequences of `gather`s that need not keep an order between them.
  enum class Meeting : std::uint8_t { calls, background };

  /// Returns once all the processes have joined. Nothing in `options` is left to the environment. Throws
  /// `RunError`.
  explicit Links(const ClusterOptions& options);
  Links(const Links&) = delete;
  Links& operator=(const Links&) = delete;
  ~Links();

  int rank() const;
  int size() const;
  /// What to add to this process's steady clock to get rank 0's. 0 on the same host.
  std::chrono::nanoseconds clock_offset() const;

  /// For before `open`. Numbers the channels from 0, so every process must add the same ones, in the same
  /// order, with null for those on which it receives nothing. A receiver must last until `close`.
  Channel add(Receiver* receiver);
  /// Returns once every process has called it; nobody sends on a channel before. `on_failure` is called at
  /// most once, with a text that names the rank that was lost or that called `fail`. Throws `RunError`.
  void open(std::function<void(const std::string& cause)> on_failure);

  /// To another process. Never blocks or throws; a word of over 64 GiB fails the job. After a failure it
  /// does nothing.
  void post(int to, Channel channel, std::string word);
  /// The same, to all the other processes, which share one copy of the word.
  void post_to_others(Channel channel, std::string word);
  /// Returns once the memory is no longer needed. Throws `RunError`, with the failure's text, if there is one
  /// before then.
  void send(int to, Channel channel, std::span<const std::byte> region);
  /// Gives every process's word, by rank, once they have all called it. It works before `open` too. Throws
  /// as `send` does.
  std::vector<std::string> gather(std::string word, Meeting meeting = Meeting::calls);

  /// Unless there is a failure already, the others get "rank R: " and this as theirs. It ends this process's
  /// own waits too, but does not call its `on_failure`. Never blocks.
  void fail(const std::string& cause);
  /// Delivers the words that were posted, and tells the others that this is no failure; what then still
  /// waits for this process fails. Afterwards no receiver is called, nor `on_failure`. The destructor calls
  /// it. It waits about a second at most for one that is frozen. No receiver may call it, nor `on_failure`.
  void close();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace weir::detail
