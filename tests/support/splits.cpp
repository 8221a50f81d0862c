#include "support/splits.hpp"

#include <weir/graph/build.hpp>
#include <weir/graph/passes/kernel_spec.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/kernels/cpu/backend.hpp>

#include "support/tensors.hpp"

namespace support {
namespace {

constexpr std::int64_t piece_count = 3;

using TensorList = std::vector<weir::Tensor>;

// The last piece takes what is left over, and the first is empty for a short axis.
weir::Tensor piece_of(const weir::Tensor& whole, weir::Layout layout, std::int64_t piece) {
  Numbers values = numbers(whole);
  weir::Shape shape = whole.shape();
  if (layout == weir::Layout::partial()) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = piece == 0 ? values[i] - 2 * static_cast<double>(i) : static_cast<double>(i);
  } else if (layout.is_split()) {
    const std::int64_t size = shape[layout.axis];
    const std::int64_t inner = weir::Shape(std::span(shape).subspan(layout.axis + 1)).elements();
    const std::int64_t first = size * piece / piece_count;
    const std::int64_t end = size * (piece + 1) / piece_count;
    std::erase_if(values, [&, i = std::int64_t{0}](double) mutable {
      const std::int64_t index = i++ / inner % size;
      return index < first || index >= end;
    });
    shape[layout.axis] = end - first;
  }
  return tensor_of(shape, values, whole.dtype());
}

TensorList run_kernel(const weir::detail::Node& node, const TensorList& inputs, const TensorList& like) {
  weir::KernelSpec spec{.name = node.op->name, .attributes = node.attributes};
  TensorList outputs;
  for (const weir::Tensor& input : inputs) spec.inputs.push_back(weir::detail::region_of(input));
  for (const weir::Tensor& output : like)
    spec.outputs.push_back(weir::detail::region_of(outputs.emplace_back(output.shape(), output.dtype())));
  const auto backend = weir::detail::make_cpu_backend();
  const auto kernel = backend->make_kernel(spec);
  kernel->run({spec.inputs, spec.outputs, backend->allocate({}, kernel->workspace_bytes()).get()});
  return outputs;
}

void check_signature(const weir::detail::Node& node, const weir::Signature& signature,
                     const TensorList& inputs, const TensorList& outputs) {
  std::vector<Numbers> totals;
  for (const weir::Tensor& output : outputs) totals.emplace_back(output.shape().elements());
  for (std::int64_t piece = 0; piece < piece_count; ++piece) {
    TensorList in;
    TensorList expected;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      in.push_back(piece_of(inputs[i], signature.inputs[i], piece));
    for (std::size_t i = 0; i < outputs.size(); ++i)
      expected.push_back(piece_of(outputs[i], signature.outputs[i], piece));
    const TensorList results = run_kernel(node, in, expected);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (signature.outputs[i] != weir::Layout::partial()) CHECK(distance(results[i], expected[i]) < 1e-12);
      for (std::size_t at = 0; const double value : numbers(results[i])) totals[i][at++] += value;
    }
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (signature.outputs[i] == weir::Layout::partial())
      CHECK(distance(totals[i], numbers(outputs[i])) < 1e-10);
  }
}

}  // namespace

int check_declared_splits(const weir::Job& job, const weir::Tensors& feeds) {
  const weir::detail::GraphPtr graph = weir::detail::differentiate(weir::detail::graph_of(job));
  const auto value_of = [&](weir::detail::Ref ref) {
    const weir::Type& type = graph->type(ref);
    const bool is_only_shape = (*graph)[ref].op->name == "shape";
    return is_only_shape ? weir::Tensor(type.largest(), type.dtype)
                         : weir::evaluate(graph->value(ref), feeds);
  };
  int checked = 0;
  for (std::uint32_t index = 0; index < graph->nodes().size(); ++index) {
    const weir::detail::Node& node = graph->nodes()[index];
    if (!node.op->splits || node.op->form != weir::detail::Form::kernel) continue;
    INFO(node.op->name);
    TensorList inputs;
    TensorList outputs;
    for (const weir::detail::Ref input : node.inputs) inputs.push_back(value_of(input));
    for (std::uint32_t output = 0; output < node.outputs.size(); ++output)
      outputs.push_back(value_of({index, output}));
    for (const weir::Signature& signature : node.op->splits(graph->call(node))) {
      check_signature(node, signature, inputs, outputs);
      ++checked;
    }
  }
  return checked;
}

}  // namespace support
