#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/trace/recording.hpp>
#include <weir/actors/trace/timeline.hpp>

namespace weir::detail::trace {

class OutputFile {
 public:
  /// Throws `Error` with the path and the cause.
  explicit OutputFile(const std::filesystem::path& path);

  /// Hands the bytes to the system, so that they outlast a crash of the process. Throws `Error` with the
  /// cause.
  void write(std::string_view bytes);

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::unique_ptr<std::FILE, Close> file_;
};

/// Turns runs into a trace file. Each call throws `Error` if a write fails.
class TraceWriter {
 public:
  TraceWriter(OutputFile file, Header header, Nanoseconds begin);

  /// A run that began before the trace is clipped, and becomes partial.
  void add(Run run);
  /// `open` are the runs that were going on before the latest were added, each on a thread of no other run.
  void flush(Nanoseconds now, std::span<const Run> open, std::uint64_t dropped_firings, bool is_last);
  /// These two are for a trace that was recorded earlier, in place of `flush`.
  void add(const Recording::MemorySample& sample);
  void close(Nanoseconds end, std::uint64_t dropped_firings, const std::string& defect);
  std::uint64_t firings() const { return firings_; }

 private:
  // Of an actor.
  struct Last {
    Nanoseconds end = 0;
    std::optional<std::uint32_t> thread;
    bool keeps_thread = false;
  };

  bool clip(Run& run) const;
  void write_part(Nanoseconds time);

  OutputFile file_;
  Header header_;
  std::string packets_;
  Timeline timeline_;
  Part part_;
  Nanoseconds begin_;
  Nanoseconds flushed_at_ = 0;
  Nanoseconds quiet_since_ = 0;
  std::vector<Last> lasts_;
  std::uint64_t firings_ = 0;
};

/// Throws `Error` with the path and the cause.
void write_recording(const Recording& recording, const std::filesystem::path& path);

}  // namespace weir::detail::trace
