#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <weir/boxing/layout.hpp>
#include <weir/graph/type.hpp>
#include <weir/graph/value.hpp>
#include <weir/kernels/kernel.hpp>

namespace weir {

/// One use of an operator.
struct Call {
  std::vector<Type> inputs;
  Attributes attributes;
  std::int64_t rate = 1;  ///< Of the inputs.
};

/// One use of an operator, on the way back from a loss.
struct Backward {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<Value> gradients;  ///< One for each output; empty where the loss does not depend on it.
  Attributes attributes;
};

namespace detail {

/// How an operator's outputs come about.
enum class Form : std::uint8_t {
  kernel,  ///< The back end's kernel of the same name computes them.
  view,    ///< The input's memory under another shape.
  spread,  ///< The input's memory, or a part of it, for each of `count` firings.
  gather,  ///< `count` firings of the input, written into one region.
  source,  ///< They exist before the step does.
  effect,  ///< There are none; the operator is run for what it does.
  macro,   ///< A pass replaces the operator with others.
};

}  // namespace detail

/// The memory of an output may be that of an input of the same type.
struct InPlace {
  std::size_t input = 0;
  std::size_t output = 0;

  bool operator==(const InPlace&) const = default;
};

/// The elements of an input must lie in [0, limit).
struct IndexRange {
  std::size_t input = 0;
  std::int64_t limit = 0;
};

/// What mixed precision does with an operator that was written in f32.
enum class Halves : std::uint8_t {
  refused,   ///< It stays in f32.
  accepted,  ///< It works in half precision if that is how its activations arrive.
  wanted,    ///< It is so much faster in half precision that its inputs are cast for it.
};

/// All that the compiler knows about an operator, built in or the user's. The user's needs `name`, `infer`
/// and `kernel`, and is added to a job by `weir::call`.
struct Operator {
  std::string name;

  /// The output types. Throws `Error` for inputs that do not fit; the caller adds where and what they were.
  /// Copy an input's extents, and not just their sizes, and the operator takes short batches and pieces too.
  std::function<std::vector<Type>(const Call&)> infer{};
  /// Without it, the back end has a kernel of this name.
  KernelFactory kernel{};
  /// The same for GPUs: it enqueues its work on `Launch::stream`. Without it, `kernel` runs on the host.
  KernelFactory cuda_kernel{};
  /// The gradient for one input, or no value if it is zero. Asked only where one is needed.
  std::function<Value(const Backward&, std::size_t input)> gradient{};
  /// The ways to compute the outputs piece by piece, on micro-batches or on the devices of a mesh.
  std::function<std::vector<Signature>(const Call&)> splits{};
  /// Arithmetic operations in one firing. Without it, the size of the largest operand.
  std::function<double(const Call&)> cost{};
  /// Lets a session refuse a fed index that is out of range before anything runs.
  std::function<IndexRange(const Call&)> indices{};

  std::vector<InPlace> in_place{};
  /// An input of which only the shape matters, so that it need not be kept, or even computed.
  std::optional<std::size_t> shape_only{};
  /// The user's kernel has no state and no effects, so it may be dropped if unused, or run only once on
  /// constants.
  bool pure = false;
  /// It only moves data, so a trace counts its time apart from compute.
  bool is_transfer = false;
  Halves halves = Halves::refused;

  /// For built-in operators only. One of those may also lack `infer`; whoever makes its node then declares
  /// the types.
  detail::Form form = detail::Form::kernel;
};

}  // namespace weir
