#include <algorithm>
#include <array>
#include <map>

#include <weir/actors/trace/finish_line.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/script.hpp>
#include <weir/register/spin.hpp>

namespace weir::detail::trace {
namespace {

// Advice takes a few dozen replays, and should come within a second or two.
constexpr std::uint64_t most_runs = 250'000;
constexpr std::uint64_t most_firings = 2'000'000;
// A longer delay is the system's doing, and says nothing of the next.
constexpr Nanoseconds longest_delay = 200'000;

struct Mean {
  double value_or(double otherwise) const { return count > 0 ? total / count : otherwise; }

  double total = 0;
  double count = 0;
};

// Runs that follow each other in the file, with none dropped between them.
struct Stretch {
  RunNumber first = 0;
  std::uint64_t runs = 0;
  std::uint64_t firings = 0;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
};

// The longest stretch, in small pieces.
std::vector<Stretch> longest_stretch(const Recording& recording, const Board& board) {
  constexpr std::uint64_t pieces_per_window = 1000;
  std::vector<std::optional<std::pair<std::uint64_t, std::uint64_t>>> counts(board.actors.size());
  std::vector<Stretch> longest;
  std::vector<Stretch> pieces{{.begin = recording.begin, .end = recording.begin}};
  const auto keep_if_longest = [&] {
    if (longest.empty() ||
        pieces.back().end - pieces.front().begin > longest.back().end - longest.front().begin)
      longest.swap(pieces);
    pieces.clear();
  };
  recording.for_each_run([&](const Run& run) {
    const auto before = std::exchange(counts[run.actor],
                                      std::pair(run.takes_before + run.takes, run.gives_before + run.gives));
    const Stretch last = pieces.back();
    if (before &&
        !follows_on(recording.header, *board.actors[run.actor].node, run, before->first, before->second)) {
      keep_if_longest();
      const Nanoseconds begin = std::clamp(run.begin, last.end, recording.end);
      pieces.push_back({.first = last.first + last.runs, .begin = begin, .end = begin});
    } else if (last.runs >= most_runs / pieces_per_window ||
               last.firings >= most_firings / pieces_per_window) {
      pieces.push_back({.first = last.first + last.runs, .begin = last.end, .end = last.end});
    }
    Stretch& piece = pieces.back();
    ++piece.runs;
    piece.firings += run.firings;
    piece.end = std::clamp(run.end(), piece.end, recording.end);
  });
  keep_if_longest();
  return longest;
}

// Grows from the middle of the time, since a run's start is the part that is least like the rest.
Stretch window_of(const Recording& recording, const Board& board) {
  const std::vector<Stretch> pieces = longest_stretch(recording, board);
  const Nanoseconds middle = (pieces.front().begin + pieces.back().end) / 2;
  auto first = std::ranges::lower_bound(pieces, middle, {}, &Stretch::end);
  auto last = first;
  Stretch window = *first;
  while (first != pieces.begin() || last + 1 != pieces.end()) {
    const bool goes_back =
        last + 1 == pieces.end() || (first != pieces.begin() && middle - window.begin < window.end - middle);
    const Stretch& piece = goes_back ? *--first : *++last;
    if (window.runs + piece.runs > most_runs || window.firings + piece.firings > most_firings) break;
    window = {first->first, window.runs + piece.runs, window.firings + piece.firings, first->begin,
              last->end};
  }
  return window;
}

class Scribe {
 public:
  explicit Scribe(const Recording& recording)
      : header_(recording.header),
        ledger_(header_, recording.begin),
        window_(window_of(recording, ledger_.board())),
        line_(ledger_.board(), window_.begin),
        starts_(header_.starts().begin(), header_.starts().end()),
        has_started_(header_.jobs_size()),
        delays_(header_.hosts_size()) {
    script_.roles.resize(header_.nodes_size());
    RunNumber number = 0;
    recording.for_each_run([&](const Run& run) {
      if (number == window_.first) cast_roles();
      if (number < window_.first) pass_over(run);
      if (number >= window_.first && number < window_.first + window_.runs && !add(run)) {
        window_.runs = 0;
        window_.end = std::clamp(run.begin, window_.begin, window_.end);
      }
      ++number;
    });
    if (recording.end > recording.begin)
      script_.share = seconds(window_.end - window_.begin) / seconds(recording.end - recording.begin);
  }

  Script take() {
    for (const auto& [same, spinning, sleeping] : delays_) {
      script_.delays.push_back(
          {same.value_or(0), spinning.value_or(same.value_or(0)), sleeping.value_or(spinning.value_or(0))});
    }
    take_latency();
    const FinishLine::Finish finish = line_.finish();
    for (const Board::Actor& actor : ledger_.board().actors) {
      script_.roles[actor.node_number].is_awaited = finish.follows_all || actor.is_sink ||
                                                    actor.node_number == finish.node ||
                                                    !actor.node->kernels().empty();
    }
    return std::move(script_);
  }

 private:
  // The mean of the two ways is right even where the clocks are not.
  void take_latency() {
    for (auto& [link, times] : words_) {
      const auto median = times.begin() + std::ssize(times) / 2;
      std::ranges::nth_element(times, median);
      script_.latency += static_cast<double>(*median) / static_cast<double>(words_.size());
    }
    for (int node = 0; node < header_.nodes_size(); ++node) {
      if (header_.nodes(node).kind() != Node::RECEIVE) continue;
      for (Script::Firing& firing : script_.roles[node].firings)
        firing.cost = std::max(firing.cost - static_cast<float>(script_.latency), 0.0F);
    }
  }

  void pass_over(const Run& run) {
    ledger_.post(run);
    starts_[run.actor].set_takes(run.takes_before + run.takes);
    starts_[run.actor].set_gives(run.gives_before + run.gives);
  }

  void cast_roles() {
    for (std::size_t number = 0; const Board::Actor& actor : ledger_.board().actors) {
      Script::Role& role = script_.roles[actor.node_number];
      const Start& start = starts_[number++];
      role.takes = std::min(actor.replica == 0 ? beyond : role.takes, actor.node_count(start.takes()));
      role.gives = actor.node->kind() == Node::AWAIT ? start.gives() : role.takes;
    }
  }

  // Returns false if there is no room for it.
  bool add(const Run& run) {
    const Account& account = ledger_.post(run);
    add_delay(run, account);
    const std::uint64_t count =
        run.is_partial ? std::max({run.takes, run.gives, std::uint64_t{1}}) : run.firings;
    if (count > 0 && !add_firings(run, account, count)) return false;
    line_.add(run, account);
    return true;
  }

  bool add_firings(const Run& run, const Account& account, std::uint64_t count) {
    const Board::Actor& actor = ledger_.board().actors[run.actor];
    Script::Role& role = script_.roles[actor.node_number];
    // These always take and give, so their counts say which firing is which. The rest go in holes of no cost.
    const bool is_numbered = actor.node->kind() == Node::FUNCTION || actor.node->kind() == Node::AWAIT;
    if (actor.node->kind() != Node::FUNCTION && role.firings.empty()) {
      role.gives = run.gives_before;
      if (!is_numbered) role.takes = run.takes_before;
    }
    std::uint64_t index = is_numbered ? actor.node_count(run.takes_before) - role.takes : role.firings.size();
    if (index >= most_firings || count > most_firings) return false;
    const std::uint64_t size =
        std::max<std::uint64_t>(role.firings.size(), index + (count - 1) * actor.replicas + 1);
    firings_ += size - role.firings.size();
    if (firings_ > 2 * most_firings) return false;
    role.firings.resize(size, {.gave = actor.node->kind() != Node::AWAIT});

    add_gate(*actor.node, run);
    std::vector<Script::Turn>* order = order_of(*actor.node, run);
    const auto add_firing = [&](const Lap& lap) {
      role.firings[index] = {static_cast<float>(lap.duration), lap.took || is_numbered,
                             lap.gave || is_numbered, order != nullptr};
      const auto firing = static_cast<std::uint32_t>(index);
      if (order) order->push_back({actor.node_number, firing, static_cast<float>(account.program_time)});
      if (!latest_ || run.end() >= latest_->end) latest_ = {actor.node_number, firing, run.end()};
      index += actor.replicas;
    };
    for_each_firing(run, add_firing);
    for (std::uint64_t done = 0; run.is_partial && done < count; ++done)
      add_firing(
          {run.duration / static_cast<Nanoseconds>(count), done < run.takes, done + run.gives >= count});
    return true;
  }

  // No register shows that the program waited for one job, or for a warm-up, before it started the next.
  void add_gate(const Node& node, const Run& run) {
    if (node.kind() != Node::SOURCE || has_started_[node.job()]) return;
    has_started_[node.job()] = true;
    if (run.gives_before > 0 || !latest_ || latest_->end > run.begin) return;
    script_.gates.push_back(
        {node.job(), latest_->node, latest_->firing, static_cast<double>(run.begin - latest_->end)});
  }

  void add_delay(const Run& run, const Account& account) {
    if (run.thread >= last_on_thread_.size()) last_on_thread_.resize(run.thread + 1, {no_run, 0});
    const auto [last, idle_since] = std::exchange(last_on_thread_[run.thread], {account.number, run.end()});
    if (account.trigger.run == no_run || run.firings == 0) return;
    if (account.word) {
      words_[account.word->link].push_back(run.begin - account.word->since);
      return;
    }
    auto& [same, spinning, sleeping] = delays_[ledger_.board().actors[run.actor].node->host()];
    Mean& idle = account.trigger.time - idle_since < spin_time.count() ? spinning : sleeping;
    Mean& mean = last == account.trigger.run ? same : idle;
    mean.total +=
        static_cast<double>(std::clamp<Nanoseconds>(run.begin - account.trigger.time, 0, longest_delay));
    ++mean.count;
  }

  std::vector<Script::Turn>* order_of(const Node& node, const Run& run) {
    const bool is_called = host_of(header_, node).kind() == Host::PROGRAM;
    if (!is_called && !node.is_ordered()) return nullptr;
    const std::array key{node.host(), is_called ? run.thread : node.job(), node.stream()};
    const std::size_t number = orders_.try_emplace(key, orders_.size()).first->second;
    script_.orders.resize(orders_.size());
    return &script_.orders[number];
  }

  struct Latest {
    std::uint32_t node = 0;
    std::uint32_t firing = 0;
    Nanoseconds end = 0;
  };

  const Header& header_;
  Ledger ledger_;
  Stretch window_;
  FinishLine line_;
  Script script_;
  std::uint64_t firings_ = 0;
  std::vector<Start> starts_;      // For each actor, its counts before the window.
  std::vector<bool> has_started_;  // For each job.
  std::optional<Latest> latest_;
  std::vector<std::pair<RunNumber, Nanoseconds>> last_on_thread_;  // And its end.
  std::vector<std::array<Mean, 3>> delays_;
  std::map<LinkNumber, std::vector<Nanoseconds>> words_;  // How long each took.
  std::map<std::array<std::uint32_t, 3>, std::size_t> orders_;
};

}  // namespace

Script script_of(const Recording& recording) { return Scribe(recording).take(); }

}  // namespace weir::detail::trace
