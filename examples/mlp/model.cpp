#include "mlp/model.hpp"

#include <string>

#include "mlp/data.hpp"

namespace mlp {
namespace {

constexpr std::int64_t width = 512;

// A layer that is split by its outputs feeds one that is split by its inputs, so only every other result is
// summed.
weir::Value layer_of(const Model& model, std::int64_t layer, const std::string& name, const weir::Value& x,
                     std::int64_t units) {
  if (!model.mesh) return weir::dense(name, x, units);
  return weir::dense(name, x, units,
                     {.sbp = {weir::sbp::broadcast, weir::sbp::split(layer % 2 == 0 ? 0 : 1)}});
}

weir::Value logits_of(weir::Job& job, const Model& model) {
  if (model.mesh) job.on(*model.mesh);
  weir::Value x =
      weir::cast(job.input("pixels", {batch_size, model.features}, model.pixel_type), weir::DType::f32);
  if (model.pixel_type == weir::DType::u8) x = x / 255.0;
  for (std::int64_t layer = 0; layer + 1 < layer_count; ++layer) {
    const std::string name = "hidden" + std::to_string(layer);
    const weir::NamedRange range = job.range(name);
    x = weir::relu(layer_of(model, layer, name, x, width));
  }
  const weir::NamedRange range = job.range("head");
  return layer_of(model, layer_count - 1, "head", x, model.classes);
}

}  // namespace

weir::Job training_job(const Model& model, const weir::LearningRate& rate) {
  weir::Job job("train", {.seed = model.seed});
  const weir::Value logits = logits_of(job, model);
  const weir::Value label = job.input("label", {batch_size}, weir::DType::i64);
  const weir::Value loss = weir::mean(weir::sparse_softmax_cross_entropy(logits, label));
  job.minimize(loss, weir::Sgd{.rate = rate, .momentum = 0.9});
  job.output("loss", loss);
  return job;
}

weir::Job prediction_job(const Model& model) {
  weir::Job job("predict", {.seed = model.seed});
  job.output("logits", logits_of(job, model));
  return job;
}

}  // namespace mlp
