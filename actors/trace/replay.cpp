#include <algorithm>
#include <limits>
#include <queue>
#include <unordered_map>

#include <weir/actors/pace.hpp>
#include <weir/actors/trace/board.hpp>
#include <weir/actors/trace/replay.hpp>
#include <weir/register/spin.hpp>

namespace weir::detail::trace {
namespace {

class Replay {
 public:
  Replay(const Script& script, const Header& network, const std::vector<double>& speeds, double latency)
      : script_(script),
        speeds_(speeds),
        latency_(latency),
        board_(network),
        turns_(script.orders.size()),
        gates_(script.gates) {
    for (const Host& host : network.hosts()) {
      const bool is_shared = host.kind() != Host::OWN_THREADS && host.kind() != Host::PROGRAM;
      hosts_.push_back(
          {.idle_threads = is_shared ? host.threads() : std::numeric_limits<std::uint32_t>::max(),
           .is_shared = is_shared,
           .is_pool = host.kind() == Host::POOL});
    }
    for (const Register& reg : network.registers()) {
      depths_.push_back(reg.kind() == Register::RESULTS ? beyond : reg.depth());
      is_window_.push_back(reg.kind() == Register::WINDOW);
    }
    for (const Board::Actor& actor : board_.actors) {
      if (actor.replica == 0) first_actors_.push_back(players_.size());
      const Script::Role& role = script.roles[actor.node_number];
      players_.push_back({.firings = &role.firings,
                          .next = actor.replica,
                          .takes = role.takes + actor.replica,
                          .gives = role.gives + actor.replica,
                          .pace = Pace(longest_run(actor))});
    }
    for (const Script::Gate& gate : gates_) hold_sources(gate.job, true);
  }

  std::optional<double> play() {
    for (std::uint32_t actor = 0; actor < players_.size(); ++actor) move(actor, [](Side, std::uint32_t) {});
    for (Side side = 0; latency_ > 0 && side < 2 * board_.rings.size(); ++side)
      news_.push_back({.everywhere = frontier_of(side).least()});
    for (std::uint32_t order = 0; order < turns_.size(); ++order) schedule_turn(order);
    for (std::uint32_t actor = 0; actor < players_.size(); ++actor) wake(actor);
    while (!events_.empty()) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      switch (event.kind) {
        case Event::Kind::run: end_run(event.subject); break;
        case Event::Kind::turn: grant_turn(event.subject); break;
        case Event::Kind::helper: help(event.subject); break;
        case Event::Kind::news: spread(event.subject, event.position); break;
        case Event::Kind::gate: hold_sources(event.subject, false); break;
      }
    }
    return std::ranges::all_of(players_, &Player::is_done) ? std::optional(finished_at_) : std::nullopt;
  }

 private:
  // Twice a register's number for its writers, and one more for its readers.
  using Side = std::uint32_t;

  // How far a frontier is known to be. The process that moves it knows at once.
  struct News {
    std::uint64_t everywhere = 0;
    std::unordered_map<std::uint32_t, std::uint64_t> in_process;
  };

  struct Player {
    bool is_done() const { return next >= firings->size(); }

    const std::vector<Script::Firing>* firings = nullptr;
    std::size_t next = 0;
    std::uint64_t takes = 0;
    std::uint64_t gives = 0;
    Pace pace{1};
    bool is_scheduled = false;
    bool is_held = false;
    double ready_at = 0;
    double ended_at = 0;
    std::size_t runs_in_turn = 0;
    std::unordered_map<std::size_t, std::uint32_t> granted;  // The orders whose turn it has, by firing.
    std::optional<std::uint32_t> order;                      // Of the current run.
  };

  struct Threads {
    std::uint32_t idle_threads = 0;
    bool is_shared = false;
    bool is_pool = false;
    bool is_waking = false;
    double idle_since = 0;  // Of the last thread to run out of work.
    std::queue<std::uint32_t> ready;
  };

  struct Event {
    enum class Kind : std::uint8_t { run, turn, gate, helper, news };

    bool operator>(const Event& other) const {
      return std::tie(time, number) > std::tie(other.time, other.number);
    }

    double time = 0;
    std::uint64_t number = 0;
    std::uint32_t subject = 0;
    Kind kind = Kind::run;
    std::uint64_t position = 0;  // For news.
  };

  std::size_t longest_run(const Board::Actor& actor) const {
    if (!hosts_[actor.node->host()].is_shared || actor.node->firings_per_step() > 0) return 1;
    std::uint64_t most = beyond;
    for (const Board::End& input : actor.inputs)
      most = std::min(most, depths_[input.reg] / 2 / (input.tokens * actor.replicas));
    for (const Board::End& output : actor.outputs) {
      if (actor.node->kind() != Node::GATHER)
        most = std::min(most, depths_[output.reg] / 2 / (output.tokens * actor.replicas));
    }
    return most;
  }

  const Frontier& frontier_of(Side side) const {
    return side % 2 == 0 ? board_.rings[side / 2].written : board_.rings[side / 2].read;
  }
  bool is_delayed(Side side) const { return !news_.empty() && board_.rings[side / 2].crosses; }

  std::uint64_t known(Side side, std::uint32_t process) const {
    if (!is_delayed(side)) return frontier_of(side).least();
    const auto own = news_[side].in_process.find(process);
    return std::max(news_[side].everywhere, own == news_[side].in_process.end() ? 0 : own->second);
  }

  void announce(Side side, std::uint32_t process) {
    if (is_delayed(side)) {
      const std::uint64_t position = news_[side].in_process[process] = frontier_of(side).least();
      events_.push({now_ + latency_, ++events_made_, side, Event::Kind::news, position});
    }
    wake_across(side);
  }

  void spread(Side side, std::uint64_t position) {
    news_[side].everywhere = position;
    wake_across(side);
  }

  void wake_across(Side side) {
    for (const std::uint32_t actor : frontier_of(side ^ 1U).actors()) wake(actor);
  }

  bool can_fire(std::uint32_t number) const {
    const Player& player = players_[number];
    if (player.is_done() || player.is_held ||
        ((*player.firings)[player.next].is_ordered && !player.granted.contains(player.next)))
      return false;
    const Board::Actor& actor = board_.actors[number];
    const auto has_input = [&](const Board::End& end) {
      return is_window_[end.reg] ||
             known(2 * end.reg, actor.process) >= end.position(player.takes) + end.tokens;
    };
    const auto has_room = [&](const Board::End& end) {
      return known(2 * end.reg + 1, actor.process) + depths_[end.reg] >=
             end.position(player.gives) + end.tokens;
    };
    const bool is_direct = actor.node->kind() == Node::SUBMIT && !(*player.firings)[player.next].took;
    return (is_direct || std::ranges::all_of(actor.inputs, has_input)) &&
           std::ranges::all_of(actor.outputs, has_room);
  }

  void wake(std::uint32_t actor) {
    if (players_[actor].is_scheduled || !can_fire(actor)) return;
    players_[actor].is_scheduled = true;
    const std::uint32_t host = board_.actors[actor].node->host();
    if (hosts_[host].idle_threads == 0 || hosts_[host].is_pool) {
      enqueue(actor, host);
      return;
    }
    --hosts_[host].idle_threads;
    begin_run(actor, waking_delay(host, actor, now_));
  }

  double waking_delay(std::uint32_t host, std::uint32_t actor, double ready_at) const {
    const double idle_since = hosts_[host].is_shared ? hosts_[host].idle_since : players_[actor].ended_at;
    const Script::Delays& delays = script_.delays[host];
    const bool spins = ready_at - idle_since < static_cast<double>(spin_time.count());
    return spins ? delays.on_spinning_thread : delays.on_sleeping_thread;
  }

  void enqueue(std::uint32_t actor, std::uint32_t host) {
    players_[actor].ready_at = now_;
    hosts_[host].ready.push(actor);
    if (hosts_[host].is_pool) call_for_help(host);
  }

  // An idle thread of the pool gets only what no busy one has reached by the time that it has woken. So a
  // tight loop of stages stays on one thread, and neither pays for wake-ups nor gains from a second core.
  void call_for_help(std::uint32_t number) {
    Threads& host = hosts_[number];
    if (host.is_waking || host.idle_threads == 0 || host.ready.empty()) return;
    host.is_waking = true;
    events_.push({help_comes_at(number), ++events_made_, number, Event::Kind::helper});
  }

  double help_comes_at(std::uint32_t host) const {
    const std::uint32_t actor = hosts_[host].ready.front();
    return std::max(now_, players_[actor].ready_at + waking_delay(host, actor, players_[actor].ready_at));
  }

  void help(std::uint32_t number) {
    Threads& host = hosts_[number];
    host.is_waking = false;
    for (; host.idle_threads > 0 && !host.ready.empty() && help_comes_at(number) <= now_; host.ready.pop()) {
      --host.idle_threads;
      begin_run(host.ready.front(), 0);
    }
    call_for_help(number);
  }

  void begin_run(std::uint32_t number, double delay) {
    Player& player = players_[number];
    const Board::Actor& actor = board_.actors[number];
    double cost = 0;
    std::size_t count = 0;
    for (; count < player.pace.firings() && !player.order && can_fire(number); ++count) {
      const Script::Firing& firing = (*player.firings)[player.next];
      if (firing.is_ordered) player.order = player.granted.extract(player.next).mapped();
      cost += firing.cost / speeds_[actor.node_number];
      player.takes += firing.took ? actor.replicas : 0;
      player.gives += firing.gave ? actor.replicas : 0;
      player.next += actor.replicas;
    }
    player.pace.observe(count, static_cast<std::int64_t>(std::min(cost, 1e18)));
    events_.push({now_ + delay + cost, ++events_made_, number});
  }

  void end_run(std::uint32_t actor) {
    Player& player = players_[actor];
    move(actor, [this](Side side, std::uint32_t process) { announce(side, process); });
    if (script_.roles[board_.actors[actor].node_number].is_awaited) finished_at_ = now_;
    if (!gates_.empty()) open_gates_after(actor);
    if (const std::optional<std::uint32_t> order = std::exchange(player.order, std::nullopt)) {
      ++turns_[*order];
      schedule_turn(*order);
    }

    const std::uint32_t number = board_.actors[actor].node->host();
    Threads& host = hosts_[number];
    player.is_scheduled = can_fire(actor);
    if (player.is_scheduled && ++player.runs_in_turn < firings_per_turn) {
      begin_run(actor, script_.delays[number].on_same_thread);
      return;
    }
    player.runs_in_turn = 0;
    if (player.is_scheduled) enqueue(actor, number);
    if (host.ready.empty()) {
      ++host.idle_threads;
      host.idle_since = player.ended_at = now_;
      return;
    }
    const std::uint32_t next = host.ready.front();
    host.ready.pop();
    begin_run(next, script_.delays[number].on_same_thread);
  }

  // An actor whose part is over holds nobody up, which is also how a script that is cut short ends.
  template <class OnMoved>
  void move(std::uint32_t number, const OnMoved& on_moved) {
    const Player& player = players_[number];
    const Board::Actor& actor = board_.actors[number];
    for (const Board::End& end : actor.outputs) {
      if (board_.rings[end.reg].written.move(end.party,
                                             player.is_done() ? beyond : end.position(player.gives)))
        on_moved(2 * end.reg, actor.process);
    }
    for (const Board::End& end : actor.inputs) {
      if (board_.rings[end.reg].read.move(end.party, player.is_done() ? beyond : end.position(player.takes)))
        on_moved(2 * end.reg + 1, actor.process);
    }
  }

  void schedule_turn(std::uint32_t order) {
    if (turns_[order] == script_.orders[order].size()) return;
    const Script::Turn& turn = script_.orders[order][turns_[order]];
    if (turn.program_time == 0) {
      grant_turn(order);
    } else {
      events_.push({now_ + turn.program_time / speeds_[turn.node], ++events_made_, order, Event::Kind::turn});
    }
  }

  void open_gates_after(std::uint32_t number) {
    const Board::Actor& actor = board_.actors[number];
    const auto is_passed = [&](const Script::Gate& gate) {
      return gate.node == actor.node_number && gate.firing % actor.replicas == actor.replica &&
             gate.firing < players_[number].next;
    };
    for (const Script::Gate& gate : gates_) {
      if (is_passed(gate)) events_.push({now_ + gate.delay, ++events_made_, gate.job, Event::Kind::gate});
    }
    std::erase_if(gates_, is_passed);
  }

  void hold_sources(std::uint32_t job, bool is_held) {
    for (std::uint32_t actor = 0; actor < players_.size(); ++actor) {
      const Node& node = *board_.actors[actor].node;
      if (node.job() != job || node.kind() != Node::SOURCE) continue;
      players_[actor].is_held = is_held;
      wake(actor);
    }
  }

  void grant_turn(std::uint32_t order) {
    const Script::Turn& turn = script_.orders[order][turns_[order]];
    const std::uint32_t actor = first_actors_[turn.node];
    players_[actor].granted[turn.firing] = order;
    wake(actor);
  }

  const Script& script_;
  const std::vector<double>& speeds_;
  double latency_;
  Board board_;
  std::vector<std::uint64_t> depths_;
  std::vector<bool> is_window_;
  std::vector<News> news_;  // For each side, if there is any latency.
  std::vector<Player> players_;
  std::vector<std::uint32_t> first_actors_;  // For each node.
  std::vector<Threads> hosts_;
  std::vector<std::size_t> turns_;   // For each order.
  std::vector<Script::Gate> gates_;  // Those that are shut.
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::uint64_t events_made_ = 0;
  double now_ = 0;
  double finished_at_ = 0;
};

}  // namespace

std::optional<double> replay(const Script& script, const Header& network, const std::vector<double>& speeds,
                             double latency) {
  return Replay(script, network, speeds, latency).play();
}

}  // namespace weir::detail::trace
