#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace weir::detail {

/// The counts of a bounded ring with any number of readers, each of which sees every token. Token n lives in
/// slot n % depth, and what a slot holds is its user's business. Nothing here blocks or allocates. Each
/// writer and reader may be on a thread of its own.
///
/// Every party has a position: the first token that it has not finished with. Replicas take turns by moving
/// past each other's tokens, and since a token counts as written only once all writers are past it, the order
/// is kept.
///
/// Positions are sequentially consistent, so a thread that announces that it sleeps and then looks at the
/// ring once more cannot miss a peer that moves and then looks for sleepers.
class Ring {
 public:
  /// The first `initial` slots start out published.
  Ring(std::size_t depth, std::size_t readers, std::size_t initial = 0, std::size_t writers = 1)
      : depth_(depth), writers_(writers), readers_(readers), open_writers_(writers) {
    for (Position& writer : writers_) writer.token = initial;
  }

  std::size_t depth() const { return depth_; }

  /// The slots, from the writer's position on, that every reader has let go of.
  std::uint64_t room(std::size_t writer = 0) const {
    return ahead(std::min(least(readers_), least(writers_)) + depth_, writers_[writer]);
  }
  std::size_t write_slot(std::size_t writer = 0) const { return own(writers_[writer]) % depth_; }
  /// Says *ready*.
  void publish(std::size_t writer = 0, std::uint64_t tokens = 1) { writers_[writer].token += tokens; }
  /// Says, once, that the writer has no more.
  void close() { --open_writers_; }

  /// The tokens that are published, from the reader's position on.
  std::uint64_t available(std::size_t reader) const { return ahead(least(writers_), readers_[reader]); }
  /// Those of them that every other reader has let go of.
  std::uint64_t left_to(std::size_t reader) const {
    std::uint64_t token = least(writers_);
    for (const Position& other : readers_)
      token = &other == &readers_[reader] ? token : std::min(token, other.token.load());
    return ahead(token, readers_[reader]);
  }
  std::uint64_t read_position(std::size_t reader) const { return own(readers_[reader]); }
  std::size_t read_slot(std::size_t reader) const { return own(readers_[reader]) % depth_; }
  /// Says *free*.
  void release(std::size_t reader, std::uint64_t tokens = 1) { readers_[reader].token += tokens; }
  /// Lets go of every token, present or future.
  void leave(std::size_t reader) { readers_[reader].token = far; }
  /// If so, what `available` gives afterwards is all that there will be.
  bool is_closed() const { return open_writers_ == 0; }

 private:
  static constexpr std::uint64_t far = std::numeric_limits<std::uint64_t>::max();

  struct alignas(64) Position {
    std::atomic<std::uint64_t> token = 0;
  };

  static std::uint64_t own(const Position& position) {
    return position.token.load(std::memory_order_relaxed);
  }
  static std::uint64_t ahead(std::uint64_t token, const Position& position) {
    return token - std::min(token, own(position));
  }
  static std::uint64_t least(const std::vector<Position>& positions) {
    std::uint64_t token = far;
    for (const Position& position : positions) token = std::min(token, position.token.load());
    return token;
  }

  std::size_t depth_;
  std::vector<Position> writers_;
  std::vector<Position> readers_;
  std::atomic<std::size_t> open_writers_;
};

}  // namespace weir::detail
