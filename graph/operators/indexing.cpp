// Both operators take the numbers of the table's rows as an input. Splitting that input along with the table
// tells each device which rows it has.

#include <weir/graph/build.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/slices.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>

namespace weir::detail {
namespace {

const Operator& gather_operator();
const Operator& scatter_operator();

std::size_t table_axis(const Call& call) { return attribute<std::int64_t>(call.attributes, "axis"); }

// The first input's type, with `old_axes` from the table's axis on replaced by `new_axes`.
std::vector<Type> spliced(const Call& call, const std::vector<Extent>& old_axes,
                          const std::vector<Extent>& new_axes) {
  const DType indices = call.inputs[1].dtype;
  if (is_floating(indices) || indices == DType::boolean) fail("the indices must be integers");
  if (call.inputs[2].rank() != 1 || call.inputs[2].dtype != DType::i64)
    fail("the rows must be a vector of i64");
  Type type = call.inputs[0];
  const std::size_t axis = table_axis(call);
  if (axis > type.rank() || old_axes.size() > type.rank() - axis ||
      !std::ranges::equal(std::span(type.axes).subspan(axis, old_axes.size()), old_axes)) {
    fail("the size of axis {} must not vary", axis);
  }
  const auto first = type.axes.begin() + static_cast<std::ptrdiff_t>(axis);
  type.axes.insert(type.axes.erase(first, first + std::ssize(old_axes)), new_axes.begin(), new_axes.end());
  return {type};
}

// One way to split a lookup, from which those of both operators follow.
struct LookupSplit {
  Layout table;
  Layout indices;
  Layout rows;
  Layout values;
};

std::vector<LookupSplit> lookup_splits(const Call& call, std::size_t table_rank) {
  const std::size_t axis = table_axis(call);
  const std::size_t index_rank = call.inputs[1].rank();
  std::vector<LookupSplit> splits;
  splits.reserve(index_rank + table_rank);
  for (std::size_t own = 0; own < index_rank; ++own)
    splits.push_back({.indices = Layout::split(own), .values = Layout::split(axis + own)});
  for (std::size_t own = 0; own < table_rank; ++own) {
    if (own == axis) {
      splits.push_back({.table = Layout::split(own), .rows = Layout::split(0)});
    } else {
      splits.push_back(
          {.table = Layout::split(own), .values = Layout::split(own < axis ? own : own + index_rank - 1)});
    }
  }
  return splits;
}

// A result that is not split has a part from each piece.
Layout as_result(Layout layout) { return layout.is_split() ? layout : Layout::partial(); }

IndexRange lookup_range(const Call& call) {
  return {.input = 1, .limit = attribute<std::int64_t>(call.attributes, "limit")};
}

const Operator& gather_operator() {
  static const Operator op{
      .name = "gather",
      .infer = [](const Call& call) { return spliced(call, call.inputs[2].axes, call.inputs[1].axes); },
      .gradient =
          [](const Backward& back, std::size_t) {
            return apply(scatter_operator(), {back.gradients[0], back.inputs[1], back.inputs[2]},
                         back.attributes);
          },
      .splits =
          [](const Call& call) {
            std::vector<Signature> signatures;
            for (const LookupSplit& split : lookup_splits(call, call.inputs[0].rank()))
              signatures.push_back({{split.table, split.indices, split.rows}, {as_result(split.values)}});
            return signatures;
          },
      .cost =
          [](const Call& call) {
            return static_cast<double>(gather_operator().infer(call)[0].largest().elements());
          },
      .indices = lookup_range,
  };
  return op;
}

const Operator& scatter_operator() {
  static const Operator op{
      .name = "scatter_add",
      .infer = [](const Call& call) { return spliced(call, call.inputs[1].axes, call.inputs[2].axes); },
      .gradient =
          [](const Backward& back, std::size_t) {
            return apply(gather_operator(), {back.gradients[0], back.inputs[1], back.inputs[2]},
                         back.attributes);
          },
      .splits =
          [](const Call& call) {
            std::vector<Signature> signatures;
            for (const LookupSplit& split :
                 lookup_splits(call, call.inputs[0].rank() + 1 - call.inputs[1].rank()))
              signatures.push_back({{split.values, split.indices, split.rows}, {as_result(split.table)}});
            return signatures;
          },
      .indices = lookup_range,
  };
  return op;
}

}  // namespace

std::vector<BuiltIn> indexing_kernels() {
  return {{.op = &gather_operator(), .inputs = 3}, {.op = &scatter_operator(), .inputs = 3}};
}

}  // namespace weir::detail

namespace weir {

Value gather(const Value& x, const Value& indices, std::int64_t axis, Where where) {
  const detail::Pin pin(x, where);
  axis = detail::axis_from_first(x, axis, "gather", pin.where());
  const std::int64_t limit = x.shape()[axis];
  return detail::apply(detail::gather_operator(),
                       {x, indices, repeat(detail::iota(pin.graph(), limit), x.rate())},
                       {{"axis", axis}, {"limit", limit}});
}

Value embedding(const std::string& name, const Value& indices, std::int64_t rows, std::int64_t width,
                const EmbeddingOptions& options, Where where) {
  const detail::Pin pin(indices, where);
  if (rows < 1 || width < 1)
    detail::fail_at(pin.where(), "embedding \"{}\" needs at least 1 row and 1 column, not {} x {}", name,
                    rows, width);
  const Value table =
      detail::declare_variable(pin.graph(), name + ".weight", Type::fixed(options.dtype, {rows, width}),
                               init::normal(0, 1), {.sbp = options.sbp});
  return gather(repeat(table, indices.rate()), indices);
}

}  // namespace weir
