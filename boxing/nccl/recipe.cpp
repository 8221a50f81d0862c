#include <algorithm>
#include <utility>

#include <weir/boxing/nccl/recipe.hpp>
#include <weir/register/box.hpp>

namespace weir::detail {
namespace {

class RecipeWriter {
 public:
  RecipeWriter(const Conversion& conversion, const Whole& whole, DType dtype)
      : conversion_(conversion),
        whole_(whole),
        dtype_(dtype),
        senders_(conversion.from().placement.devices()),
        receivers_(conversion.to().placement.devices()),
        packs_(senders_.size()),
        used_bytes_(receivers_.size()) {
    for (std::size_t rank = 0; rank < senders_.size(); ++rank)
      sources_.push_back(conversion.from().box(whole, rank));
    for (std::size_t rank = 0; rank < receivers_.size(); ++rank)
      targets_.push_back(conversion.to().box(whole, rank));
  }

  Recipe write() && {
    const Collective collective = conversion_.collective();
    if (whole_.shape.elements() == 0) return {};
    if (collective == Collective::broadcast) {
      broadcast();
    } else if (collective == Collective::all_gather && has_even_teams()) {
      for (const Ranks& team : conversion_.teams()) all_gather(team);
    } else if (!is_summed_by_nccl(conversion_, dtype_)) {
      for (std::size_t target = 0; target < receivers_.size(); ++target) {
        for (const Move& move : conversion_.moves(whole_, target)) fetch(move, target);
      }
    } else if (collective == Collective::all_reduce) {
      for (const Ranks& team : conversion_.teams()) all_reduce(team);
    } else {
      for (const Ranks& team : conversion_.teams()) reduce_scatter(team);
    }
    return std::move(recipe_);
  }

 private:
  using Ranks = std::vector<std::size_t>;
  using Place = Recipe::Place;
  using Part = Recipe::Part;
  using Kind = Recipe::Call::Kind;
  using Memory = Place::Memory;

  struct Packed {
    Box box;
    Place place;
  };

  static std::size_t count_of(const Box& box) { return static_cast<std::size_t>(box.size.elements()); }

  static bool are_even(const std::vector<Box>& shards, const Ranks& team) {
    return std::ranges::all_of(team,
                               [&](std::size_t rank) { return shards[rank].size == shards[team[0]].size; });
  }

  static bool are_runs(const std::vector<Box>& shards, const Ranks& team, const Box& around) {
    return std::ranges::all_of(
        team, [&](std::size_t rank) { return is_contiguous(shards[rank].size, around.size); });
  }

  bool has_even_teams() const {
    return std::ranges::all_of(conversion_.teams(),
                               [&](const Ranks& team) { return are_even(sources_, team); });
  }

  Place past(Place place, std::size_t elements) const {
    place.offset += elements * size_of(dtype_);
    return place;
  }

  Part in_source(std::size_t rank, const Box& box) const {
    return {past({Memory::source, rank}, offset_in(sources_[rank], box)), sources_[rank].size};
  }

  Part in_target(std::size_t rank, const Box& box) const {
    return {past({Memory::target, rank}, offset_in(targets_[rank], box)), targets_[rank].size};
  }

  Place reserve(std::size_t target, const Box& box) {
    constexpr std::size_t alignment = Recipe::box_alignment;
    const Place place{Memory::workspace, target,
                      (used_bytes_[target] + alignment - 1) / alignment * alignment};
    used_bytes_[target] = past(place, count_of(box)).offset;
    return place;
  }

  std::size_t add_team(const Ranks& ranks) {
    std::vector<Device>& team = recipe_.teams.emplace_back();
    for (const std::size_t rank : ranks) team.push_back(receivers_[rank]);
    return recipe_.teams.size() - 1;
  }

  void broadcast() {
    const Device root = senders_[0];
    const Place source{Memory::source};
    Recipe::Call call{.kind = Kind::broadcast, .count = count_of(sources_[0]), .peer = root, .team = 0};
    const std::vector<Device>& team = recipe_.teams.emplace_back(broadcast_team(conversion_));
    for (std::size_t rank = 0; rank < team.size(); ++rank) {
      call.device = team[rank];
      call.from = call.device == root ? std::optional(source) : std::nullopt;
      // A root that needs no copy works in place, which writes nothing.
      call.to = rank < receivers_.size() ? Place{Memory::target, rank} : source;
      recipe_.calls.push_back(call);
    }
  }

  void all_reduce(const Ranks& team) {
    const std::size_t count = count_of(sources_[team[0]]);
    if (count == 0) return;
    const std::size_t number = add_team(team);
    for (const std::size_t rank : team) {
      recipe_.calls.push_back({Kind::all_reduce,
                               receivers_[rank],
                               count,
                               Place{Memory::source, rank},
                               Place{Memory::target, rank},
                               {},
                               number});
    }
  }

  void all_gather(const Ranks& team) {
    const std::size_t count = count_of(sources_[team[0]]);
    if (count == 0) return;
    const std::size_t number = add_team(team);
    const bool is_direct = are_runs(sources_, team, targets_[team[0]]);
    for (const std::size_t rank : team) {
      const Place gathered = is_direct ? Place{Memory::target, rank} : reserve(rank, targets_[rank]);
      recipe_.calls.push_back(
          {Kind::all_gather, receivers_[rank], count, Place{Memory::source, rank}, gathered, {}, number});
      for (std::size_t i = 0; !is_direct && i < team.size(); ++i) {
        const Box& box = sources_[team[i]];
        recipe_.after.push_back(
            {receivers_[rank], box.size, in_target(rank, box), {{past(gathered, i * count), box.size}}});
      }
    }
  }

  // With uneven shards it is one reduction to each member.
  void reduce_scatter(const Ranks& team) {
    if (sources_[team[0]].is_empty()) return;
    const std::size_t number = add_team(team);
    const bool is_direct = are_runs(targets_, team, sources_[team[0]]);
    const bool is_even = are_even(targets_, team);
    for (const std::size_t rank : team) {
      const Device device = receivers_[rank];
      const Place result{Memory::target, rank};
      Place terms = is_direct ? Place{Memory::source, rank} : reserve(rank, sources_[rank]);
      if (is_even)
        recipe_.calls.push_back(
            {Kind::reduce_scatter, device, count_of(targets_[rank]), terms, result, {}, number});
      for (const std::size_t root : team) {
        const Box& box = targets_[root];
        if (box.is_empty()) continue;
        if (!is_direct)
          recipe_.before.push_back({device, box.size, {terms, box.size}, {in_source(rank, box)}});
        if (!is_even) {
          recipe_.calls.push_back({Kind::reduce, device, count_of(box), terms,
                                   root == rank ? std::optional(result) : std::nullopt, receivers_[root],
                                   number});
        }
        terms = past(terms, count_of(box));
      }
    }
  }

  void fetch(const Move& move, std::size_t target) {
    Recipe::Sum sum{receivers_[target], move.box.size, in_target(target, move.box)};
    const bool is_direct = move.sources.size() == 1 && is_contiguous(move.box.size, targets_[target].size);
    for (const std::size_t source : move.sources) {
      if (senders_[source] == receivers_[target]) {
        sum.from.push_back(in_source(source, move.box));
        continue;
      }
      const Place landing = is_direct ? sum.to.place : reserve(target, move.box);
      transfer(move.box, source, receivers_[target], landing);
      if (is_direct) return;
      sum.from.push_back({landing, move.box.size});
    }
    recipe_.after.push_back(std::move(sum));
  }

  // The box arrives dense.
  void transfer(const Box& box, std::size_t source, Device receiver, Place landing) {
    const auto send = [&](Place from, std::size_t count) {
      recipe_.calls.push_back({Kind::send, senders_[source], count, from, std::nullopt, receiver});
      recipe_.calls.push_back({Kind::receive, receiver, count, std::nullopt, landing, senders_[source]});
      landing = past(landing, count);
    };
    const auto own = std::ranges::find(receivers_, senders_[source]);
    if (own != receivers_.end() && !is_contiguous(box.size, sources_[source].size)) {
      send(pack(box, source, own - receivers_.begin()), count_of(box));
      return;
    }
    // A device that is no target has no workspace to pack in.
    for (const Box& run : runs_of(box, sources_[source].size))
      send(in_source(source, run).place, count_of(run));
  }

  Place pack(const Box& box, std::size_t source, std::size_t workspace) {
    const auto known = std::ranges::find(packs_[source], box, &Packed::box);
    if (known != packs_[source].end()) return known->place;
    const Place place = reserve(workspace, box);
    packs_[source].push_back({box, place});
    recipe_.before.push_back({senders_[source], box.size, {place, box.size}, {in_source(source, box)}});
    return place;
  }

  static std::vector<Box> runs_of(const Box& box, const Shape& array) {
    std::vector<Box> runs{box};
    for (std::size_t axis = 0; !is_contiguous(runs[0].size, array); ++axis) {
      for (Box slice : std::exchange(runs, {})) {
        slice.size[axis] = 1;
        for (std::int64_t i = 0; i < box.size[axis]; ++i, ++slice.first[axis]) runs.push_back(slice);
      }
    }
    return runs;
  }

  const Conversion& conversion_;
  const Whole& whole_;
  DType dtype_;
  const std::vector<Device>& senders_;
  const std::vector<Device>& receivers_;
  std::vector<Box> sources_;
  std::vector<Box> targets_;
  std::vector<std::vector<Packed>> packs_;  // By source.
  std::vector<std::size_t> used_bytes_;     // Of each target's workspace.
  Recipe recipe_;
};

}  // namespace

Recipe make_recipe(const Conversion& conversion, const Whole& whole, DType dtype) {
  return RecipeWriter(conversion, whole, dtype).write();
}

std::vector<Device> broadcast_team(const Conversion& conversion) {
  std::vector<Device> team = conversion.to().placement.devices();
  const Device root = conversion.from().placement.devices()[0];
  if (std::ranges::count(team, root) == 0) team.push_back(root);
  return team;
}

bool is_summed_by_nccl(const Conversion& conversion, DType dtype) {
  const Collective collective = conversion.collective();
  if (collective != Collective::all_reduce && collective != Collective::reduce_scatter) return false;
  const Distribution& from = conversion.from();
  bool has_twins = false;
  for (std::size_t level = 0; level < from.layouts.size(); ++level)
    has_twins |= from.layouts[level] == Layout::broadcast() && from.placement.shape()[level] > 1;
  return !has_twins || !is_floating(dtype) || conversion.teams()[0].size() <= 2;
}

}  // namespace weir::detail
