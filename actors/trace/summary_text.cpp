#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ostream>

#include <weir/actors/trace.hpp>
#include <weir/actors/trace/ranking.hpp>
#include <weir/actors/trace/wording.hpp>

namespace weir {
namespace {

using detail::trace::describe_seconds;
using detail::trace::describe_share;
using Row = std::vector<std::string>;

constexpr std::size_t most_rows = 20;

template <class Entry, class ToRow>
std::string section(std::string_view title, Row headings, const std::vector<std::size_t>& numeric,
                    const std::vector<Entry>& entries, const ToRow& to_row, std::size_t most = most_rows) {
  if (entries.empty()) return {};
  std::vector<Row> rows{std::move(headings)};
  for (std::size_t index = 0; index < std::min(entries.size(), most); ++index)
    rows.push_back(to_row(entries[index]));
  const std::string rest = entries.size() > most ? fmt::format("  and {} more\n", entries.size() - most) : "";
  return fmt::format("\n{}\n{}{}", title, detail::trace::table(rows, numeric), rest);
}

std::string describe_waits(const TraceSummary::Actor& actor, double wall) {
  std::vector<std::string> parts;
  for (const TraceSummary::Wait& wait : actor.waits) {
    if (parts.size() == 2 || wait.seconds < 0.01 * wall) break;
    parts.push_back(describe_share(wait.seconds, wall) + " " +
                    detail::trace::describe_wait(wait.cause, wait.on));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string opening(const TraceSummary& summary) {
  std::string text = summary.verdict + "\n";
  if (!summary.defect.empty()) text += fmt::format("Note: {}.\n", summary.defect);
  if (summary.dropped_firings > 0)
    text += fmt::format(
        "Note: {} firings were dropped, since they came faster than they could be written. A larger "
        "TraceOptions::buffer_bytes helps only if they came in bursts.\n",
        summary.dropped_firings);
  if (!summary.caveat.empty()) text += fmt::format("Note: {}.\n", summary.caveat);
  text += detail::trace::note_on_replay(summary.replayed_share);
  if (!summary.advice.empty()) text += "\nAdvice, with the gain that a replay predicts\n";
  for (const TraceSummary::Advice& advice : summary.advice)
    text += fmt::format("  {:.2f}x  {}\n", advice.prediction.speedup, advice.text);
  return text;
}

std::string actors_of(const TraceSummary& summary) {
  std::vector<TraceSummary::Actor> actors = summary.actors;
  std::erase_if(
      actors, [](const TraceSummary::Actor& actor) { return actor.firings == 0 && actor.busy_seconds == 0; });
  detail::trace::rank(actors, &TraceSummary::Actor::busy_seconds);
  const double wall = summary.wall_seconds;
  return section(fmt::format("Actors: {} firings in {}", summary.firings, describe_seconds(wall)),
                 {"name", "firings", "busy", "p50", "p99", "max", "waits"}, {1, 2, 3, 4, 5}, actors,
                 [&](const TraceSummary::Actor& actor) {
                   return Row{
                       actor.replicas > 1 ? fmt::format("{} x{}", actor.name, actor.replicas) : actor.name,
                       std::to_string(actor.firings),
                       describe_share(actor.busy_seconds, wall),
                       describe_seconds(actor.firing.p50),
                       describe_seconds(actor.firing.p99),
                       describe_seconds(actor.firing.max),
                       describe_waits(actor, wall)};
                 });
}

}  // namespace

std::string_view to_string(TraceSummary::Limit limit) {
  constexpr std::array names{"stage", "source", "depth", "cut", "cores", "program", "handover", "link"};
  return names.at(static_cast<std::size_t>(limit));
}

std::string to_string(const TraceSummary& summary) {
  if (summary.bottleneck.empty()) return opening(summary);
  const double wall = summary.wall_seconds;
  const auto stream_row = [&](const TraceSummary::Stream& stream) {
    return Row{stream.name, std::to_string(stream.threads),
               describe_share(stream.busy_seconds - stream.transfer_seconds, wall),
               describe_share(stream.transfer_seconds, wall), describe_share(stream.bubble, 1)};
  };
  const auto latency_row = [](const TraceSummary::Latency& latency) {
    const TraceSummary::Spread& time = latency.seconds;
    return Row{latency.name, describe_seconds(time.p50), describe_seconds(time.p90),
               describe_seconds(time.p99), describe_seconds(time.max)};
  };
  const auto share_row = [&](const TraceSummary::Share& share) {
    return Row{describe_share(share.seconds, wall), describe_seconds(share.seconds),
               std::to_string(share.count), share.name};
  };
  constexpr std::size_t few = 8;
  const std::string path = fmt::format("Critical path, with {} between firings",
                                       describe_share(summary.critical_path.handover_seconds, wall));
  return opening(summary) + actors_of(summary) +
         section("Streams", {"name", "threads", "compute", "transfers", "bubble"}, {1, 2, 3, 4},
                 summary.streams, stream_row) +
         section(path, {"share", "time", "firings", "actor"}, {0, 1, 2}, summary.critical_path.actors,
                 share_row, few) +
         section("Links on that path", {"share", "time", "crossings", "link"}, {0, 1, 2},
                 summary.critical_path.links, share_row, few) +
         section("Latency", {"to the end of", "p50", "p90", "p99", "max"}, {1, 2, 3, 4}, summary.latencies,
                 latency_row) +
         section("Ranges", {"share", "time", "calls", "name"}, {0, 1, 2}, summary.ranges, share_row) +
         section("Kernels", {"share", "time", "calls", "name"}, {0, 1, 2}, summary.kernels, share_row, few);
}

std::ostream& operator<<(std::ostream& out, const TraceSummary& summary) { return out << to_string(summary); }

}  // namespace weir
