#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How messages go over a connection for words. A long one is cut into frames, so that the news of a failure
// need not wait for its end.

namespace weir::detail::transport {

constexpr std::size_t max_word_bytes = std::size_t{64} << 30;

/// After `goodbye` or `failure` comes nothing. `more` continues a message, and is not one itself.
enum class FrameKind : std::uint32_t { word, heartbeat, goodbye, failure, more };

class FrameWriter {
 public:
  struct Message {
    FrameKind kind;
    std::uint32_t channel = 0;
    std::shared_ptr<const std::string> text{};
  };

  void push(Message message) { queue_.push_back(std::move(message)); }
  bool is_empty() const { return queue_.empty(); }
  /// Drops what is left, even of a message that has been begun.
  void clear();
  /// Appends one frame, and gives its size.
  std::size_t write_next(std::vector<char>& bytes);

 private:
  std::deque<Message> queue_;
  std::size_t written_ = 0;  // Of the first message's text.
};

class FrameReader {
 public:
  struct Message {
    FrameKind kind{};
    std::uint32_t channel = 0;
    std::string text;
  };

  /// Consumes bytes until a message is whole, or else all of them. Throws `RunError` if they make no sense.
  std::optional<Message> read(std::string_view& bytes);

 private:
  void begin_frame();

  std::string header_;
  Message message_;
  std::size_t left_in_message_ = 0;
  std::size_t left_in_frame_ = 0;
};

}  // namespace weir::detail::transport
