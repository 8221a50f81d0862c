#include <algorithm>

#include <weir/boxing/nccl/nccl.hpp>
#include <weir/boxing/nccl/recipe.hpp>
#include <weir/kernels/cuda/plugin.hpp>

namespace weir::detail {
namespace {

// Into how many parts an axis of the tensor is cut, level after level.
std::vector<std::int64_t> cuts_of(const Distribution& distribution, std::size_t axis) {
  std::vector<std::int64_t> counts;
  for (std::size_t level = 0; level < distribution.layouts.size(); ++level) {
    if (distribution.layouts[level] == Layout::split(axis))
      counts.push_back(distribution.placement.shape()[level]);
  }
  return counts;
}

// Whether, for some shape up to `largest`, a shard of `cutter` may take more than one run from one of `held`.
bool may_stride(const Distribution& held, const Distribution& cutter, const Shape& largest) {
  std::size_t axis = 0;
  while (axis < largest.rank() && largest[axis] <= 1) ++axis;
  while (++axis < largest.rank()) {
    const std::vector<std::int64_t> cuts = cuts_of(cutter, axis);
    if (std::ranges::mismatch(cuts, cuts_of(held, axis)).in1 != cuts.end()) return true;
  }
  return false;
}

std::size_t most_terms(const Conversion& conversion) {
  const Distribution& from = conversion.from();
  const bool stays = from.placement == conversion.to().placement;
  std::size_t terms = 1;
  for (std::size_t level = 0; level < from.layouts.size(); ++level) {
    const bool is_kept = stays && conversion.to().layouts[level] == Layout::partial();
    if (from.layouts[level] == Layout::partial() && !is_kept) terms *= from.placement.shape()[level];
  }
  return terms;
}

}  // namespace

std::unique_ptr<GpuCommunicator> make_nccl_communicator(Backend& backend,
                                                        const std::vector<Device>& devices) {
  const auto make = reinterpret_cast<decltype(&weir_cuda_make_communicator)>(
      cuda_plugin_symbol("weir_cuda_make_communicator"));
  return std::unique_ptr<GpuCommunicator>(make(backend, devices));
}

std::vector<std::vector<Device>> nccl_teams(const Conversion& conversion, DType dtype) {
  if (conversion.collective() == Collective::broadcast) return {broadcast_team(conversion)};
  std::vector<std::vector<Device>> teams;
  if (conversion.collective() != Collective::all_gather && !is_summed_by_nccl(conversion, dtype))
    return teams;
  for (const std::vector<std::size_t>& ranks : conversion.teams()) {
    std::vector<Device>& team = teams.emplace_back();
    for (const std::size_t rank : ranks) team.push_back(conversion.to().placement.devices()[rank]);
  }
  return teams;
}

// A smaller tensor is cut in other places, and may need more than the largest does, so this is a bound: the
// boxes that a device packs tile its source at most once, and those that it stages tile its target once for
// each term. No shard is larger than the first of the largest tensor.
std::size_t exchange_workspace_bytes(const Conversion& conversion, const Whole& largest, DType dtype) {
  if (conversion.collective() == Collective::local) return 0;
  const Distribution& from = conversion.from();
  const Distribution& to = conversion.to();
  const auto shard_bytes = [&](const Distribution& distribution) {
    return static_cast<std::size_t>(distribution.box(largest, 0).size.elements()) * size_of(dtype);
  };
  const std::size_t packed = may_stride(from, to, largest.shape) ? shard_bytes(from) : 0;
  if (is_summed_by_nccl(conversion, dtype)) return packed;

  const std::size_t terms = most_terms(conversion);
  const std::size_t staged = terms > 1 || may_stride(to, from, largest.shape) ? terms * shard_bytes(to) : 0;
  const std::size_t boxes = from.placement.size() + to.placement.size();
  return packed + staged == 0 ? 0 : packed + staged + boxes * Recipe::box_alignment;
}

}  // namespace weir::detail
