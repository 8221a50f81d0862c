#pragma once

#include <cstddef>
#include <deque>
#include <string>
#include <utility>
#include <vector>

namespace weir::detail::transport {

/// The words that the other processes have brought to one sequence of `gather`s. Some may be a round ahead.
class Gathering {
 public:
  Gathering(int rank, int size) : rank_(rank), words_(static_cast<std::size_t>(size)) {}

  void add(int from, std::string word) { words_[static_cast<std::size_t>(from)].push_back(std::move(word)); }

  /// The ranks that this round still lacks.
  std::vector<int> missing() const {
    std::vector<int> ranks;
    for (int rank = 0; std::cmp_less(rank, words_.size()); ++rank)
      if (rank != rank_ && words_[static_cast<std::size_t>(rank)].empty()) ranks.push_back(rank);
    return ranks;
  }

  /// Ends a round that lacks nobody.
  std::vector<std::string> take(std::string own_word) {
    add(rank_, std::move(own_word));
    std::vector<std::string> round;
    for (std::deque<std::string>& words : words_) {
      round.push_back(std::move(words.front()));
      words.pop_front();
    }
    return round;
  }

 private:
  int rank_;
  std::vector<std::deque<std::string>> words_;
};

}  // namespace weir::detail::transport
