#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>

#include <weir/graph/plan/token_game.hpp>

namespace weir::detail {
namespace {

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();

std::int64_t tokens_done(const Endpoint& end, std::int64_t fired) { return fired / end.phases * end.tokens; }

// How one end of an edge moved between two states.
struct Stride {
  std::int64_t done_then = 0;  // Tokens given or freed at the earlier state.
  std::int64_t begun_now = 0;  // Tokens claimed by the later state.
  std::int64_t tokens = 0;     // Moved in each repetition.
  std::int64_t repeats = unlimited;
};

// A stride repeats if it is whole cycles of phases, or for as long as it stays within one.
Stride stride_of(const Endpoint& end, std::int64_t then, std::int64_t now) {
  Stride stride{.done_then = tokens_done(end, then), .begun_now = tokens_done(end, now + end.phases - 1)};
  if ((now - then) % end.phases == 0) {
    stride.tokens = tokens_done(end, now - then);
  } else {
    stride.repeats =
        now / end.phases == then / end.phases ? (end.phases - 1 - now % end.phases) / (now - then) : 0;
  }
  return stride;
}

// How the tokens of an edge changed between two states.
struct Drift {
  std::int64_t gain = 0;
  std::int64_t fewest = 0;  // Bounds on the tokens that it held at any time in between.
  std::int64_t most = 0;
  std::int64_t repeats = 0;
};

Drift drift_of(const TokenGame::Edge& edge, const std::vector<std::int64_t>& then,
               const std::vector<std::int64_t>& now) {
  const Stride gives = stride_of(edge.producer, then[edge.producer.task], now[edge.producer.task]);
  const Stride takes = stride_of(edge.consumer, then[edge.consumer.task], now[edge.consumer.task]);
  return {.gain = gives.tokens - takes.tokens,
          .fewest = edge.initial + gives.done_then - takes.begun_now,
          .most = edge.initial + gives.begun_now - takes.done_then,
          .repeats = std::min(gives.repeats, takes.repeats)};
}

// How often the stretch can repeat before the edge is empty, or full and not being deepened to match.
std::int64_t possible_repeats(const Drift& drift, std::int64_t depth, std::int64_t depth_then) {
  if (depth != depth_then) return depth - depth_then == drift.gain ? unlimited : 0;
  if (drift.gain > 0) return (depth - drift.most) / drift.gain;
  return drift.gain < 0 ? drift.fewest / -drift.gain : unlimited;
}

// How often it can repeat before the drift lets a task fire that could not. To deepen past that would be
// safe, but might not be needed.
std::int64_t identical_repeats(const Drift& drift, const TokenGame::Edge& edge, std::int64_t depth) {
  const std::int64_t needed = drift.gain > 0 ? edge.consumer.tokens : edge.producer.tokens;
  const std::int64_t worst = drift.gain > 0 ? drift.fewest : depth - drift.most;
  const std::int64_t best = drift.gain > 0 ? drift.most : depth - drift.fewest;
  return drift.gain == 0 || worst >= needed ? unlimited : (needed - 1 - best) / std::abs(drift.gain);
}

}  // namespace

TokenGame::TokenGame(const Net& net) {
  Board board{.edges_of = std::vector<std::vector<std::size_t>>(net.tasks.size())};
  for (const Net::Register& reg : net.registers) {
    const auto number = static_cast<int>(register_depths_.size());
    register_depths_.push_back(reg.depth);
    const auto connect = [&](const Endpoint& producer, const Endpoint& consumer) {
      board.edges_of[producer.task].push_back(board.edges.size());
      board.edges_of[consumer.task].push_back(board.edges.size());
      board.edges.push_back({number, producer, consumer, reg.initial_tokens});
      now_.depths.push_back(reg.depth);
    };
    if (!reg.producer) continue;
    for (const Endpoint& consumer : reg.consumers) connect(*reg.producer, consumer);
    for (const auto& [producer, consumer] : reg.lone_edges) connect(producer, consumer);
  }

  std::map<const proto::Loop*, std::size_t> ordered;
  for (const Net::Task& task : net.tasks) {
    const std::size_t lane =
        task.order ? ordered.try_emplace(task.order, now_.lanes.size()).first->second : now_.lanes.size();
    if (lane == now_.lanes.size()) {
      now_.lanes.push_back({.lone_task = static_cast<int>(board.lane_of.size())});
      if (task.order) now_.lanes.back().cursor.emplace(*task.order);
      awake_.insert(awake_.end(), lane);
    }
    now_.lanes[lane].firings_left += task.firings;
    board.lane_of.push_back(lane);
  }
  now_.fired.resize(net.tasks.size());
  board_ = std::make_shared<const Board>(std::move(board));
}

void TokenGame::deepen(std::size_t edge) {
  std::int64_t& depth = register_depths_[edges()[edge].reg];
  depth = std::max(depth, ++now_.depths[edge]);
  last_stuck_ = board_->lane_of[edges()[edge].producer.task];
  awake_.insert(last_stuck_);
}

std::optional<TokenGame::Wait> TokenGame::wait_of(int task) const {
  for (const std::size_t index : board_->edges_of[task]) {
    const Edge& edge = edges()[index];
    const std::int64_t held = edge.initial + tokens_done(edge.producer, now_.fired[edge.producer.task]) -
                              tokens_done(edge.consumer, now_.fired[edge.consumer.task]);
    if (edge.consumer.task == task && held < edge.consumer.tokens)
      return Wait{task, edge.producer.task, index, /*for_room=*/false};
    if (edge.producer.task == task && held + edge.producer.tokens > now_.depths[index]) {
      return Wait{task, edge.consumer.task, index, /*for_room=*/true};
    }
  }
  return std::nullopt;
}

std::optional<int> TokenGame::blocker_of(int task) const {
  if (const int next = now_.lanes[board_->lane_of[task]].task(); next != task) return next;
  const std::optional<Wait> wait = wait_of(task);
  return wait ? std::optional(wait->blocker) : std::nullopt;
}

void TokenGame::fire(int task) {
  Lane& lane = now_.lanes[board_->lane_of[task]];
  ++now_.fired[task];
  --lane.firings_left;
  if (lane.cursor) lane.cursor->advance();
}

// Returns whether the lane paused at the end of a round of a loop, which is where a period can show.
bool TokenGame::play_lane(std::size_t index) {
  for (Lane& lane = now_.lanes[index]; lane.firings_left > 0 && !wait_of(lane.task());) {
    for (const std::size_t edge : board_->edges_of[lane.task()]) {
      awake_.insert(
          {board_->lane_of[edges()[edge].producer.task], board_->lane_of[edges()[edge].consumer.task]});
    }
    ++now_.fired[lane.task()];
    --lane.firings_left;
    ++work_since_look_;
    if (lane.cursor ? lane.cursor->advance() : lane.firings_left > 0) {
      awake_.insert(index);
      return true;
    }
  }
  return false;
}

std::vector<TokenGame::Wait> TokenGame::play() {
  while (!awake_.empty()) {
    bool ended_round = false;
    for (auto next = awake_.begin(); next != awake_.end();) {
      const std::size_t lane = awake_.extract(next).value();
      ended_round |= play_lane(lane);
      next = awake_.upper_bound(lane);
    }
    // A look costs as much as the net is large, so in a large net it waits for enough firings to pay for it.
    constexpr std::size_t lanes_per_firing = 32;
    if (ended_round && work_since_look_ * lanes_per_firing >= now_.lanes.size()) {
      work_since_look_ = 0;
      look_for_period(0);
    }
  }
  return find_cycle();
}

std::vector<TokenGame::Wait> TokenGame::find_cycle() {
  // The next cycle is usually close to the last, so the search starts there.
  std::size_t lane = last_stuck_;
  for (std::size_t tried = 0; tried < now_.lanes.size() && now_.lanes[lane].firings_left == 0; ++tried) {
    lane = (lane + 1) % now_.lanes.size();
  }
  if (now_.lanes.empty() || now_.lanes[lane].firings_left == 0) return {};
  std::vector<Wait> waits;
  std::map<std::size_t, std::ptrdiff_t> seen;
  while (seen.try_emplace(lane, std::ssize(waits)).second) {
    waits.push_back(wait_of(now_.lanes[lane].task()).value());
    lane = board_->lane_of[waits.back().blocker];
  }
  waits.erase(waits.begin(), waits.begin() + seen[lane]);
  return waits;
}

void TokenGame::look_for_period(std::size_t level) {
  if (level == landmarks_.size()) landmarks_.emplace_back();
  Landmark& landmark = landmarks_[level];
  if (const std::int64_t times = landmark.state ? repeats_left(*landmark.state) : 0; times > 0) {
    repeat(*landmark.state, times);
    landmark = {};
    look_for_period(level + 1);
  } else if (++landmark.age >= landmark.lifetime) {
    landmark = {.state = now_, .lifetime = 2 * landmark.lifetime};
  }
}

std::int64_t TokenGame::repeats_left(const State& then) const {
  std::int64_t times = unlimited;
  for (std::size_t index = 0; index < now_.lanes.size() && times > 0; ++index) {
    const Lane& lane = now_.lanes[index];
    const std::int64_t fired = then.lanes[index].firings_left - lane.firings_left;
    if (fired == 0) continue;
    times = std::min(times, lane.firings_left / fired);
    if (lane.cursor && times > 0)
      times = std::min(times, lane.cursor->repeats_left(*then.lanes[index].cursor).value_or(0));
  }
  const bool deepens = times > 0 && now_.depths != then.depths;
  for (std::size_t index = 0; index < edges().size() && times > 0; ++index) {
    const Drift drift = drift_of(edges()[index], then.fired, now_.fired);
    times = std::min({times, drift.repeats, possible_repeats(drift, now_.depths[index], then.depths[index])});
    if (deepens) times = std::min(times, identical_repeats(drift, edges()[index], then.depths[index]));
  }
  return times == unlimited ? 0 : times;
}

void TokenGame::repeat(const State& then, std::int64_t times) {
  const auto extend = [times](std::int64_t& now, std::int64_t before) {
    return now += times * (now - before);
  };
  for (std::size_t task = 0; task < now_.fired.size(); ++task) extend(now_.fired[task], then.fired[task]);
  for (std::size_t edge = 0; edge < edges().size(); ++edge) {
    std::int64_t& depth = register_depths_[edges()[edge].reg];
    depth = std::max(depth, extend(now_.depths[edge], then.depths[edge]));
  }
  for (std::size_t index = 0; index < now_.lanes.size(); ++index) {
    Lane& lane = now_.lanes[index];
    awake_.insert(index);
    if (lane.firings_left == then.lanes[index].firings_left) continue;
    extend(lane.firings_left, then.lanes[index].firings_left);
    if (lane.cursor) lane.cursor->repeat(*then.lanes[index].cursor, times);
  }
}

}  // namespace weir::detail
