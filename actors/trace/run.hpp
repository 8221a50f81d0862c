#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <weir/actors/trace/varint.hpp>

namespace weir::detail::trace {

using Nanoseconds = std::int64_t;

/// Decades, with room left to add a few.
inline constexpr std::uint64_t max_time = std::uint64_t{1} << 60U;

inline double seconds(Nanoseconds time) { return 1e-9 * static_cast<double>(time); }

/// The firings that an actor did between two looks at its registers: the one thing that is recorded. Waits,
/// arrows and occupancy all follow from the runs.
struct Run {
  Nanoseconds end() const { return begin + duration; }
  /// Whether it threw, or outlasted the trace.
  bool is_unfinished() const { return is_partial && takes == 0 && gives == 0; }

  std::uint32_t actor = 0;
  std::uint32_t thread = 0;
  Nanoseconds begin = 0;
  Nanoseconds duration = 0;
  /// For an actor that the program drives, how long before `begin` the program called.
  Nanoseconds lead = 0;
  std::uint64_t firings = 0;
  std::uint64_t takes_before = 0;
  std::uint64_t gives_before = 0;
  std::uint64_t takes = 0;
  std::uint64_t gives = 0;
  bool ends = false;  ///< The actor has finished for good.
  /// The trace lacks its start or its end. It is busy time, with no firings and no laps.
  bool is_partial = false;
  std::string_view laps;
};

/// A firing, or a kernel within one.
struct Lap {
  bool ends_firing() const { return took || gave; }

  Nanoseconds duration = 0;
  bool took = false;
  bool gave = false;
};

inline void append_lap(std::string& laps, const Lap& lap) {
  append_varint(laps,
                static_cast<std::uint64_t>(lap.duration) << 2U | (lap.took ? 2U : 0U) | (lap.gave ? 1U : 0U));
}

inline std::optional<Lap> take_lap(std::string_view& laps) {
  const std::optional<std::uint64_t> code = take_varint(laps);
  if (!code) return std::nullopt;
  return Lap{static_cast<Nanoseconds>(*code >> 2U), (*code & 2U) != 0, (*code & 1U) != 0};
}

/// Calls `visit(lap)` for each firing, with the laps of its kernels added in.
template <class Visit>
void for_each_firing(const Run& run, Visit&& visit) {
  Nanoseconds duration = 0;
  for (std::string_view laps = run.laps; const std::optional<Lap> lap = take_lap(laps);) {
    duration += lap->duration;
    if (!lap->ends_firing()) continue;
    visit(Lap{duration, lap->took, lap->gave});
    duration = 0;
  }
}

/// Calls `visit(kernel, begin, duration)` for each kernel of a task's run.
template <class Visit>
void for_each_kernel(const Run& run, int kernels, Visit&& visit) {
  std::string_view laps = run.laps;
  Nanoseconds begin = run.begin;
  for (int kernel = 0; kernel < kernels; ++kernel) {
    const std::optional<Lap> lap = take_lap(laps);
    if (!lap || lap->ends_firing()) return;
    visit(kernel, begin, lap->duration);
    begin += lap->duration;
  }
}

/// The encoding that trace.proto gives. A run that is taken points into `bytes`.
void append_run(std::string& bytes, const Run& run);
std::optional<Run> take_run(std::string_view& bytes);

/// Whether the laps add up to what the run says.
bool is_consistent(const Run& run);

}  // namespace weir::detail::trace
