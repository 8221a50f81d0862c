#include <algorithm>

#include <weir/actors/job_names.hpp>
#include <weir/actors/keeper.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/register/fail.hpp>

namespace weir {
namespace {

using detail::fail;

Integers rows_of(const std::vector<Tensor>& shards) {
  Integers rows;
  for (const Tensor& shard : shards) rows.push_back(shard.shape().rank() > 0 ? shard.shape()[0] : 0);
  return rows;
}

Tensor joined(const std::string& name, const std::vector<Tensor>& shards) {
  if (shards.empty()) fail("the feed \"{}\" has no shards", name);
  if (shards.size() == 1) return shards[0];
  Shape shape = shards[0].shape();
  if (shape.rank() == 0) fail("the feed \"{}\" is a scalar, so it takes one shard", name);
  std::int64_t rows = 0;
  for (const Tensor& shard : shards) {
    shape[0] = shard.shape()[0];
    if (shard.shape() != shape || shard.dtype() != shards[0].dtype()) {
      fail("the shards of \"{}\" may differ only in their rows, but one is {}{} and another {}{}", name,
           to_string(shards[0].dtype()), to_string(shards[0].shape()), to_string(shard.dtype()),
           to_string(shard.shape()));
    }
    rows += shape[0];
  }
  shape[0] = rows;
  Tensor whole(shape, shards[0].dtype());
  auto end = whole.bytes().begin();
  for (const Tensor& shard : shards) end = std::ranges::copy(shard.bytes(), end).out;
  return whole;
}

// The rows of the shards that the batch came in.
Integers batch_shards(const detail::proto::Plan& plan, const ShardedTensors& feeds) {
  const ShardedTensors::value_type* first = nullptr;
  for (const detail::proto::Input& input : plan.feeds().inputs()) {
    const auto feed = feeds.find(input.name());
    if (!input.batch() || feed == feeds.end()) continue;
    if (first == nullptr) first = &*feed;
    if (rows_of(feed->second) != rows_of(first->second))
      fail(R"(the feeds "{}" and "{}" share the batch, so their shards need the same numbers of rows)",
           first->first, feed->first);
  }
  return first == nullptr ? Integers{} : rows_of(first->second);
}

// Where the batch cannot be short, only its size tells it from another axis.
bool has_row_for_each_sample(const detail::proto::Plan& plan, const std::string& output) {
  for (const detail::proto::Task& task : plan.tasks()) {
    for (const detail::proto::Kernel& kernel : task.kernels()) {
      if (!kernel.has_result() || plan.outputs(kernel.result()) != output) continue;
      const auto& axes = kernel.inputs(0).type().axes();
      return !axes.empty() && (axes[0].batch() || !plan.feeds().exact_because().empty());
    }
  }
  return false;
}

}  // namespace

ShardedTensors Session::run_sharded(std::string_view job, const ShardedTensors& feeds) {
  const std::vector<Plan>& plans = keeper().plans();
  const detail::proto::Plan& plan = detail::proto_of(plans[detail::find_job(plans, job)]);
  Tensors wholes;
  for (const auto& [name, shards] : feeds) wholes[name] = joined(name, shards);
  const Integers sizes = batch_shards(plan, feeds);
  std::int64_t samples = 0;
  for (const std::int64_t size : sizes) samples += size;

  ShardedTensors results;
  for (const auto& [name, whole] : run_step(job, wholes)) {
    if (sizes.empty() || !has_row_for_each_sample(plan, name) || whole.shape()[0] != samples) {
      results[name] = {whole};
      continue;
    }
    for (std::int64_t first = 0; const std::int64_t size : sizes) {
      results[name].push_back(whole.rows(first, size));
      first += size;
    }
  }
  return results;
}

}  // namespace weir
