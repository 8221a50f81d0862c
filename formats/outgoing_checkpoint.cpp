#include <exception>

#include <weir/formats/outgoing_checkpoint.hpp>
#include <weir/formats/safetensors_layout.hpp>

namespace weir::detail {
namespace {

// Rank 0 asks for a block, and every process answers with the runs that it has of it. An empty request ends
// that.
class BlockGathering {
 public:
  BlockGathering(const OutgoingCheckpoint& checkpoint, const Crew& crew)
      : checkpoint_(checkpoint), crew_(crew) {
    for (const auto& entry : checkpoint.tensors) entries_.push_back(&entry.second);
  }

  void lead(const std::function<void(const OutgoingTensors&)>& write) {
    std::exception_ptr failure;
    try {
      write(whole_tensors());
    } catch (...) {
      if (is_in_round_) throw;  // The others have thrown the same.
      failure = std::current_exception();
    }
    crew_.first([&] {
      if (failure) std::rethrow_exception(failure);
      return "";
    });
  }

  void follow() const {
    for (std::string request = crew_.first({}); !request.empty(); request = crew_.first({})) answer(request);
  }

 private:
  OutgoingTensors whole_tensors() {
    OutgoingTensors tensors;
    for (const auto& [name, entry] : checkpoint_.tensors) {
      const bool is_here = entry.parts.size() == 1 && entry.parts.front().writer == 0;
      const Fetch fetch = is_here ? entry.parts.front().fetch
                                  : std::bind_front(&BlockGathering::assemble, this, tensors.size());
      tensors[name] = {entry.tiling.dtype(), entry.tiling.shape(), fetch};
    }
    return tensors;
  }

  std::span<const std::byte> assemble(std::size_t tensor, std::uint64_t first, std::span<std::byte> block) {
    is_in_round_ = true;
    const std::vector<std::string> answers =
        answer(crew_.first([&] { return word_of_numbers({tensor, first, block.size()}); }));
    is_in_round_ = false;

    const OutgoingCheckpoint::Entry& entry = *entries_[tensor];
    std::vector<std::string_view> rests(answers.begin(), answers.end());
    for (const Tiling::Run& run : entry.tiling.runs_in(first, block.size())) {
      const int writer = entry.parts[run.part].writer;
      std::string_view& rest = rests[writer];
      if (rest.size() < run.bytes) fail("rank {} has sent less of a tensor than it should have", writer);
      entry.tiling.spread(run, reinterpret_cast<const std::byte*>(rest.data()), block);
      rest.remove_prefix(run.bytes);
    }
    return block;
  }

  std::vector<std::string> answer(const std::string& request) const {
    return crew_.each([&] {
      const std::vector<std::uint64_t> numbers = numbers_in_word(request);
      const OutgoingCheckpoint::Entry& entry = *entries_.at(numbers.at(0));
      std::string runs;
      std::vector<std::byte> scratch;
      for (const Tiling::Run& run : entry.tiling.runs_in(numbers.at(1), numbers.at(2))) {
        if (entry.parts[run.part].writer != crew_.rank()) continue;
        scratch.resize(run.bytes);
        runs.append(reinterpret_cast<const char*>(entry.parts[run.part].fetch(run.first, scratch).data()),
                    run.bytes);
      }
      return runs;
    });
  }

  const OutgoingCheckpoint& checkpoint_;
  const Crew& crew_;
  std::vector<const OutgoingCheckpoint::Entry*> entries_;
  bool is_in_round_ = false;
};

}  // namespace

void gather_tensors(const OutgoingCheckpoint& checkpoint, const Crew& crew,
                    const std::function<void(const OutgoingTensors&)>& write) {
  BlockGathering gathering(checkpoint, crew);
  if (crew.rank() == 0) {
    gathering.lead(write);
  } else {
    gathering.follow();
  }
}

std::map<std::string, std::vector<std::uint64_t>> stream_safetensors(const RawFile& file,
                                                                     const OutgoingTensors& tensors,
                                                                     int threads) {
  std::vector<TensorSlot> slots;
  slots.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) slots.push_back({name, tensor.dtype, tensor.shape});
  file.write(0, lay_out_safetensors(slots));

  std::map<std::string, std::vector<std::uint64_t>> checksums;
  std::vector<std::uint64_t> sizes;
  for (const TensorSlot& slot : slots)
    checksums[slot.name].resize(blocks_in(sizes.emplace_back(slot.bytes())));
  for_each_block(sizes, threads, [&](std::size_t item, std::uint64_t first, std::span<std::byte> scratch) {
    const TensorSlot& slot = slots[item];
    const std::span<const std::byte> block = tensors.at(slot.name).fetch(first, scratch);
    checksums.at(slot.name)[first / block_bytes] = checksum_of(block);
    file.write(slot.position + first, block);
  });
  return checksums;
}

}  // namespace weir::detail
