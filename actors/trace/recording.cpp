#include <algorithm>
#include <span>

#include <weir/actors/trace/packets.hpp>
#include <weir/actors/trace/recording.hpp>
#include <weir/actors/trace/validate.hpp>
#include <weir/formats/input_file.hpp>
#include <weir/formats/message_lengths.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/file_format.hpp>
#include <weir/graph/plan/saving.hpp>

namespace weir::detail::trace {
namespace {

constexpr std::size_t max_packet_bytes = std::size_t{512} << 20U;
constexpr std::uint32_t max_threads_seen = 1U << 20U;

// A file's packets, one at a time. It reads only what the file has, whatever a length says.
class Packets {
 public:
  explicit Packets(InputFile& file) : file_(file) {}

  std::string_view peek(std::size_t size) {
    constexpr std::size_t chunk = std::size_t{64} << 10U;
    while (bytes_.size() - used_ < size && !is_at_end_) {
      bytes_.erase(0, std::exchange(used_, 0));
      bytes_.resize(bytes_.size() + chunk);
      const std::size_t count = file_.read(std::as_writable_bytes(std::span(bytes_).last(chunk)));
      bytes_.resize(bytes_.size() - chunk + count);
      is_at_end_ = count < chunk;
    }
    return std::string_view(bytes_).substr(used_, size);
  }

  // Nothing at the end of the file, or where it is cut off.
  std::optional<std::string_view> next() {
    const std::string_view start = peek(1 + max_varint_bytes);
    if (start.empty()) return std::nullopt;
    if (start.front() != static_cast<char>(field::trace_packet << 3U | 2U))
      fail("something other than a packet follows");
    std::string_view rest = start.substr(1);
    const std::optional<std::uint64_t> size = take_varint(rest);
    if (!size) return std::nullopt;
    if (*size > max_packet_bytes)
      fail("a packet is larger than the limit of {} MiB", max_packet_bytes >> 20U);
    used_ += start.size() - rest.size();
    const std::string_view packet = peek(*size);
    used_ += packet.size();
    return packet.size() == *size ? std::optional(packet) : std::nullopt;
  }

  std::optional<Part> next_part() {
    while (const std::optional<std::string_view> packet = next()) {
      const std::optional<std::string_view> bytes = part_in(*packet);
      if (!bytes) continue;
      Part part;
      if (!lengths_fit(*bytes, *Part::descriptor()) ||
          !part.ParseFromArray(bytes->data(), static_cast<int>(bytes->size())))
        fail("a part cannot be parsed");
      return part;
    }
    return std::nullopt;
  }

 private:
  InputFile& file_;
  std::string bytes_;
  std::size_t used_ = 0;
  bool is_at_end_ = false;
};

Nanoseconds time_of(const Part& part) { return static_cast<Nanoseconds>(part.time() % max_time); }

Part read_first_part(InputFile& file, Packets& packets) {
  const std::string magic = first_packet();
  const std::string start(packets.peek(magic.size()));
  if (start.empty()) file.refuse("the file is empty");
  if (!magic.starts_with(start)) {
    file.refuse("the file is not a weir trace{}",
                may_be_plan_file(start) ? ", but a plan; see weir plan --help" : "");
  }
  std::optional<Part> part;
  try {
    part = packets.next_part();
    if (part && part->version() <= trace_version) {
      if (part->version() == 0) fail("it has no version");
      validate(*part->mutable_header());
    }
  } catch (const FormatError&) {
    throw;
  } catch (const Error& error) {
    file.refuse("the trace is damaged at its start: {}", error.what());
  }
  if (!part) file.refuse("the trace is cut off before its first firing");
  if (part->version() > trace_version)
    file.refuse("the trace is of version {}, which is newer than version {} that this weir reads",
                part->version(), trace_version);
  return std::move(*part);
}

class PartReader {
 public:
  explicit PartReader(Recording& recording) : recording_(recording), ends_(recording.header.starts_size()) {}

  void add(Part part) {
    std::uint64_t count = 0;
    std::optional<Nanoseconds> begin = begin_;
    Nanoseconds end = recording_.end;
    for (std::string_view rest = part.runs(); !rest.empty(); ++count) {
      const std::optional<Run> run = take_run(rest);
      if (!makes_sense(run)) fail("a firing makes no sense");
      if (run->begin < std::exchange(ends_[run->actor], run->end())) fail("two firings of an actor overlap");
      if (run->firings == 0 && run->duration == 0)
        continue;  // An inlet may be closed long after its last item.
      begin = std::min(begin.value_or(run->begin), run->begin);
      end = std::max(end, run->end());
    }
    begin_ = begin;
    recording_.begin = begin.value_or(0);
    recording_.end = end;
    recording_.run_count += count;
    recording_.dropped_firings = std::max(recording_.dropped_firings, part.dropped_firings());
    if (part.resident_bytes() > 0) recording_.memory.push_back({time_of(part), part.resident_bytes()});
    recording_.traced_until = std::max({recording_.traced_until, time_of(part), end});
    if (part.is_last()) recording_.defect = printable(part.defect());
    if (count > 0) recording_.runs.push_back(std::move(*part.mutable_runs()));
    if (part.has_open_runs()) open_runs_ = std::move(*part.mutable_open_runs());
  }

  // For a file without a proper end.
  void add_open_runs() {
    Part part;
    for (std::string_view rest = open_runs_; const std::optional<Run> run = take_run(rest);) {
      if (!makes_sense(run) || run->begin < ends_[run->actor]) continue;
      part.clear_runs();
      append_run(*part.mutable_runs(), *run);
      add(part);
    }
  }

 private:
  bool makes_sense(const std::optional<Run>& run) const {
    return run && run->actor < ends_.size() && run->thread < max_threads_seen && is_consistent(*run);
  }

  Recording& recording_;
  std::vector<Nanoseconds> ends_;
  std::optional<Nanoseconds> begin_;
  std::string open_runs_;
};

}  // namespace

Recording read_recording(const std::filesystem::path& path) {
  InputFile file(path);
  Packets packets(file);
  Part first = read_first_part(file, packets);
  Recording recording{.paths = {path},
                      .header = std::move(*first.mutable_header()),
                      .traced_from = time_of(first),
                      .traced_until = time_of(first)};
  PartReader reader(recording);
  try {
    while (std::optional<Part> part = packets.next_part()) {
      const bool is_last = part->is_last();
      reader.add(std::move(*part));
      if (is_last) return recording;
    }
    recording.defect = "the trace is cut off: its program crashed, ran out of disk, or is still running";
  } catch (const Error& error) {
    recording.defect = fmt::format("the rest of the trace is damaged: {}", printable(error.what()));
  }
  reader.add_open_runs();
  return recording;
}

std::vector<Plan> plans_of(const Recording& recording) {
  std::vector<Plan> plans;
  for (const Job& job : recording.header.jobs()) {
    try {
      plans.push_back(plan_from(job.plan(), {}));
    } catch (const Error& error) {
      fail<FormatError>("{}: the plan \"{}\": {}", recording.path().string(), job.name(), error.what());
    }
  }
  return plans;
}

}  // namespace weir::detail::trace
