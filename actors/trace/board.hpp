#pragma once

#include <cstdint>
#include <vector>

#include <weir/actors/trace/trace.pb.h>

namespace weir::detail::trace {

/// The position of a party that has finished: it is past every token.
inline constexpr std::uint64_t beyond = std::uint64_t{1} << 62U;

/// The positions of a register's writers, or of its readers, and the least of them.
class Frontier {
 public:
  /// Returns the new party's number. It starts at 0.
  std::uint32_t add(std::uint32_t actor);
  /// Returns whether the least moved. A position never goes back.
  bool move(std::uint32_t party, std::uint64_t position);

  std::uint64_t least() const { return least_; }
  const std::vector<std::uint32_t>& actors() const { return actors_; }

 private:
  std::vector<std::uint32_t> actors_;
  std::vector<std::uint64_t> positions_;
  std::uint64_t least_ = beyond;
  std::size_t parties_at_least_ = 0;
};

/// A traced network as token positions alone. The ledger moves them as the runs did, and the replay as they
/// would have.
struct Board {
  struct End {
    /// `count` is the node's takes or gives, over all its replicas.
    std::uint64_t position(std::uint64_t count) const {
      return (phases == 1 ? count : count / phases) * tokens + offset;
    }

    std::uint32_t reg = 0;
    std::uint32_t party = 0;
    std::uint64_t tokens = 1;
    std::uint64_t phases = 1;
    std::uint64_t offset = 0;
  };

  struct Actor {
    /// The node's count at this replica's next firing, given its own.
    std::uint64_t node_count(std::uint64_t own) const { return own * replicas + replica; }

    const Node* node = nullptr;
    std::uint32_t node_number = 0;
    std::uint32_t replica = 0;
    std::uint32_t replicas = 1;
    std::uint32_t process = 0;
    std::vector<End> inputs;
    std::vector<End> outputs;
    bool is_sink = false;  ///< It reads, and nobody reads it.
  };

  struct Ring {
    Frontier written;
    Frontier read;
    bool crosses = false;  ///< Its parties are in several processes.
  };

  /// The header must outlive the board.
  explicit Board(const Header& header);

  std::vector<Actor> actors;
  std::vector<Ring> rings;
};

}  // namespace weir::detail::trace
