#include "support/accuracy.hpp"

#include <algorithm>
#include <span>

namespace example {

void Accuracy::measure(weir::Job& job, const weir::Flow<weir::Tensors>& batches, const std::string& input) {
  const auto without_labels = [input = std::string(input)](const weir::Tensors& batch) {
    return weir::Tensors{{input, batch.at(input)}};
  };
  const auto score = [this](const weir::Tensors& batch, const weir::Tensors& results) {
    for (std::int64_t row = 0; const std::int64_t label : batch.at("label").data<std::int64_t>()) {
      const std::span<const float> scores = results.at("logits").rows(row++, 1).data<float>();
      right_ += std::ranges::max_element(scores) - scores.begin() == label ? 1 : 0;
      ++tested_;
    }
  };
  weir::sink("score", weir::zip(batches, job.steps(weir::map("hide labels", batches, without_labels))),
             score);
}

std::optional<double> Accuracy::value() const {
  if (tested_ == 0) return std::nullopt;
  return static_cast<double>(right_) / static_cast<double>(tested_);
}

}  // namespace example
