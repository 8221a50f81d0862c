#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/predictor.hpp>
#include <weir/actors/trace/ranking.hpp>

namespace weir::detail::trace {

using Advice = TraceSummary::Advice;
/// The time of the tasks on each device that has any.
using DeviceLoads = std::map<std::string, double>;

/// The least speed-up of a piece of advice.
inline constexpr double worth_saying = 1.02;

/// The share of the time that it saves.
inline double saving(const std::optional<Advice>& advice) {
  return advice ? 1 - 1 / advice->prediction.speedup : 0;
}
inline bool gains(const std::optional<Advice>& advice, double least) {
  return advice && advice->prediction.speedup >= least;
}

/// The indices of the largest few that are not 0.
template <class T>
std::vector<int> largest(const std::vector<T>& values) {
  constexpr std::size_t most_candidates = 3;
  std::vector<int> indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  rank(indices, [&](int index) { return values[index]; });
  std::erase_if(indices, [&](int index) { return values[index] == 0; });
  indices.resize(std::min(indices.size(), most_candidates));
  return indices;
}

/// Such as `"a" and "b"`.
std::string names_of(const Header& header, const std::vector<int>& nodes);

/// The changes that might speed a traced run up, each in words and with what a replay predicts. Each gives
/// nothing where it does not apply, or would deadlock.
class Remedies {
 public:
  /// The arguments must outlive it.
  Remedies(const Recording& recording, const Analysis& analysis)
      : header_(recording.header), analysis_(analysis), summary_(analysis.summary), predictor_(recording) {}

  std::optional<Advice> speed_up(const std::vector<int>& nodes) const;
  std::optional<Advice> replicate(const std::vector<int>& nodes) const;
  std::optional<Advice> deepen(bool for_handovers) const;
  std::optional<Advice> rebalance() const;
  std::optional<Advice> add_cores() const;
  std::optional<Advice> speed_up_links() const;

  DeviceLoads device_loads() const;
  double replayed_share() const { return predictor_.replayed_share(); }

 private:
  std::optional<Advice> tried(WhatIf change, std::string text) const;
  bool is_first_named(int node) const;
  std::vector<int> shallow_and_filled() const;
  std::uint64_t deepest_for(const std::vector<int>& registers) const;
  std::optional<Advice> with_depth(const std::vector<int>& registers, std::uint64_t depth) const;

  const Header& header_;
  const Analysis& analysis_;
  const TraceSummary& summary_;
  Predictor predictor_;
};

}  // namespace weir::detail::trace
