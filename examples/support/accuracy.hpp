#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <weir/weir.hpp>

namespace example {

/// The share of samples whose largest logit is that of their label.
class Accuracy {
 public:
  /// Has `job`, which takes `input` and gives "logits", run on batches that have that and an i64 "label".
  /// This object must outlive the run.
  void measure(weir::Job& job, const weir::Flow<weir::Tensors>& batches, const std::string& input);

  /// Nothing until a sample has been tested.
  std::optional<double> value() const;

 private:
  std::int64_t tested_ = 0;
  std::int64_t right_ = 0;
};

}  // namespace example
