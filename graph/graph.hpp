#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weir/graph/operator.hpp>
#include <weir/graph/plan/limits.hpp>
#include <weir/register/device.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

enum class Role : std::uint8_t { forward, backward, update };

/// Where a node comes from and where it runs. Nodes that a pass adds inherit it from their cause.
struct Site {
  Where where;
  std::size_t stage = 0;  ///< A maximal run of the user's program on one placement.
  Role role = Role::forward;
  std::size_t range = 0;  ///< Among the header's.
  /// The region whose values the backward pass computes again; 0 for none.
  std::size_t recomputed = 0;
  /// The node of the user's program that it works for, while the compiler weighs them.
  std::optional<std::uint32_t> origin{};
};

struct Transfer;

inline bool is_custom(const Operator& op) { return op.kernel || op.cuda_kernel; }
/// The user's kernel for a device, if there is one.
inline const KernelFactory& factory_of(const Operator& op, Device device) {
  return device.is_cpu() ? op.kernel : op.cuda_kernel;
}

struct Node {
  const Operator* op = nullptr;
  std::vector<Ref> inputs;
  Attributes attributes;
  std::vector<Type> outputs;
  std::int64_t rate = 1;  ///< Firings of the outputs in a step.
  std::string name;       ///< Of an input, a variable or an output.
  Site site;
  std::shared_ptr<const Transfer> transfer;  ///< Of a conversion; of a sharded variable, that from the host.

  bool is(const Operator& other) const { return op == &other; }
  bool has_effects() const { return is_custom(*op) && !op->pure; }
  bool reads(std::size_t input) const { return op->shape_only != input; }
};

/// What a graph has besides its nodes, and passes on to the graph that replaces it.
struct GraphHeader {
  std::string name;
  std::uint64_t seed = 0;
  std::vector<Placement> stages{Device{}};
  /// The regions to recompute that have been numbered.
  std::size_t regions = 0;
  /// From the pass `place`: where the schedule has each chunk, and the chunks of the stages that hold one.
  std::vector<int> owners;
  std::map<std::size_t, int> chunks;
  /// The paths of the user's named ranges. The first stands for none.
  std::vector<std::string> ranges{""};
  /// Why the job cannot take a short batch; empty if it can.
  std::string exact_because;
  /// What the compiler could not do as asked, for the plan to say.
  std::vector<std::string> notes;
  /// The user's, which nodes point to.
  std::vector<std::shared_ptr<const Operator>> operators;
};

/// Nodes in an order in which each comes after its inputs. A graph only grows; a pass makes a new one.
class Graph : public std::enable_shared_from_this<Graph> {
 public:
  explicit Graph(GraphHeader from) : header(std::move(from)) {}

  /// Checks the node, works out its rate and types, and returns its index. Throws `CompileError`.
  std::uint32_t add(Node node);
  /// Checks a node of this graph again, and throws `CompileError` unless it gives the same rate and types.
  void verify(std::uint32_t index) const;

  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](Ref ref) const { return nodes_[ref.node]; }
  const Type& type(Ref ref) const { return nodes_[ref.node].outputs[ref.output]; }
  Call call(const Node& node) const;
  const Placement& placement(const Node& node) const { return header.stages[node.site.stage]; }
  Value value(Ref ref) { return Value({shared_from_this(), ref}); }
  /// The input, variable or output of this name.
  std::optional<Ref> find(const Operator& op, const std::string& name) const;

  void note(const std::string& text);

  GraphHeader header;
  /// Where the next node goes.
  Site site;
  /// Set while the library adds nodes on the user's behalf, which then all point to `site.where`.
  bool pinned = false;

 private:
  void infer(Node& node) const;

  std::vector<Node> nodes_;
  std::map<std::pair<const Operator*, std::string>, std::uint32_t> named_;
};

using GraphPtr = std::shared_ptr<Graph>;

/// One `T` for each value of a graph.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph) {
    first_.reserve(graph.nodes().size());
    std::size_t count = 0;
    for (const Node& node : graph.nodes()) {
      first_.push_back(count);
      count += node.outputs.size();
    }
    entries_.resize(count);
  }

  T& operator[](Ref ref) { return entries_[first_[ref.node] + ref.output].value; }
  const T& operator[](Ref ref) const { return entries_[first_[ref.node] + ref.output].value; }

 private:
  struct Entry {
    T value{};
  };

  std::vector<std::size_t> first_;
  std::vector<Entry> entries_;
};

/// Verifies every node.
void verify(const Graph& graph);

/// The nodes that read each value, once for each input that does.
ValueMap<std::vector<std::uint32_t>> readers_of(const Graph& graph);

/// The value that `ref` is a view of, or else `ref`.
Ref behind_views(const Graph& graph, Ref ref);
/// The value whose memory `ref` is, or is a part of: it also looks through `repeat` and `unpack`.
Ref viewed_value(const Graph& graph, Ref ref);

using weir::to_string;
/// Such as "train.cpp:41".
std::string to_string(const Where& where);
/// Such as `matmul (train.cpp:41)` or `variable "w" (train.cpp:38)`.
std::string describe(const Node& node);
/// One line for each node.
std::string to_string(const Graph& graph);

/// Throws `CompileError` unless it is a mesh of distinct devices of one kind that can exist.
void expect_placement(const Placement& placement, const Where& where);

template <class... Args>
[[noreturn]] void fail_at(const Where& where, fmt::format_string<Args...> message, Args&&... args) {
  fail<CompileError>("{}: {}", to_string(where), fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace weir::detail
