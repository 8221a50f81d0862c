#pragma once

#include <optional>

#include <weir/actors/trace.hpp>
#include <weir/actors/trace/script.hpp>

namespace weir::detail::trace {

/// Scales the traced time by the ratio of two replays, one with the change and one without, so that what the
/// replay gets wrong in both cancels out.
class Predictor {
 public:
  /// The recording must outlive it.
  explicit Predictor(const Recording& recording);

  /// Nothing if the change deadlocks. Throws `Error` for an unknown name, or a value that cannot be.
  std::optional<Prediction> predict(const WhatIf& change) const;
  double replayed_share() const { return script_.share; }
  /// Of the traced links, in seconds.
  double latency() const { return 1e-9 * script_.latency; }

 private:
  const Recording& recording_;
  Header network_;
  Script script_;
  std::optional<double> unchanged_;
};

}  // namespace weir::detail::trace
