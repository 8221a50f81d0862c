#include "relay.hpp"

#include <poll.h>

#include <algorithm>
#include <string_view>

namespace weir::tool {
namespace {

constexpr std::size_t longest_line = 65536;

bool write_whole(int to, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(to, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // Whoever shares the file may have made it non-blocking.
      pollfd room{.fd = to, .events = POLLOUT, .revents = 0};
      poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

// A line has a write to itself, so that rank 0's output does not land inside it. Returns whether to go on.
bool relay_some(const LabelledPipe& pipe, std::string& unfinished) {
  std::array<char, 16384> bytes{};
  const ssize_t count = read(pipe.from.number(), bytes.data(), bytes.size());
  const bool has_ended = count <= 0;
  if (!has_ended) unfinished.append(bytes.data(), static_cast<std::size_t>(count));

  std::string_view rest = unfinished;
  while (!rest.empty()) {
    const std::size_t newline = rest.find('\n');
    if (newline == std::string_view::npos && rest.size() <= longest_line && !has_ended) break;
    const std::string_view line = rest.substr(0, std::min(newline, longest_line));
    if (!write_whole(pipe.to, std::string(pipe.label).append(line).append("\n"))) return false;
    rest.remove_prefix(line.size() + (line.size() == newline ? 1 : 0));
  }
  unfinished.erase(0, unfinished.size() - rest.size());
  return !has_ended;
}

}  // namespace

void relay_lines(std::vector<LabelledPipe> pipes) {
  std::vector<std::string> unfinished(pipes.size());
  std::vector<pollfd> watched;
  watched.reserve(pipes.size());
  for (const LabelledPipe& pipe : pipes)
    watched.push_back({.fd = pipe.from.number(), .events = POLLIN, .revents = 0});

  for (std::size_t open = pipes.size(); open > 0;) {
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    for (std::size_t index = 0; index < pipes.size(); ++index) {
      if (watched[index].revents == 0 || relay_some(pipes[index], unfinished[index])) continue;
      pipes[index].from = {};
      watched[index].fd = -1;
      --open;
    }
  }
}

}  // namespace weir::tool
