#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include <weir/actors/doorway.hpp>
#include <weir/actors/network.hpp>
#include <weir/actors/runtime.hpp>

namespace weir::detail {

/// Turns the numbers of a network's tasks into whatever drives them. Each call of `connect` or `skip` is for
/// the next task.
class Switchboard final : public Network::Listener {
 public:
  explicit Switchboard(std::optional<Runtime>& runtime) : runtime_(runtime) {}

  void connect(std::size_t actor) { lines_.push_back({.actor = actor}); }
  void connect(Doorway& doorway) { lines_.push_back({.doorway = &doorway}); }
  void skip() { lines_.emplace_back(); }

  void wake(std::size_t task) override {
    if (const Line& line = lines_[task]; line.doorway) {
      line.doorway->wake();
    } else if (line.actor) {
      runtime_->wake(*line.actor);
    }
  }

 private:
  struct Line {
    std::optional<std::size_t> actor;
    Doorway* doorway = nullptr;
  };

  std::optional<Runtime>& runtime_;
  std::vector<Line> lines_;
};

}  // namespace weir::detail
