#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>

#include <weir/graph/schedule_rules.hpp>
#include <weir/register/error.hpp>

#include "command.hpp"
#include "timetable.hpp"

namespace weir::tool {
namespace {

constexpr int most_stages = 64;
constexpr int most_micro_batches = 1024;

// In units of a device's forward work on one micro-batch, and of the activations that it leaves.
struct Figures {
  double makespan = 0;
  double bubble = 0;
  std::vector<double> peak_activations;
};

int count_option(const Arguments& arguments, std::string_view option, int otherwise, int most) {
  const auto given = arguments.last(option);
  return given ? count_of(option, *given, most) : otherwise;
}

Schedule schedule_named(const std::string& name, const std::vector<std::string>& orders, int chunks) {
  if ((name == "own") == orders.empty())
    throw UsageError("the schedule \"own\" needs --order, and no other takes it");
  if (chunks > 0 && name != "interleaved")
    throw UsageError("only the schedule \"interleaved\" takes --chunks");
  try {
    if (chunks > 0) return Schedule::interleaved(chunks);
    return orders.empty() ? Schedule(name) : Schedule::of_orders(orders);
  } catch (const CompileError& error) {
    throw UsageError(error.what());
  }
}

// A chunk holds a micro-batch from its forward work until both kinds of backward work are done.
std::int64_t most_held(const std::vector<Timetable::Entry>& entries) {
  std::map<std::pair<int, std::int64_t>, int> work_left;
  std::size_t most = 0;
  for (const Timetable::Entry& entry : entries) {
    const auto held = work_left.try_emplace({entry.chunk, entry.micro_batch}, 3).first;
    most = std::max(most, work_left.size());
    if (--held->second == 0) work_left.erase(held);
  }
  return static_cast<std::int64_t>(most);
}

// Steps that overlap are timed in the middle of the run.
Figures figures_of(const Timetable& table, int micro_batches) {
  const double ticks_per_unit = static_cast<double>(table.chunks) / static_cast<double>(table.devices.size());
  const std::size_t third = table.ends.size() / 3;
  const double ticks = third == 0 ? static_cast<double>(table.ends[0])
                                  : static_cast<double>(table.ends[2 * third - 1] - table.ends[third - 1]) /
                                        static_cast<double>(third);
  Figures figures{.makespan = ticks / ticks_per_unit};
  figures.bubble = 1 - 3 * micro_batches / figures.makespan;
  for (const std::vector<Timetable::Entry>& entries : table.devices)
    figures.peak_activations.push_back(static_cast<double>(most_held(entries)) / ticks_per_unit);
  return figures;
}

std::string drawing_of(const Timetable& table, int micro_batches) {
  constexpr std::int64_t band_ticks = 54;
  constexpr std::int64_t most_bands = 4;
  const std::int64_t ticks = table.ends.size() == 1 ? table.ends[0] : table.ends[1];
  const std::int64_t shown = std::min(ticks, most_bands * band_ticks);
  std::vector<std::string> rows;
  for (const std::vector<Timetable::Entry>& entries : table.devices) {
    std::string& row = rows.emplace_back();
    for (std::int64_t tick = 0; tick < shown; ++tick) row += ". ";
    for (const Timetable::Entry& entry : entries) {
      if (entry.tick >= shown) break;
      const bool is_first_chunk = entry.chunk == entries.front().chunk;
      row[2 * entry.tick] = is_first_chunk ? entry.work : static_cast<char>(std::tolower(entry.work));
      row[2 * entry.tick + 1] = static_cast<char>('0' + entry.micro_batch % micro_batches % 10);
    }
  }
  std::string text;
  for (std::int64_t first = 0; first < shown; first += band_ticks) {
    for (std::size_t device = 0; device < rows.size(); ++device) {
      const std::string band = rows[device].substr(2 * first, 2 * band_ticks);
      text += fmt::format("{:>2} | {}\n", device, band.substr(0, band.find_last_not_of(' ') + 1));
    }
    text += '\n';
  }
  return shown < ticks ? text + "Only the beginning is drawn.\n" : text;
}

std::string draw_schedule(const Arguments& arguments) {
  std::vector<std::string> orders;
  for (const auto& [option, value] : arguments.options) {
    if (option == "--order") orders.push_back(value);
  }
  const Schedule schedule =
      schedule_named(arguments.files[0], orders, count_option(arguments, "--chunks", 0, 16));
  const auto own_micro_batches = static_cast<int>(detail::rules_of(schedule).micro_batches);
  const int stages =
      count_option(arguments, "--stages", orders.empty() ? 4 : static_cast<int>(orders.size()), most_stages);
  const int micro_batches =
      count_option(arguments, "--micro-batches", orders.empty() ? 8 : own_micro_batches, most_micro_batches);
  const int steps = detail::rules_of(schedule).is_stale ? 12 * std::max(stages / micro_batches, 1) : 1;

  const Timetable table = play_schedule(schedule, stages, micro_batches, steps);
  const Figures figures = figures_of(table, micro_batches);
  if (arguments.options.contains("--json")) {
    return fmt::format(
        R"({{"schedule": "{}", "stages": {}, "micro_batches": {}, "makespan": {}, "bubble": {}, "peak_activations": [{}]}})"
        "\n",
        schedule.name(), stages, micro_batches, figures.makespan, figures.bubble,
        fmt::join(figures.peak_activations, ", "));
  }
  return fmt::format("{}makespan {:g}, bubble {:.1f}%, peak activations {:g}\n",
                     drawing_of(table, micro_batches), figures.makespan, 100 * figures.bubble,
                     fmt::join(figures.peak_activations, ", "));
}

constexpr std::array schedule_options{
    Option{"--stages", "P", "devices, up to 64 (default: 4)"},
    Option{"--micro-batches", "M", "up to 1024 (default: 8)"},
    Option{"--chunks", "N", "for each device under interleaved, up to 16 (default: 2)"},
    Option{"--order", "TURNS", "for the schedule own, once for each device, such as \"F F B F B B\""},
    Option{"--json", "", "print only the figures, as JSON"},
};

}  // namespace

Command schedule_command() {
  return {
      .name = "schedule",
      .summary = "Draws a pipeline schedule, and gives its makespan, bubble and peak activations",
      .details =
          "NAME is gpipe, 1f1b, interleaved, zb-h1, zb-v, ssp or own. The command compiles a model of equal\n"
          "chunks and plays the plan. Each of a device's forward (F), input-gradient (B) and weight-gradient "
          "(W)\n"
          "work on one micro-batch costs 1. A digit is the last of the micro-batch's number, and small "
          "letters\n"
          "are a device's later chunks. Under ssp, the makespan is the time from one step's end to the next.",
      .operand = "NAME",
      .options = schedule_options,
      .run = draw_schedule};
}

}  // namespace weir::tool
