#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include <weir/actors/trace/trace.pb.h>
#include <weir/actors/trace/wording.hpp>

namespace weir::detail::trace {

std::string describe_wait(WaitCause cause, std::string_view subject) {
  switch (cause) {
    case WaitCause::input: return fmt::format("no input on \"{}\"", subject);
    case WaitCause::room: return fmt::format("no room in \"{}\"", subject);
    case WaitCause::order: return fmt::format("the schedule has \"{}\" first", subject);
    case WaitCause::stream: return fmt::format("no free thread on \"{}\"", subject);
    case WaitCause::link: return fmt::format("nothing yet from \"{}\"", subject);
    case WaitCause::program: return "no call from the program";
    case WaitCause::finished: return "finished";
    case WaitCause::unrecorded: break;
  }
  return "not recorded";
}

std::string describe_seconds(double seconds) {
  const double size = std::abs(seconds);
  if (size == 0) return "0";
  if (size >= 99.95) return fmt::format("{:.0f} s", seconds);
  if (size >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (size >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  if (size >= 0.9995e-6) return fmt::format("{:.3g} µs", seconds * 1e6);
  return fmt::format("{:.0f} ns", seconds * 1e9);
}

std::string describe_share(double part, double whole) {
  return fmt::format("{:.0f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string describe_list(std::vector<std::string> parts) {
  constexpr std::size_t most = 7;
  if (parts.size() > most) {
    parts[most - 1] = fmt::format("{} more", parts.size() - most + 1);
    parts.resize(most);
  }
  if (parts.size() < 2) return parts.empty() ? "" : parts.front();
  return fmt::format("{} and {}", fmt::join(parts.begin(), parts.end() - 1, ", "), parts.back());
}

std::string note_on_replay(double replayed_share) {
  if (replayed_share >= 0.995) return {};
  return fmt::format("Note: the replay covers {} of the traced time, and takes the rest to be like it.\n",
                     replayed_share < 0.01 ? "under 1%" : describe_share(replayed_share, 1));
}

std::vector<std::string_view> enclosing_ranges(std::string_view range) {
  std::vector<std::string_view> ranges;
  for (std::size_t end = 0; end < range.size();) {
    end = std::min(range.find('/', end + 1), range.size());
    ranges.push_back(range.substr(0, end));
  }
  return ranges;
}

std::string describe_range(std::string_view range, const Node& node) {
  return fmt::format("{}{}", range, node.kind() == Node::BACKWARD ? " (backward)" : "");
}

std::string table(const std::vector<std::vector<std::string>>& rows,
                  const std::vector<std::size_t>& numeric) {
  const auto width_of = [](const std::string& cell) {
    return static_cast<std::size_t>(
        std::ranges::count_if(cell, [](unsigned char byte) { return byte >> 6U != 2; }));
  };
  std::vector<std::size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], width_of(row[column]));
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += std::ranges::count(numeric, column) > 0 ? fmt::format("  {:>{}}", row[column], widths[column])
                                                      : fmt::format("  {:<{}}", row[column], widths[column]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace weir::detail::trace
