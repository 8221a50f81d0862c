#include <algorithm>
#include <tuple>

#include <weir/actors/share_out.hpp>

namespace weir::detail {
namespace {

// For one array: the processes that have each shard, by the number of the shard's first element.
using Holders = std::map<std::uint64_t, std::vector<int>>;

struct PartOnOffer {
  OutgoingCheckpoint::Part* part = nullptr;
  std::uint64_t bytes = 0;
  std::vector<int> holders;
  std::size_t number = 0;  // Breaks ties in the same way in every process.
};

std::uint64_t start_of(const Box& box, const ShardedArray& array) {
  return static_cast<std::uint64_t>(offset_in(Box::all_of(array.shape()), box));
}

// Each process says what it has, as pairs of an array's number and a shard's start.
std::vector<Holders> find_holders(const NamedArrays& arrays, const Crew& crew) {
  const std::vector<std::string> words = crew.each([&] {
    std::vector<std::uint64_t> pairs;
    for (std::uint64_t number = 0; const auto& [name, array] : arrays) {
      for (const Box& box : array.boxes_here()) pairs.insert(pairs.end(), {number, start_of(box, array)});
      ++number;
    }
    return word_of_numbers(pairs);
  });
  std::vector<Holders> holders(arrays.size());
  for (int rank = 0; rank < crew.size(); ++rank) {
    const std::vector<std::uint64_t> pairs = numbers_in_word(words[rank]);
    for (std::size_t at = 0; at + 1 < pairs.size(); at += 2)
      holders.at(pairs[at])[pairs[at + 1]].push_back(rank);
  }
  return holders;
}

std::vector<int> holders_of_all(const Holders& holders) {
  if (holders.empty()) return {0};
  std::vector<int> ranks = holders.begin()->second;
  for (const auto& shard : holders)
    std::erase_if(ranks, [&](int rank) { return !std::ranges::binary_search(shard.second, rank); });
  return ranks;
}

// What has the fewest holders goes first, and then the largest, so that the rest can fill the gaps.
void even_out(std::vector<PartOnOffer>& offers, int processes) {
  std::ranges::sort(offers, {}, [](const PartOnOffer& offer) {
    return std::tuple(offer.holders.size(), ~offer.bytes, offer.number);
  });
  std::vector<std::uint64_t> loads(processes);
  for (const PartOnOffer& offer : offers) {
    offer.part->writer = std::ranges::min(offer.holders, {}, [&](int rank) { return loads[rank]; });
    loads[offer.part->writer] += offer.bytes;
  }
}

Fetch fetch_from(ShardedArray array) {
  return [array = std::move(array)](std::uint64_t first,
                                    std::span<std::byte> scratch) -> std::span<const std::byte> {
    if (const std::byte* in_place = array.host_address(first, scratch.size()))
      return {in_place, scratch.size()};
    array.read(first, scratch);
    return scratch;
  };
}

}  // namespace

std::map<std::string, OutgoingCheckpoint::Entry> share_out(const NamedArrays& arrays, CheckpointFormat format,
                                                           const Crew& crew) {
  const std::vector<Holders> all_holders = find_holders(arrays, crew);
  std::map<std::string, OutgoingCheckpoint::Entry> entries;
  std::vector<PartOnOffer> offers;
  for (const auto& [name, array] : arrays) {
    const Holders& holders = all_holders[entries.size()];
    const std::vector<int> of_all = holders_of_all(holders);
    OutgoingCheckpoint::Entry& entry = entries[name];
    entry.tiling = of_all.empty() ? Tiling(array.dtype(), array.shape(), array.boxes())
                                  : Tiling(array.dtype(), array.shape());
    entry.parts.resize(entry.tiling.parts().size());
    for (std::size_t part = 0; part < entry.parts.size(); ++part) {
      const std::vector<int>& ranks =
          of_all.empty() ? holders.at(start_of(entry.tiling.parts()[part], array)) : of_all;
      entry.parts[part].writer = ranks.front();
      offers.push_back({&entry.parts[part], entry.tiling.bytes_of(part), ranks, offers.size()});
    }
  }
  if (format == CheckpointFormat::weir) even_out(offers, crew.size());
  for (auto& [name, entry] : entries) {
    for (std::size_t part = 0; part < entry.parts.size(); ++part) {
      if (entry.parts[part].writer == crew.rank())
        entry.parts[part].fetch = fetch_from(arrays.at(name).part(entry.tiling.parts()[part]));
    }
  }
  return entries;
}

}  // namespace weir::detail
