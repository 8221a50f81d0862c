#include <cstring>

#include <weir/actors/capture.hpp>
#include <weir/actors/share_out.hpp>
#include <weir/actors/step_sources.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/kernels/cores.hpp>

namespace weir::detail {
namespace {

// Rings of one variable in one job agree as far as they reach, so the deepest stands for all.
JobRecord capture_job(const Engine::JobAtRest& job, NamedArrays& arrays) {
  const std::string& job_name = job.steps.plan().name();
  JobRecord record{job.bookmark};
  for (const PastVersions& past : job.steps.sources().past_versions()) {
    if (!past.are_filled) continue;
    std::vector<std::string>& names = record.histories[past.variable];
    while (names.size() < past.versions.size()) {
      const std::string name = fmt::format("{}/{} back in {}", past.variable, names.size() + 1, job_name);
      if (!arrays.try_emplace(name, past.versions[names.size()]).second)
        fail("the variable \"{}\" has the name that a checkpoint gives to a past version; rename it", name);
      names.push_back(name);
    }
  }
  return record;
}

std::shared_ptr<std::byte> memory_for_copy(std::uint64_t bytes, Resources& resources) {
  Backend& host = resources.devices().backend({});
  const std::uint64_t taken = resources.devices().has_gpus() ? 0 : resources.memory_bytes();
  const auto refusal = [&] {
    return Error(fmt::format("save_async needs {} of host memory for a copy, and there is less; use save",
                             describe_bytes(static_cast<std::int64_t>(bytes))));
  };
  if (bytes + taken > host.capacity_bytes({})) throw refusal();
  try {
    return host.allocate({}, bytes);
  } catch (const RunError&) {
    throw refusal();  // A `RunError` would stop the session.
  }
}

}  // namespace

OutgoingCheckpoint capture(Resources& resources, const std::vector<Engine::JobAtRest>& jobs,
                           CheckpointFormat format, const Crew& crew) {
  NamedArrays arrays;
  for (const std::string& name : resources.variable_names())
    arrays.emplace(name, resources.variable(name).newest());
  JobRecords records;
  if (format == CheckpointFormat::weir) {
    for (const Engine::JobAtRest& job : jobs) records[job.steps.plan().name()] = capture_job(job, arrays);
  }
  return {share_out(arrays, format, crew), std::move(records)};
}

OutgoingCheckpoint copy_to_host(OutgoingCheckpoint checkpoint, Resources& resources) {
  constexpr std::uint64_t alignment = 64;
  std::vector<Fetch*> fetches;
  std::vector<std::uint64_t> sizes;
  std::vector<std::uint64_t> offsets{0};
  for (auto& [name, entry] : checkpoint.tensors) {
    for (std::size_t part = 0; part < entry.parts.size(); ++part) {
      if (!entry.parts[part].fetch) continue;
      fetches.push_back(&entry.parts[part].fetch);
      sizes.push_back(entry.tiling.bytes_of(part));
      offsets.push_back((offsets.back() + sizes.back() + alignment - 1) / alignment * alignment);
    }
  }
  const std::shared_ptr<std::byte> memory = memory_for_copy(offsets.back(), resources);
  for_each_block(sizes, available_cores(),
                 [&](std::size_t item, std::uint64_t first, std::span<std::byte> scratch) {
                   const std::span place(memory.get() + offsets[item] + first, scratch.size());
                   const std::span<const std::byte> block = (*fetches[item])(first, place);
                   if (block.data() != place.data()) std::memcpy(place.data(), block.data(), block.size());
                 });
  for (std::size_t item = 0; Fetch * fetch : fetches) {
    *fetch = [memory, offset = offsets[item++]](std::uint64_t first, std::span<std::byte> scratch) {
      return std::span<const std::byte>(memory.get() + offset + first, scratch.size());
    };
  }
  return checkpoint;
}

}  // namespace weir::detail
