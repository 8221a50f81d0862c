#include <unistd.h>

#include <algorithm>
#include <fstream>

#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/writer.hpp>
#include <weir/formats/file_descriptor.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

// A part that is cut is lost whole, so they are small.
constexpr std::size_t part_bytes = std::size_t{16} << 10U;

std::uint64_t resident_bytes() {
  std::uint64_t mapped_pages = 0;
  std::uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

OutputFile::OutputFile(const std::filesystem::path& path) : file_(std::fopen(path.c_str(), "wbe")) {
  if (!file_) fail("{}: cannot write the trace: {}", path.string(), errno_text());
  std::setvbuf(file_.get(), nullptr, _IONBF, 0);
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail("{}", errno_text());
}

TraceWriter::TraceWriter(OutputFile file, Header header, Nanoseconds begin)
    : file_(std::move(file)), header_(std::move(header)), timeline_(header_, begin, packets_), begin_(begin) {
  for (const Node& node : header_.nodes()) {
    const Host::Kind host = host_of(header_, node).kind();
    lasts_.insert(lasts_.end(), node.replicas(),
                  {.keeps_thread = host != Host::POOL && host != Host::PROGRAM});
  }
  file_.write(first_packet());
  part_.set_version(header_.processes().empty() ? lone_trace_version : trace_version);
  *part_.mutable_header() = header_;
  write_part(begin);
}

// Returns whether anything is left of it.
bool TraceWriter::clip(Run& run) const {
  const Nanoseconds earliest = std::max(begin_, lasts_[run.actor].end);
  if (run.begin >= earliest) return true;
  if (run.end() < earliest) return false;
  run.duration = run.end() - earliest;
  run.begin = earliest;
  run.lead = 0;
  run.firings = 0;
  run.laps = {};
  run.is_partial = true;
  return true;
}

void TraceWriter::add(Run run) {
  if (!clip(run)) return;
  lasts_[run.actor].end = quiet_since_ = run.end();
  lasts_[run.actor].thread = run.thread;
  append_run(*part_.mutable_runs(), run);
  timeline_.add(run);
  firings_ += run.firings;
  if (part_.runs().size() >= part_bytes) write_part(run.end());
}

void TraceWriter::flush(Nanoseconds now, std::span<const Run> open, std::uint64_t dropped_firings,
                        bool is_last) {
  // A hang of days must not fill the disk, so it is only kept up to date to a hundredth of its length.
  const bool is_due = !open.empty() && now - flushed_at_ > (now - std::max(quiet_since_, begin_)) / 100;
  if (part_.runs().empty() && !is_due && !is_last) return;
  flushed_at_ = now;
  std::string open_runs;
  for (Run run : open) {
    const Last& last = lasts_[run.actor];
    if (last.end > run.begin || !clip(run) || run.duration <= 0) continue;  // It has ended since.
    if (last.keeps_thread) run.thread = last.thread.value_or(run.thread);
    if (is_last) {
      add(run);
    } else {
      append_run(open_runs, run);
    }
  }
  part_.set_open_runs(std::move(open_runs));
  part_.set_resident_bytes(resident_bytes());
  if (is_last) {
    close(now, dropped_firings, {});
    return;
  }
  part_.set_dropped_firings(dropped_firings);
  write_part(now);
}

void TraceWriter::add(const Recording::MemorySample& sample) {
  part_.set_resident_bytes(sample.resident_bytes);
  write_part(sample.time);
}

void TraceWriter::close(Nanoseconds end, std::uint64_t dropped_firings, const std::string& defect) {
  timeline_.close(end);
  part_.set_dropped_firings(dropped_firings);
  part_.set_defect(defect);
  part_.set_is_last(true);
  write_part(end);
}

// The part goes first, since it is what weir reads.
void TraceWriter::write_part(Nanoseconds time) {
  part_.set_time(time);
  std::string packet;
  append_part_packet(packet, time, part_.SerializeAsString());
  file_.write(packet);
  file_.write(packets_);
  part_.Clear();
  packets_.clear();
}

void write_recording(const Recording& recording, const std::filesystem::path& path) {
  OutputFile file(path);
  try {
    TraceWriter writer(std::move(file), recording.header, recording.traced_from);
    recording.for_each_run([&](const Run& run) { writer.add(run); });
    for (const Recording::MemorySample& sample : recording.memory) writer.add(sample);
    writer.close(recording.traced_until, recording.dropped_firings, recording.defect);
  } catch (const Error& error) {
    fail("{}: cannot write the trace: {}", path.string(), error.what());
  }
}

}  // namespace weir::detail::trace
