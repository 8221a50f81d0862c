#include <fmt/format.h>

#include <algorithm>
#include <map>

#include <weir/graph/graph.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/plan/feeds.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/register/visit.hpp>

namespace weir::detail {
namespace {

// Whether a node's elements are all those of its first input, unchanged.
bool keeps_elements(const Graph& graph, const Node& node) {
  const std::string& name = node.op->name;
  if (is_custom(*node.op)) return false;
  if (node.op->form == Form::view || node.op->form == Form::spread) return true;
  if (name == "pack" || name == "transpose" || name == "copy") return true;
  if (name != "cast") return false;
  const DType from = graph.type(node.inputs[0]).dtype;
  return !is_floating(from) && size_of(from) < size_of(node.outputs[0].dtype);
}

void check_indices(const proto::Input& input, const Tensor& feed) {
  visit(feed.dtype(), [&]<class T>(std::type_identity<T>) {
    if constexpr (std::integral<T>) {
      const std::span<const T> values = feed.data<T>();
      const auto is_outside = [&](std::int64_t value) { return value < 0 || value >= input.index_limit(); };
      const auto bad = std::ranges::find_if(values, is_outside);
      if (bad == values.end()) return;
      fail("element {} of the feed \"{}\" is {}, but {} needs values from 0 to {}", bad - values.begin(),
           input.name(), std::int64_t{*bad}, input.indexed_by(), input.index_limit() - 1);
    }
  });
}

std::string_view cure_for(const proto::Input& input, const Type& declared, const Tensor& feed) {
  if (feed.dtype() != declared.dtype) return "; fill the tensor with that type, or give the input a DType";
  const bool has_too_many_rows =
      input.batch() && feed.shape().rank() == declared.rank() && feed.shape()[0] > declared.largest()[0];
  return has_too_many_rows ? "; declare a larger batch, or feed it in parts with Tensor::rows" : "";
}

void check_type(const proto::Feeds& rules, const proto::Input& input, const Tensor& feed) {
  const Type declared = decode(input.type());
  Shape allowed = declared.largest();
  const std::int64_t rows = input.batch() ? allowed[0] : 0;
  const bool is_short = input.batch() && feed.shape().rank() > 0 && feed.shape()[0] < rows;
  if (is_short) allowed[0] = feed.shape()[0];
  if (feed.dtype() != declared.dtype || feed.shape() != allowed) {
    fail("the feed \"{}\" is {}{}, but the job takes {}{}{}{}", input.name(), to_string(feed.dtype()),
         to_string(feed.shape()), to_string(declared.dtype), to_string(declared.largest()),
         input.batch() && rules.exact_because().empty() ? ", or fewer rows" : "",
         cure_for(input, declared, feed));
  }
  if (is_short && !rules.exact_because().empty()) {
    fail("the feed \"{}\" has {} rows, but the job needs all {}, because with fewer: {}", input.name(),
         feed.shape()[0], rows, rules.exact_because());
  }
}

void check_names(const proto::Feeds& rules, const Tensors& feeds) {
  std::vector<std::string_view> names;
  for (const proto::Input& input : rules.inputs()) names.emplace_back(input.name());
  for (const auto& entry : feeds) {
    if (std::ranges::find(names, entry.first) != names.end()) continue;
    if (names.empty()) fail("the job has no inputs, but was fed \"{}\"", entry.first);
    fail(R"(the job has no input "{}"; it has "{}")", entry.first, fmt::join(names, "\", \""));
  }
}

}  // namespace

proto::Feeds describe_feeds(const Graph& graph) {
  proto::Feeds rules;
  rules.set_exact_because(graph.header.exact_because);
  std::map<std::string, proto::Input*> inputs;
  for (const Node& node : graph.nodes()) {
    if (node.is(op::input())) {
      proto::Input& input = *(inputs[node.name] = rules.add_inputs());
      input.set_name(node.name);
      *input.mutable_type() = encode(node.outputs[0]);
      input.set_batch(flag(node.attributes, "batch"));
    }
    if (!node.op->indices) continue;
    const IndexRange range = node.op->indices(graph.call(node));
    Ref source = node.inputs[range.input];
    while (keeps_elements(graph, graph[source])) source = graph[source].inputs[0];
    if (!graph[source].is(op::input())) continue;  // Computed indices are the kernel's to check.
    proto::Input& input = *inputs.at(graph[source].name);
    if (input.has_index_limit() && input.index_limit() <= range.limit) continue;
    input.set_index_limit(range.limit);
    input.set_indexed_by(describe(node));
  }
  return rules;
}

std::int64_t check_feeds(const proto::Feeds& rules, const Tensors& feeds) {
  check_names(rules, feeds);
  const proto::Input* first_of_batch = nullptr;
  std::int64_t rows = 0;
  for (const proto::Input& input : rules.inputs()) {
    const auto found = feeds.find(input.name());
    if (found == feeds.end())
      fail("the input \"{}\" was not fed; every step needs a tensor of {} under that name", input.name(),
           to_string(decode(input.type())));
    const Tensor& feed = found->second;
    check_type(rules, input, feed);
    if (input.has_index_limit() && feed.device().is_cpu()) check_indices(input, feed);
    if (!input.batch()) continue;
    if (first_of_batch == nullptr) {
      first_of_batch = &input;
      rows = feed.shape()[0];
    } else if (feed.shape()[0] != rows) {
      fail(
          R"(the feed "{}" has {} rows, but "{}" has {}; they share the batch, unless one is declared {{.batch = false}})",
          input.name(), feed.shape()[0], first_of_batch->name(), rows);
    }
  }
  return rows;
}

}  // namespace weir::detail
