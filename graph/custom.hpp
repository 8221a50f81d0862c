#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <weir/graph/job.hpp>
#include <weir/graph/operator.hpp>

/// The user's own code on tensor values. It runs on the thread of the current placement's device, and sees
/// the registers' own memory, which is valid only during the call. Each session has its own copy of a
/// function.
namespace weir {

/// Adds a use of a copy of `op`, and returns its outputs. Throws `CompileError` if `op.infer` refuses the
/// inputs.
std::vector<Value> call(const Operator& op, const std::vector<Value>& inputs, Attributes attributes = {},
                        Where where = Where::current());
/// The same for an operator without inputs, which fires once in a step.
std::vector<Value> call(Job& job, const Operator& op, Attributes attributes = {},
                        Where where = Where::current());

struct TensorStageOptions {
  /// Of the result, for the whole batch; by default the input's. An equal first size follows the input's
  /// rows.
  std::optional<Shape> shape{};
  std::optional<DType> dtype{};
  /// Each row of the result depends only on the same row of the input, so it can run on micro-batches.
  bool by_rows = false;
};

/// Calls `function(in, out)` for each `x`, to fill `out`. The result has no gradient.
Value map(const std::string& name, const Value& x,
          std::function<void(const Tensor& in, Tensor& out)> function, const TensorStageOptions& options = {},
          Where where = Where::current());

/// The same on a placement of GPUs, where `function` enqueues its work on `stream`, a `cudaStream_t`.
Value map(const std::string& name, const Value& x,
          std::function<void(const Region& in, const Region& out, void* stream)> function,
          const TensorStageOptions& options = {}, Where where = Where::current());

/// Calls `function` with each `x`, for the whole batch, however the job is cut.
void watch(const Value& x, std::function<void(const Tensor&)> function, Where where = Where::current());
/// The same with the gradient, for `x`, of the mean that `Job::minimize` minimizes.
void watch_grad(const Value& x, std::function<void(const Tensor&)> function, Where where = Where::current());

/// By their names.
using Operators = std::map<std::string, Operator, std::less<>>;

/// Loads the operators of a shared library that defines `weir_operators`, by name. The library stays loaded.
/// Throws `FormatError` if it cannot be loaded, or has no such function.
Operators load_operators(const std::filesystem::path& library);

}  // namespace weir

/// What a library of operators defines: it appends them. Build it with the weir and the compiler of the
/// program.
extern "C" [[gnu::visibility("default")]] void weir_operators(std::vector<weir::Operator>& operators);
