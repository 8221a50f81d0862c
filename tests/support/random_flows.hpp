#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <random>
#include <string>
#include <vector>

#include <weir/weir.hpp>

namespace support {

/// A random multi-rate graph of stages, with forks, joins, loops and replicas, and what its sinks should see,
/// worked out on whole vectors.
class RandomFlows {
 public:
  using Items = std::vector<std::uint64_t>;

  struct Options {
    int size = 8;
    /// Whether the depths in `pins` are pinned. The graph is the same either way.
    bool pins = false;
    /// The source never ends, and the sinks keep nothing.
    bool is_endless = false;
    /// If not 0, each sink stops after this many items, and keeps them even if the source is endless.
    int most_kept = 0;
    /// If not 0, most stages are placed on one of this many CPU devices. The graph is the same either way.
    int devices = 0;
  };

  RandomFlows(std::uint64_t seed, const Options& options);
  RandomFlows(const RandomFlows&) = delete;
  RandomFlows& operator=(const RandomFlows&) = delete;

  weir::Job job{"random"};
  std::map<std::string, int> pins;
  std::deque<Items> expected;
  std::deque<Items> seen;

 private:
  // A flow, its items, and how many of them there are for `per` items of the source.
  struct Branch {
    weir::Flow<std::uint64_t> flow;
    Items items;
    std::int64_t count = 1;
    std::int64_t per = 1;
    bool is_read = false;
  };

  int pick(int limit) { return static_cast<int>(random_() % limit); }
  std::string next_name() { return "s" + std::to_string(names_++); }
  weir::StageOptions placed(weir::StageOptions options = {});
  weir::StageOptions options_for(const std::string& name, bool may_replicate);
  Branch grow(const Branch& from);
  Branch windowed(const Branch& from, int take, int give);
  Branch joined(const Branch& a, Branch b);
  Branch looped(const Branch& from);
  void keep(Branch branch);

  Options options_;
  std::mt19937_64 random_;
  std::mt19937_64 places_;
  int names_ = 0;
  std::vector<Branch> branches_;
};

}  // namespace support
