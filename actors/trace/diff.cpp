#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include <weir/actors/trace.hpp>
#include <weir/actors/trace/ranking.hpp>
#include <weir/actors/trace/wording.hpp>

namespace weir {
namespace {

using detail::trace::describe_seconds;

// A time for each occurrence, so that runs of different lengths compare.
struct Figure {
  double each = 0;
  double count = 0;
};
using Figures = std::map<std::string, Figure>;

Figures firings_of(const TraceSummary& summary) {
  Figures figures;
  for (const TraceSummary::Actor& actor : summary.actors) {
    if (actor.firings > 0) figures[actor.name] = {actor.firing.mean, static_cast<double>(actor.firings)};
  }
  return figures;
}

Figures waits_of(const TraceSummary& summary) {
  Figures figures;
  for (const TraceSummary::Actor& actor : summary.actors) {
    const auto firings = static_cast<double>(actor.firings);
    for (const TraceSummary::Wait& wait : actor.waits) {
      if (firings == 0 || wait.cause == WaitCause::finished) continue;
      figures[actor.name + ": " + detail::trace::describe_wait(wait.cause, wait.on)] = {
          wait.seconds / firings, firings};
    }
  }
  return figures;
}

Figures figures_of(const std::vector<TraceSummary::Share>& shares) {
  Figures figures;
  for (const TraceSummary::Share& share : shares) {
    const auto count = static_cast<double>(share.count);
    if (count > 0) figures[share.name] = {share.seconds / count, count};
  }
  return figures;
}

// The changes that are at least `least` in all, the largest first.
std::string section(std::string_view title, Figures before, Figures after, double least) {
  constexpr std::size_t most_rows = 10;
  for (const auto& entry : before) after.try_emplace(entry.first);
  std::vector<std::pair<double, std::string>> changes;
  for (const auto& [name, now] : after) {
    const double change = (now.each - before[name].each) * (now.count > 0 ? now.count : before[name].count);
    if (change != 0 && std::abs(change) >= least) changes.emplace_back(change, name);
  }
  if (changes.empty()) return {};
  detail::trace::rank(changes, [](const auto& change) { return std::abs(change.first); });
  changes.resize(std::min(changes.size(), most_rows));

  const auto cell = [](const Figure& figure) {
    return figure.count > 0 ? describe_seconds(figure.each) : "-";
  };
  std::vector<std::vector<std::string>> rows{{"in all", "before", "after", "name"}};
  for (const auto& [change, name] : changes)
    rows.push_back(
        {(change > 0 ? "+" : "") + describe_seconds(change), cell(before[name]), cell(after[name]), name});
  return fmt::format("\n{}\n{}", title, detail::trace::table(rows, {0, 1, 2}));
}

template <class Entry, class Count>
std::string changed_counts(std::string_view what, const std::vector<Entry>& before,
                           const std::vector<Entry>& after, Count Entry::* count) {
  std::map<std::string_view, Count> old;
  for (const Entry& entry : before) old.try_emplace(entry.name, entry.*count);
  std::string text;
  for (const Entry& entry : after) {
    if (const auto was = old.extract(entry.name); was && was.mapped() != entry.*count)
      text +=
          fmt::format("The {} of \"{}\" went from {} to {}.\n", what, entry.name, was.mapped(), entry.*count);
  }
  return text;
}

std::string opening(const TraceSummary& before, const TraceSummary& after) {
  std::string text = fmt::format("The time went from {} to {}", describe_seconds(before.wall_seconds),
                                 describe_seconds(after.wall_seconds));
  if (before.wall_seconds > 0 && after.wall_seconds > 0) {
    const double ratio = after.wall_seconds / before.wall_seconds;
    text += fmt::format(": {:.2f}x {}", std::max(ratio, 1 / ratio), ratio > 1 ? "slower" : "faster");
  }
  text += ".\n";
  if (before.firings != after.firings)
    text +=
        fmt::format("The firings went from {} to {}, so the work differs.\n", before.firings, after.firings);
  if (before.bottleneck != after.bottleneck || before.limit != after.limit) {
    text += fmt::format("The bottleneck went from \"{}\" ({}) to \"{}\" ({}).\n", before.bottleneck,
                        to_string(before.limit), after.bottleneck, to_string(after.limit));
  }
  for (const TraceSummary* summary : {&before, &after}) {
    if (!summary->defect.empty() || summary->dropped_firings > 0)
      text += fmt::format("The {} trace is not whole.\n", summary == &before ? "first" : "second");
  }
  return text;
}

}  // namespace

std::string describe_difference(const TraceSummary& before, const TraceSummary& after) {
  const double least = 0.01 * std::max(before.wall_seconds, after.wall_seconds);
  return opening(before, after) +
         changed_counts("replicas", before.actors, after.actors, &TraceSummary::Actor::replicas) +
         changed_counts("depth", before.registers, after.registers, &TraceSummary::Register::depth) +
         section("Actors, by the time of a firing", firings_of(before), firings_of(after), least) +
         section("Ranges, by the time of a call", figures_of(before.ranges), figures_of(after.ranges),
                 least) +
         section("Kernels, by the time of a call", figures_of(before.kernels), figures_of(after.kernels),
                 least) +
         section("Waits, for each firing", waits_of(before), waits_of(after), least);
}

}  // namespace weir
