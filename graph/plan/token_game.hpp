#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include <weir/graph/plan/cursor.hpp>
#include <weir/graph/plan/net.hpp>

namespace weir::detail {

/// Plays one period of a net on token counts alone. A firing that is possible stays possible until it
/// happens, so if this one order of play ends, every order does; and a period leaves each register as it
/// found it, so every later one ends too.
///
/// Stretches that repeat are played twice and then multiplied, so the time does not grow with the rates.
class TokenGame {
 public:
  /// A register, as one of its consumers sees it.
  struct Edge {
    int reg = 0;
    Endpoint producer;
    Endpoint consumer;
    std::int64_t initial = 0;
  };

  /// `task` is its stream's next, and cannot fire before `blocker` has.
  struct Wait {
    int task = 0;
    int blocker = 0;
    std::size_t edge = 0;
    bool for_room = false;
  };

  /// Starts from the net's depths. The orders that the net points to must outlive the game.
  explicit TokenGame(const Net& net);

  /// Plays on until the period ends, and returns nothing, or until it is stuck, and returns a cycle of waits.
  std::vector<Wait> play();

  /// For playing one firing at a time instead. A task that must fire before this one can, if there is one.
  std::optional<int> blocker_of(int task) const;
  void fire(int task);
  std::int64_t fired(int task) const { return now_.fired[task]; }

  const std::vector<Edge>& edges() const { return board_->edges; }
  /// The slots that this consumer may keep the producer ahead by. A register needs those of its deepest edge.
  std::int64_t depth(std::size_t edge) const { return now_.depths[edge]; }
  const std::vector<std::int64_t>& register_depths() const { return register_depths_; }
  void deepen(std::size_t edge);
  /// Stops what has happened so far from being taken for a stretch that repeats.
  void forget_history() { landmarks_.clear(); }

 private:
  // What never changes, and so is shared by copies of a game.
  struct Board {
    std::vector<Edge> edges;
    std::vector<std::vector<std::size_t>> edges_of;
    std::vector<std::size_t> lane_of;
  };
  // A sequence of firings: a stream with an order, or one task without.
  struct Lane {
    std::optional<Cursor> cursor;
    int lone_task = 0;
    std::int64_t firings_left = 0;

    int task() const { return cursor ? cursor->task() : lone_task; }
  };
  struct State {
    std::vector<std::int64_t> fired;
    std::vector<std::int64_t> depths;
    std::vector<Lane> lanes;
  };
  // An earlier state to compare with, renewed at doubling intervals so that any period is found.
  struct Landmark {
    std::optional<State> state;
    std::int64_t age = 0;
    std::int64_t lifetime = 1;
  };

  std::optional<Wait> wait_of(int task) const;
  bool play_lane(std::size_t index);
  std::vector<Wait> find_cycle();
  void look_for_period(std::size_t level);
  std::int64_t repeats_left(const State& then) const;

  void repeat(const State& then, std::int64_t times);

  std::shared_ptr<const Board> board_;
  State now_;
  std::vector<std::int64_t> register_depths_;
  std::set<std::size_t> awake_;  // The lanes that may be able to move.
  std::size_t last_stuck_ = 0;
  std::size_t work_since_look_ = 0;
  std::vector<Landmark> landmarks_;  // Each finds periods that contain those of the one before.
};

}  // namespace weir::detail
