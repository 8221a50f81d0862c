#include <fmt/format.h>

#include <algorithm>

#include <weir/actors/failure.hpp>
#include <weir/actors/restoration.hpp>
#include <weir/actors/step_sources.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/callables.hpp>
#include <weir/kernels/cores.hpp>

namespace weir::detail {
namespace {

// One line of an error, or nothing if there are no names.
template <class Describe>
std::string listing(std::string_view heading, const std::vector<std::string>& names,
                    const Describe& describe) {
  constexpr std::size_t most_listed = 50;
  if (names.empty()) return {};
  std::vector<std::string> items;
  for (const std::string& name : std::span(names).first(std::min(names.size(), most_listed)))
    items.push_back(fmt::format("\"{}\"{}", printable(name), describe(name)));
  if (names.size() > most_listed) items.push_back(fmt::format("and {} more", names.size() - most_listed));
  return fmt::format("\n  {}: {}", heading, fmt::join(items, ", "));
}

std::string listing(std::string_view heading, const std::vector<std::string>& names) {
  return listing(heading, names, [](const std::string&) { return ""; });
}

void expect_readers_can_move(const Engine::JobAtRest& job) {
  if (!job.has_running_flows) return;
  for (const std::shared_ptr<const Stage>& stage : callables_of(job.steps.plan()).stages) {
    if (!stage->takes_bookmark) continue;
    fail(
        R"(the source "{}" of the job "{}" is running, so it cannot go to its place in the checkpoint; cancel )"
        "the session before the load, or make the load partial",
        stage->name, job.steps.plan().name());
  }
}

WantedBoxes boxes_in_this_process(Resources& resources) {
  WantedBoxes wanted;
  for (const std::string& name : resources.variable_names())
    wanted[name] = resources.variable(name).boxes_here();
  return wanted;
}

}  // namespace

void Restoration::prepare() {
  if (is_prepared_) return;
  const WantedBoxes wanted = boxes_in_this_process(resources_);
  checkpoint_ = open_checkpoint(path_, resources_.sites().processes() > 1 ? &wanted : nullptr);
  match();
  std::vector<const StoredTensor*> needed;
  if (options_.partial || options_.only) {
    checkpoint_.jobs.clear();
    for (const std::string& name : report_.loaded) needed.push_back(&checkpoint_.tensors.at(name));
  } else {
    for (const auto& entry : checkpoint_.tensors) needed.push_back(&entry.second);
  }
  verify_tensors(needed, available_cores());
  is_prepared_ = true;
}

void Restoration::match() {
  const auto is_wanted = [&](const std::string& name) { return !options_.only || options_.only(name); };
  std::set<std::string> unused = checkpoint_.variables();
  std::vector<std::string> misfits;
  for (const std::string& name : resources_.variable_names()) {
    const bool is_stored = unused.erase(name) > 0;
    const Type& type = resources_.variable(name).type();
    if (!is_wanted(name)) continue;
    if (!is_stored) {
      report_.missing.push_back(name);
    } else if (StoredTensor& stored = checkpoint_.tensors.at(name); stored.fits(type.dtype, type.largest())) {
      stored.assume_type(type.dtype, type.largest());
      report_.loaded.push_back(name);
    } else {
      misfits.push_back(name);
    }
  }
  std::ranges::copy_if(unused, std::back_inserter(report_.extra), is_wanted);

  const bool has_same_names = report_.missing.empty() && report_.extra.empty();
  const bool is_in_vain = report_.loaded.empty() && !has_same_names;
  if (misfits.empty() && !is_in_vain && (has_same_names || options_.partial)) return;
  const auto both_types = [&](const std::string& name) {
    return fmt::format(" (stored as {}, but the variable is {})", checkpoint_.tensors.at(name).describe(),
                       to_string(resources_.variable(name).type()));
  };
  fail("{}: the checkpoint does not fit the session, so nothing was loaded{}{}{}{}{}", path_.string(),
       listing("missing from it", report_.missing), listing("extra in it", report_.extra),
       listing("of the wrong shape or type", misfits, both_types),
       has_same_names || is_in_vain || options_.partial
           ? ""
           : "\nLoadOptions::partial takes the variables that both have.",
       misfits.empty() ? "" : "\nLoadOptions::only leaves variables out.");
}

void Restoration::prepare_to_revive() {
  prepare();
  std::vector<std::string> kept;
  std::ranges::set_difference(resources_.variable_names(), report_.loaded, std::back_inserter(kept));
  if (kept.empty()) return;
  fail(
      "{}: the session has stopped, and its variables may hold half a step, so a load must give all of "
      "them{}",
      path_.string(), listing("left out", kept));
}

const JobRecord* Restoration::record_of(const Engine::JobAtRest& job) const {
  const auto found = checkpoint_.jobs.find(job.steps.plan().name());
  return found == checkpoint_.jobs.end() ? nullptr : &found->second;
}

void Restoration::apply(const Jobs& jobs, const Crew& crew) const {
  crew.each([&] {
    overwrite(jobs);
    return "";
  });
}

void Restoration::agree(const Jobs& jobs, const Crew& crew) {
  const std::vector<std::string> words = crew.each([&] {
    prepare();
    for (const Engine::JobAtRest& job : jobs) {
      if (record_of(job) != nullptr) expect_readers_can_move(job);
    }
    if (crew.size() == 1) return std::string();
    const std::string choice = fmt::format("{} {}", checkpoint_.jobs.size(), fmt::join(report_.loaded, "\n"));
    return word_of_numbers({checkpoint_.identity(), checksum_of(std::as_bytes(std::span(choice)))});
  });
  crew.each([&] {
    if (words[crew.rank()] == words.front()) return "";
    if (numbers_in_word(words[crew.rank()]).at(0) == numbers_in_word(words.front()).at(0))
      fail("{}: the load has other LoadOptions than in rank 0; give every process the same", path_.string());
    fail(
        "{}: this is not the checkpoint that rank 0 has read, so nothing was loaded; give every process the "
        "same one, on a shared file system or as a copy, and let nothing save to it meanwhile",
        path_.string());
  });
}

void Restoration::overwrite(const Jobs& jobs) const {
  try {
    std::vector<Delivery> deliveries;
    deliveries.reserve(report_.loaded.size());
    for (const std::string& name : report_.loaded)
      deliveries.push_back({&checkpoint_.tensors.at(name), resources_.variable(name).overwrite()});
    for (const Engine::JobAtRest& job : jobs) {
      if (const JobRecord* record = record_of(job)) restore_job(job, *record, deliveries);
    }
    deliver(deliveries);
  } catch (...) {
    fail_nesting(fmt::format("{}: the load failed halfway, although the checkpoint was sound just before",
                             path_.string()));
  }
}

// A ring that is deeper than the saved one repeats the oldest version, as a new ring repeats the first.
void Restoration::restore_job(const Engine::JobAtRest& job, const JobRecord& record,
                              std::vector<Delivery>& deliveries) const {
  job.bookmark = record.bookmark;
  job.flows.start_from(record.bookmark);
  for (const PastVersions& past : job.steps.sources().past_versions()) {
    const auto saved = record.histories.find(past.variable);
    if (saved == record.histories.end()) continue;
    const std::vector<std::string>& names = saved->second;
    for (std::size_t age = 0; age < past.versions.size(); ++age)
      deliveries.push_back(
          {&checkpoint_.tensors.at(names[std::min(age, names.size() - 1)]), {past.versions[age]}});
    job.steps.sources().note_filled(resources_.variable(past.variable));
  }
}

void Restoration::deliver(const std::vector<Delivery>& deliveries) {
  std::vector<std::uint64_t> sizes;
  sizes.reserve(deliveries.size());
  for (const Delivery& delivery : deliveries) sizes.push_back(delivery.from->tiling.bytes());
  for_each_block(sizes, available_cores(),
                 [&](std::size_t item, std::uint64_t first, std::span<std::byte> block) {
                   const Delivery& delivery = deliveries[item];
                   if (!delivery.from->wants(Box::all_of(delivery.from->tiling.shape()), first, block.size()))
                     return;
                   if (std::byte* in_place = delivery.to.front().host_address(first, block.size()))
                     block = {in_place, block.size()};
                   delivery.from->read(first, block);
                   for (const ShardedArray& array : delivery.to) array.write(first, block);
                 });
}

}  // namespace weir::detail
