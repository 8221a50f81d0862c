#include "gpt/model.hpp"

#include <numeric>

namespace gpt {
namespace {

namespace sbp = weir::sbp;

// With tensor parallelism this is Megatron's layout. A layer that is split by its outputs feeds one that is
// split by its inputs, so each device has whole heads, or a part of the MLP's width, and only their results
// are summed.
class Transformer {
 public:
  Transformer(weir::Job& job, const Model& model) : job_(job), model_(model), sizes_(model.architecture) {}

  weir::Value embed(const weir::Value& tokens, const weir::Value& positions) {
    const weir::NamedRange range = job_.range("embedding");
    const weir::Value meanings = weir::gather(table("token", sizes_.vocabulary), tokens);
    return thinned("embedding", meanings + weir::gather(table("position", sizes_.positions), positions));
  }

  weir::Value block(const std::string& name, const weir::Value& x, const Attend& attend) {
    const weir::NamedRange range = job_.range(name);
    const weir::Value attended = x + attention(name, norm(name + ".attention_norm", x), attend);
    return attended + mlp(name, norm(name + ".mlp_norm", attended));
  }

  weir::Value head(const weir::Value& x) {
    const weir::NamedRange range = job_.range("head");
    const weir::Value normal = norm("head_norm", x);
    if (sizes_.head == Architecture::Head::dense)
      return dense("head", normal, sizes_.vocabulary, sbp::broadcast);
    const bool is_tied = sizes_.head == Architecture::Head::tied;
    return weir::matmul(normal, table(is_tied ? "token" : "head", sizes_.vocabulary), {.transpose_b = true});
  }

 private:
  weir::Value attention(const std::string& name, const weir::Value& x, const Attend& attend) {
    const weir::NamedRange range = job_.range("attention");
    weir::Shape by_heads = x.shape();
    by_heads[by_heads.rank() - 1] = sizes_.heads;
    by_heads.push_back(sizes_.width / sizes_.heads);
    const auto heads = [&](const char* role) {
      return weir::reshape(dense(name + role, x, sizes_.width, sbp::split(0)), by_heads);
    };
    const weir::Value queries = heads(".query");
    const weir::Value keys = heads(".key");
    const weir::Value values = heads(".value");
    return narrow(name + ".project", weir::reshape(attend(name, queries, keys, values), x.shape()));
  }

  weir::Value mlp(const std::string& name, const weir::Value& x) {
    const weir::NamedRange range = job_.range("mlp");
    const weir::Value wide = dense(name + ".up", x, sizes_.mlp_width, sbp::split(0));
    return narrow(name + ".down", weir::gelu(wide, {.tanh = sizes_.tanh_gelu}));
  }

  weir::Value narrow(const std::string& name, const weir::Value& x) {
    return thinned(name, whole(dense(name, x, sizes_.width, sbp::split(1))));
  }

  weir::Value norm(const std::string& name, const weir::Value& x) const {
    return whole(weir::layer_norm(name, x, {.epsilon = sizes_.epsilon}));
  }

  weir::Value thinned(const std::string& name, const weir::Value& x) const {
    return weir::dropout(name, x, model_.dropout);
  }

  // Sums the devices' terms of the value, or of its gradient.
  weir::Value whole(const weir::Value& x) const {
    if (!is_tensor_parallel()) return x;
    const std::vector layouts{sbp::split(0), sbp::broadcast};
    return weir::box(x, layouts, {.gradient = layouts});
  }

  weir::Value dense(const std::string& name, const weir::Value& x, std::int64_t units, weir::Sbp layout) {
    const std::vector layouts =
        is_tensor_parallel() ? std::vector{sbp::broadcast, layout} : std::vector<weir::Sbp>();
    if (!model_.draws_weights) {
      const std::int64_t inputs = x.shape()[x.shape().rank() - 1];
      job_.variable(name + ".weight", {units, inputs}, weir::init::constant(0), {.sbp = layouts});
    }
    return weir::dense(name, x, units, {.sbp = layouts});
  }

  weir::Value table(const std::string& name, std::int64_t rows) {
    const weir::Initializer start =
        model_.draws_weights ? weir::Initializer(weir::init::normal()) : weir::init::constant(0);
    return job_.variable(name + ".weight", {rows, sizes_.width}, start);
  }

  bool is_tensor_parallel() const { return model_.cluster.tensor_parallel > 1; }

  weir::Job& job_;
  const Model& model_;
  const Architecture& sizes_;
};

}  // namespace

weir::Value logits_of(weir::Job& job, const Model& model, const weir::Value& tokens,
                      const weir::Value& positions, const Attend& attend) {
  Transformer transformer(job, model);
  weir::Value x = transformer.embed(tokens, positions);
  for (std::int64_t layer = 0; layer < model.architecture.layers; ++layer) {
    const auto through_block = [&] { x = transformer.block("block" + std::to_string(layer), x, attend); };
    if (model.recomputes) {
      const auto scope = job.recompute();
      through_block();
    } else {
      through_block();
    }
  }
  return transformer.head(x);
}

weir::Job training_job(const Model& model, std::int64_t rows, std::int64_t context,
                       const weir::LearningRate& rate, std::uint64_t seed) {
  weir::Job job("train", {.seed = seed});
  job.on(model.cluster.placement(0));
  const weir::Value tokens = job.input("tokens", {rows, context}, weir::DType::i32);
  std::vector<std::int32_t> positions(context);
  std::iota(positions.begin(), positions.end(), 0);
  const auto attend = [](const std::string& /*block*/, const weir::Value& queries, const weir::Value& keys,
                         const weir::Value& values) {
    return weir::attention(queries, keys, values, {.causal = true});
  };
  const weir::Value logits =
      logits_of(job, model, tokens, job.constant(weir::Tensor({context}, positions)), attend);
  const weir::Value next = job.input("next", {rows, context}, weir::DType::i32);
  const weir::Value loss = weir::mean(weir::sparse_softmax_cross_entropy(logits, next));
  job.minimize(loss, weir::AdamW{.rate = rate});
  job.output("loss", loss);
  return job;
}

}  // namespace gpt
