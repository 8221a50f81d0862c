#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weir::detail {

/// The processes that save or load one checkpoint together. They all make the same calls, and a call has
/// the same outcome in all of them, so a failure in one leaves none waiting.
class Crew {
 public:
  /// Gives every process's word, by rank, once they have all called it. Throws `RunError` if one is lost.
  using Gather = std::function<std::vector<std::string>(std::string word)>;
  using Work = std::function<std::string()>;

  /// One process by itself.
  Crew() = default;
  Crew(int rank, int size, Gather gather) : rank_(rank), size_(size), gather_(std::move(gather)) {}

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Runs `work` in each process, and gives what they returned, by rank. If any of them throws, all throw
  /// the same kind of `Error` as the lowest of those, with its text and, unless all say the same, its rank.
  std::vector<std::string> each(const Work& work) const;
  /// The same, but only rank 0 runs it.
  std::string first(const Work& work) const;

 private:
  int rank_ = 0;
  int size_ = 1;
  Gather gather_;
};

std::string word_of_numbers(const std::vector<std::uint64_t>& numbers);
std::vector<std::uint64_t> numbers_in_word(std::string_view word);

}  // namespace weir::detail
