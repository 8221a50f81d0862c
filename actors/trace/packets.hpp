#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <weir/actors/trace/varint.hpp>

/// The few parts of Perfetto's schema that a trace uses, written straight in protobuf's wire format.
namespace weir::detail::trace {

inline constexpr std::uint32_t trace_version = 2;
/// What a lone process writes, since it needs nothing of the later versions.
inline constexpr std::uint32_t lone_trace_version = 1;

/// Field numbers, by message.
namespace field {
inline constexpr unsigned trace_packet = 1;
namespace packet {
inline constexpr unsigned timestamp = 8, sequence_id = 10, track_event = 11, interned_data = 12,
                          sequence_flags = 13, track_descriptor = 60;
}  // namespace packet
namespace event {
inline constexpr unsigned annotation = 4, type = 9, name_iid = 10, track = 11, name = 23, counter_value = 30,
                          flow_id = 47, terminating_flow_id = 48, weir_part = 7487;
}  // namespace event
namespace track {
inline constexpr unsigned uuid = 1, name = 2, process = 3, parent = 5, counter = 8, child_ordering = 11,
                          rank = 12;
}  // namespace track
namespace process {
inline constexpr unsigned pid = 1, name = 6;
}  // namespace process
namespace annotation {
inline constexpr unsigned uint_value = 3, name = 10;
}  // namespace annotation
namespace interned {
inline constexpr unsigned event_name = 2, iid = 1, name = 2;
}  // namespace interned
}  // namespace field

enum class EventType : std::uint8_t { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };

/// Appends the fields of a message to a string.
class Fields {
 public:
  explicit Fields(std::string& bytes) : bytes_(bytes) {}

  void number(unsigned field, std::uint64_t value) {
    append_varint(bytes_, field << 3U);
    append_varint(bytes_, value);
  }
  void fixed64(unsigned field, std::uint64_t value) {
    append_varint(bytes_, field << 3U | 1U);
    for (unsigned shift = 0; shift < 64; shift += 8) bytes_.push_back(static_cast<char>(value >> shift));
  }
  void text(unsigned field, std::string_view value) {
    message(field, [&] { bytes_ += value; });
  }
  /// What `fill()` appends is the inner message.
  template <class Fill>
  void message(unsigned field, const Fill& fill) {
    append_varint(bytes_, field << 3U | 2U);
    const std::size_t at = bytes_.size();
    bytes_.push_back(0);  // Nearly all are short enough for one byte of length.
    fill();
    const std::size_t size = bytes_.size() - at - 1;
    bytes_[at] = static_cast<char>(size);
    if (size < 0x80) return;
    std::string length;
    append_varint(length, size);
    bytes_.replace(at, 1, length);
  }

 private:
  std::string& bytes_;
};

/// All packets are of one sequence.
inline constexpr std::uint64_t sequence_id = 1;
inline constexpr std::uint64_t parts_track = 1;

/// What every trace begins with: the track of the parts.
std::string first_packet();
void append_part_packet(std::string& bytes, std::uint64_t time, std::string_view part);
/// The part that a packet carries, if any. Throws `Error` if its checksum is wrong.
std::optional<std::string_view> part_in(std::string_view packet);

}  // namespace weir::detail::trace
