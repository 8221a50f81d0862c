#pragma once

#include <cstdint>
#include <deque>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/finish_line.hpp>

namespace weir::detail::trace {

/// Remembers what held each run up, and follows that back from the finish.
class CriticalPath {
 public:
  /// The board must outlive it.
  CriticalPath(const Board& board, Nanoseconds begin) : board_(board), line_(board, begin) {}

  void add(const Run& run, const Account& account);
  /// Fills in all that the analysis says of the path.
  void follow(const Header& header, Analysis& analysis) const;

 private:
  // Small, since there is one for each run.
  struct Link {
    std::uint32_t runs_back = 0;  // 0 where the path begins.
    std::uint32_t node = 0;
    std::uint32_t room_in = 0;  // One more than the register, if it waited for room.
    std::uint32_t firings = 0;
    float own_time = 0;
    float handover_time = 0;
    LinkNumber word_on = 0;  // One more than the link, if the hand-over was word from another process.
  };

  const Board& board_;
  FinishLine line_;
  std::deque<Link> links_;
};

}  // namespace weir::detail::trace
