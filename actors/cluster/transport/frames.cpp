#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include <weir/actors/cluster/transport/frames.hpp>
#include <weir/register/error.hpp>

namespace weir::detail::transport {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are sent as they are in memory");

constexpr std::size_t max_frame_bytes = 256 << 10;

struct FrameHeader {
  FrameKind kind;
  std::uint32_t channel;
  std::uint64_t left;  // Of the message. As much of that as fits is in this frame.
};

std::size_t move_bytes(std::string_view& from, std::string& to, std::size_t at_most) {
  const std::size_t count = std::min(from.size(), at_most);
  to.append(from.substr(0, count));
  from.remove_prefix(count);
  return count;
}

}  // namespace

void FrameWriter::clear() {
  queue_.clear();
  written_ = 0;
}

std::size_t FrameWriter::write_next(std::vector<char>& bytes) {
  const Message& message = queue_.front();
  const std::string_view left = message.text ? std::string_view(*message.text).substr(written_) : "";
  const std::string_view part = left.substr(0, max_frame_bytes);
  const FrameHeader header{written_ == 0 ? message.kind : FrameKind::more, message.channel, left.size()};
  const auto* const header_bytes = reinterpret_cast<const char*>(&header);
  bytes.insert(bytes.end(), header_bytes, header_bytes + sizeof header);
  bytes.insert(bytes.end(), part.begin(), part.end());
  written_ += part.size();
  if (part.size() == left.size()) {
    queue_.pop_front();
    written_ = 0;
  }
  return sizeof header + part.size();
}

std::optional<FrameReader::Message> FrameReader::read(std::string_view& bytes) {
  while (!bytes.empty()) {
    if (header_.size() < sizeof(FrameHeader)) {
      move_bytes(bytes, header_, sizeof(FrameHeader) - header_.size());
      if (header_.size() < sizeof(FrameHeader)) break;
      begin_frame();
    }
    const std::size_t count = move_bytes(bytes, message_.text, left_in_frame_);
    left_in_frame_ -= count;
    left_in_message_ -= count;
    if (left_in_frame_ == 0) header_.clear();
    if (left_in_message_ == 0) return std::exchange(message_, {});
  }
  return std::nullopt;
}

void FrameReader::begin_frame() {
  FrameHeader header{};
  std::memcpy(&header, header_.data(), sizeof header);
  const bool continues = header.kind == FrameKind::more;
  if (continues ? header.left == 0 || header.left != left_in_message_
                : header.kind > FrameKind::more || header.left > max_word_bytes)
    throw RunError("a damaged message has arrived");
  if (!continues) {
    message_ = {header.kind, header.channel, {}};
    message_.text.reserve(header.left);
  }
  left_in_message_ = header.left;
  left_in_frame_ = std::min(left_in_message_, max_frame_bytes);
}

}  // namespace weir::detail::transport
