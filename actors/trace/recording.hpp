#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <weir/actors/trace/run.hpp>
#include <weir/actors/trace/trace.pb.h>
#include <weir/graph/plan.hpp>

namespace weir::detail::trace {

/// A trace in memory, checked: every index in it is in range. Its names are printable.
struct Recording {
  struct MemorySample {
    Nanoseconds time = 0;
    std::uint64_t resident_bytes = 0;
  };

  /// Calls `visit(run)` for each, in the order that a `Ledger` needs.
  template <class Visit>
  void for_each_run(Visit&& visit) const {
    for (std::string_view rest : runs) {
      while (const std::optional<Run> run = take_run(rest)) visit(*run);
    }
  }

  const std::filesystem::path& path() const { return paths.front(); }

  /// Its file, or those of its pieces.
  std::vector<std::filesystem::path> paths;
  Header header;
  /// Left encoded, at about 20 bytes a run and 2 a firing.
  std::vector<std::string> runs;
  std::vector<MemorySample> memory;
  /// Of the first firing, and of the last. Runs that only end an actor may lie outside.
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
  /// When the trace was started, and the last time that the file speaks of.
  Nanoseconds traced_from = 0;
  Nanoseconds traced_until = 0;
  std::uint64_t run_count = 0;
  std::uint64_t dropped_firings = 0;
  std::string defect;
};

/// One file, which may be a piece. Throws `FormatError` as `Trace::load` does.
Recording read_recording(const std::filesystem::path& path);

/// Throws `FormatError` for one that is not valid.
std::vector<Plan> plans_of(const Recording& recording);

}  // namespace weir::detail::trace
