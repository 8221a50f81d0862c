#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include <weir/actors/cluster/links.hpp>
#include <weir/register/tensor.hpp>

namespace weir::detail {

/// Ends a job's steps once every process has finished its part, with the results of all. So the window of
/// steps means what it does in one process, and a job that is drained anywhere is at rest everywhere.
class StepEnds final : Links::Receiver {
 public:
  using OnFinished = std::function<void(std::int64_t number, Tensors results)>;

  StepEnds(Links& links, OnFinished on_finished);

  /// For each step in turn. `on_host` is what the others get.
  void finish_here(Tensors results, const Tensors& on_host);

 private:
  struct Pending {
    Tensors results;
    int processes = 0;  // That have finished.
  };

  void on_word(int from, std::string word) override;
  void finish(int process, Tensors results);

  Links& links_;
  OnFinished on_finished_;
  Links::Channel channel_;
  std::mutex mutex_;
  std::int64_t ended_ = 0;
  std::vector<std::int64_t> finished_;  // By process.
  std::deque<Pending> pending_;
};

}  // namespace weir::detail
