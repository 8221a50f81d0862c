#include <algorithm>
#include <cmath>
#include <map>

#include <weir/actors/trace/critical_path.hpp>
#include <weir/actors/trace/ranking.hpp>

namespace weir::detail::trace {

void CriticalPath::add(const Run& run, const Account& account) {
  const Board::Actor& actor = board_.actors[run.actor];
  const FinishLine::Finish& latest = line_.latest();
  Account::Trigger trigger = account.trigger;
  Nanoseconds program_time = trigger.cause == WaitCause::program ? account.program_time : 0;
  // Nothing in the trace led to it, as with the first firing of a later job.
  if ((trigger.run == no_run || is_direct_step(*actor.node, run)) && latest.run != no_run &&
      latest.end <= run.begin) {
    trigger = {.run = latest.run, .time = latest.end};
    program_time = 0;
  }
  const auto room =
      std::ranges::find(account.waits.rbegin(), account.waits.rend(), WaitCause::room, &Wait::cause);
  links_.push_back(
      {.runs_back = trigger.run == no_run ? 0 : static_cast<std::uint32_t>(account.number - trigger.run),
       .node = actor.node_number,
       .room_in = room != account.waits.rend() ? room->subject + 1 : 0,
       .firings = static_cast<std::uint32_t>(run.firings),
       .own_time = static_cast<float>(run.duration + program_time),
       .handover_time = static_cast<float>(std::max<Nanoseconds>(run.begin - trigger.time, 0)),
       .word_on = account.word ? account.word->link + 1 : 0});
  line_.add(run, account);
}

void CriticalPath::follow(const Header& header, Analysis& analysis) const {
  TraceSummary::CriticalPath& path = analysis.summary.critical_path;
  analysis.is_critical.resize(links_.size());
  analysis.critical_time.resize(header.nodes_size());
  analysis.critical_room_waits.resize(header.registers_size());
  std::vector<std::uint64_t> firings(header.nodes_size());
  std::map<LinkNumber, TraceSummary::Share> crossed;
  const auto cross = [&](LinkNumber link, std::uint64_t count, double time) {
    crossed[link].count += count;
    crossed[link].seconds += 1e-9 * time;
  };
  for (RunNumber number = line_.finish().run; number != no_run;) {
    const Link& link = links_[number];
    analysis.is_critical[number] = true;
    analysis.critical_time[link.node] += std::llround(link.own_time);
    firings[link.node] += link.firings;
    path.handover_seconds += 1e-9 * link.handover_time;
    if (link.room_in > 0) ++analysis.critical_room_waits[link.room_in - 1];
    if (const Node& node = header.nodes(static_cast<int>(link.node)); is_on_link(node))
      cross(link_of(header, node), node.kind() == Node::SEND ? 1 : 0, link.own_time);
    if (link.word_on > 0) {
      cross(link.word_on - 1, 1, link.handover_time);
      analysis.critical_word_seconds += 1e-9 * link.handover_time;
    }
    number = link.runs_back == 0 ? no_run : number - link.runs_back;
  }
  for (std::size_t node = 0; node < firings.size(); ++node) {
    if (firings[node] == 0 && analysis.critical_time[node] == 0) continue;
    path.actors.push_back(
        {header.nodes(static_cast<int>(node)).name(), firings[node], seconds(analysis.critical_time[node])});
  }
  rank(path.actors, &TraceSummary::Share::seconds);
  for (const auto& [link, share] : crossed)
    path.links.push_back({link_name(link), share.count, share.seconds});
  rank(path.links, &TraceSummary::Share::seconds);
}

}  // namespace weir::detail::trace
