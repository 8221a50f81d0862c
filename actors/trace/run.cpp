#include <array>

#include <weir/actors/trace/run.hpp>

namespace weir::detail::trace {
namespace {

using RunFields = std::array<std::uint64_t, 12>;

}  // namespace

void append_run(std::string& bytes, const Run& run) {
  const RunFields fields{run.actor,
                         run.thread,
                         static_cast<std::uint64_t>(run.begin),
                         static_cast<std::uint64_t>(run.duration),
                         static_cast<std::uint64_t>(run.lead),
                         run.firings,
                         run.takes_before,
                         run.gives_before,
                         run.takes,
                         run.gives,
                         (run.ends ? 1U : 0U) | (run.is_partial ? 2U : 0U),
                         run.laps.size()};
  for (const std::uint64_t field : fields) append_varint(bytes, field);
  bytes += run.laps;
}

std::optional<Run> take_run(std::string_view& bytes) {
  RunFields fields;
  for (std::uint64_t& field : fields) {
    const std::optional<std::uint64_t> value = take_varint(bytes);
    if (!value) return std::nullopt;
    field = *value;
  }
  const auto [actor, thread, begin, duration, lead, firings, takes_before, gives_before, takes, gives, flags,
              size] = fields;
  if (size > bytes.size() || (begin | duration | lead) >= max_time) return std::nullopt;
  const std::string_view laps = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return Run{static_cast<std::uint32_t>(actor),
             static_cast<std::uint32_t>(thread),
             static_cast<Nanoseconds>(begin),
             static_cast<Nanoseconds>(duration),
             static_cast<Nanoseconds>(lead),
             firings,
             takes_before,
             gives_before,
             takes,
             gives,
             (flags & 1U) != 0,
             (flags & 2U) != 0,
             laps};
}

bool is_consistent(const Run& run) {
  if (run.is_partial) return run.firings == 0 && run.laps.empty();
  Run sum;
  std::string_view laps = run.laps;
  while (const std::optional<Lap> lap = take_lap(laps)) {
    if (lap->duration > run.duration - sum.duration) return false;
    sum.duration += lap->duration;
    sum.firings += lap->ends_firing() ? 1 : 0;
    sum.takes += lap->took ? 1 : 0;
    sum.gives += lap->gave ? 1 : 0;
  }
  return laps.empty() && sum.duration == run.duration && sum.firings == run.firings &&
         sum.takes == run.takes && sum.gives == run.gives;
}

}  // namespace weir::detail::trace
