#pragma once

#include <map>
#include <optional>
#include <vector>

#include <weir/graph/operators/primitives.hpp>
#include <weir/graph/passes/rewrite.hpp>
#include <weir/graph/transfer.hpp>

namespace weir::detail {

/// One form of a tensor: a value of the new graph, which stands for each device's shard of it.
struct Shards {
  Distribution distribution;
  Value value;
  std::size_t stage = 0;
};

/// The stage of the graph's current site if that has this placement, or else any that has, or a new one.
std::size_t stage_for(Graph& graph, const Placement& placement);

/// Adds the conversions that take a tensor of type `whole` to `to`, and gives each form on the way.
std::vector<Shards> convert_shards(Shards from, const Type& whole, const Distribution& to,
                                   Transfer::Timing timing = Transfer::Timing::early);

/// How a value stands towards a placement that is about to read it.
struct Standing {
  /// The layouts that it has, or is meant to have.
  std::vector<Layout> stated;
  /// Others that it can be had from. None if any layout comes at the same price.
  std::vector<std::vector<Layout>> sources;
  /// In a step.
  double bytes = 0;
  /// It must be read in the stated layouts.
  bool is_fixed = false;
};

/// The forms that each value of the old graph has in the new one. More are made as readers ask for them.
class ShardBook {
 public:
  struct Entry {
    enum class Origin : std::uint8_t {
      placed,
      feed,      ///< Whole, in the host's memory.
      anywhere,  ///< Made afresh wherever it is needed.
    };

    Origin origin = Origin::placed;
    /// What readers take it to be, which for a variable under ZeRO is not how it is stored.
    Distribution stated;
    /// The first is the one that was computed.
    std::vector<Shards> forms;
    /// Forms from before a `box`, which are used only as they are.
    std::vector<Shards> earlier;
    /// Whether to share out its rows where nothing else decides.
    bool has_samples = false;
    /// Whether each reader converts it for itself.
    bool is_fleeting = false;
  };

  explicit ShardBook(const Graph& graph) : graph_(graph), entries_(graph) {}

  /// A repeat has the entry of what it repeats, so that a weight is converted once in a step.
  Entry& operator[](Ref ref) { return entries_[unrepeated(graph_, ref)]; }
  Standing standing(Ref ref, const Placement& placement, Role reader);
  /// Adds what is needed at the current site of `to`.
  Shards get(Graph& to, Ref ref, const Distribution& distribution,
             Transfer::Timing timing = Transfer::Timing::early);

 private:
  Shards get_root(Graph& to, Ref ref, const Distribution& distribution, Transfer::Timing timing);
  Shards source_for(Graph& to, Ref ref, const Distribution& distribution);

  const Graph& graph_;
  ValueMap<Entry> entries_;
  std::map<std::pair<Ref, Placement>, std::vector<Layout>> first_uses_;
};

}  // namespace weir::detail
