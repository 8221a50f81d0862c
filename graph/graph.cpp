#include <fmt/format.h>

#include <algorithm>

#include <weir/graph/graph.hpp>
#include <weir/graph/transfer.hpp>

namespace weir::detail {
namespace {

std::string title(const Node& node) {
  return node.name.empty() ? node.op->name : fmt::format("{} \"{}\"", node.op->name, node.name);
}

std::string describe_inputs(const Graph& graph, const Node& node) {
  std::vector<std::string> parts;
  parts.reserve(node.inputs.size());
  for (const Ref input : node.inputs) {
    const std::int64_t rate = graph[input].rate;
    parts.push_back(fmt::format("{}{} from {}", to_string(graph.type(input)),
                                rate == 1 ? "" : fmt::format(" {} times a step", rate),
                                describe(graph[input])));
  }
  return parts.empty() ? "" : fmt::format("; it was given {}", fmt::join(parts, " and "));
}

std::int64_t rate_of(const Graph& graph, const Node& node) {
  if (node.inputs.empty()) return node.rate;
  const std::int64_t rate = graph[node.inputs.back()].rate;
  const auto differs = [&](Ref input) { return graph[input].rate != rate; };
  if (node.op->form != Form::macro && std::ranges::any_of(node.inputs, differs)) {
    fail("values at different rates cannot meet: repeat the slower one, or acc or pack the faster");
  }
  if (node.op->form != Form::spread && node.op->form != Form::gather) return rate;

  const auto count = attribute<std::int64_t>(node.attributes, "count");
  if (count < 1) fail("the count must be at least 1, not {}", count);
  if (node.op->form == Form::gather) {
    if (rate % count == 0) return rate / count;
    fail("a step has {} of its input, which is not a multiple of {}: repeat or unpack first", rate, count);
  }
  if (count > max_rate / rate) fail("{} x {} firings in a step are more than the limit of 2^30", rate, count);
  return rate * count;
}

std::string value_name(const Graph& graph, Ref ref) {
  return graph[ref].outputs.size() == 1 ? fmt::format("%{}", ref.node)
                                        : fmt::format("%{}.{}", ref.node, ref.output);
}

std::string line_of(const Graph& graph, std::uint32_t index) {
  const Node& node = graph.nodes()[index];
  std::vector<std::string> outputs;
  outputs.reserve(node.outputs.size());
  for (std::uint32_t output = 0; output < node.outputs.size(); ++output) {
    outputs.push_back(
        fmt::format("{}: {}", value_name(graph, {index, output}), to_string(node.outputs[output])));
  }
  std::vector<std::string> inputs;
  inputs.reserve(node.inputs.size());
  for (const Ref input : node.inputs) inputs.push_back(value_name(graph, input));
  return fmt::format(
      "  {}{}{}{}({}){}  # {}, {}\n", fmt::join(outputs, ", "), outputs.empty() ? "" : " = ", title(node),
      describe(node.attributes) + (node.transfer ? "{" + to_string(node.transfer->conversion) + "}" : ""),
      fmt::join(inputs, ", "), node.rate == 1 ? "" : fmt::format(" x{}", node.rate),
      to_string(graph.header.stages[node.site.stage]), to_string(node.site.where));
}

}  // namespace

void Graph::infer(Node& node) const {
  try {
    node.rate = rate_of(*this, node);
    if (node.op->infer) node.outputs = node.op->infer(call(node));
    for (const Type& type : node.outputs) type.largest_bytes();  // Refuses impossible sizes.
    for (const InPlace& pair : node.op->in_place) {
      if (pair.input >= node.inputs.size() || pair.output >= node.outputs.size())
        fail("in_place names an operand that it lacks");
    }
  } catch (const std::exception& error) {
    fail_at(node.site.where, "{}: {}{}", title(node), error.what(), describe_inputs(*this, node));
  }
}

std::uint32_t Graph::add(Node node) {
  infer(node);
  const auto index = static_cast<std::uint32_t>(nodes_.size());
  if (!node.name.empty()) {
    const auto [entry, is_new] = named_.try_emplace({node.op, node.name}, index);
    if (!is_new) {
      fail_at(node.site.where, "the job already has {}; choose another name",
              describe(nodes_[entry->second]));
    }
  }
  nodes_.push_back(std::move(node));
  return index;
}

void Graph::verify(std::uint32_t index) const {
  const Node& node = nodes_[index];
  const auto is_earlier = [&](Ref input) {
    return input.node < index && input.output < (*this)[input].outputs.size();
  };
  if (!std::ranges::all_of(node.inputs, is_earlier) || node.site.stage >= header.stages.size()) {
    fail_at(node.site.where, "{} refers to something that does not exist", title(node));
  }
  Node again = node;
  infer(again);
  if (again.rate != node.rate || again.outputs != node.outputs) {
    fail_at(node.site.where, "{} does not have the rate and the types that its inputs give", title(node));
  }
}

void verify(const Graph& graph) {
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) graph.verify(index);
}

Call Graph::call(const Node& node) const {
  Call call{.attributes = node.attributes,
            .rate = node.inputs.empty() ? node.rate : (*this)[node.inputs[0]].rate};
  call.inputs.reserve(node.inputs.size());
  for (const Ref input : node.inputs) call.inputs.push_back(type(input));
  return call;
}

std::optional<Ref> Graph::find(const Operator& op, const std::string& name) const {
  const auto found = named_.find({&op, name});
  if (found == named_.end()) return std::nullopt;
  return Ref{found->second};
}

void Graph::note(const std::string& text) {
  if (std::ranges::find(header.notes, text) == header.notes.end()) header.notes.push_back(text);
}

ValueMap<std::vector<std::uint32_t>> readers_of(const Graph& graph) {
  ValueMap<std::vector<std::uint32_t>> readers(graph);
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      if (node.reads(input)) readers[node.inputs[input]].push_back(index);
    }
  }
  return readers;
}

Ref behind_views(const Graph& graph, Ref ref) {
  while (graph[ref].op->form == Form::view) ref = graph[ref].inputs[0];
  return ref;
}

Ref viewed_value(const Graph& graph, Ref ref) {
  while (graph[ref].op->form == Form::view || graph[ref].op->form == Form::spread) ref = graph[ref].inputs[0];
  return ref;
}

std::string to_string(const Where& where) {
  const std::string_view path = where.file_name();
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line());
}

void expect_placement(const Placement& placement, const Where& where) {
  try {
    check_placement(placement);
  } catch (const Error& error) {
    fail_at(where, "{}", error.what());
  }
}

std::string describe(const Node& node) {
  return fmt::format("{} ({})", title(node), to_string(node.site.where));
}

std::string to_string(const Graph& graph) {
  std::string text = fmt::format("job \"{}\"\n", graph.header.name);
  for (std::uint32_t index = 0; index < graph.nodes().size(); ++index) text += line_of(graph, index);
  return text;
}

}  // namespace weir::detail
