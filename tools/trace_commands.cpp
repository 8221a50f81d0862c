#include <fmt/core.h>

#include <array>
#include <filesystem>

#include <weir/actors/trace.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/formats/text.hpp>

#include "command.hpp"
#include "units.hpp"

namespace weir::tool {
namespace {

using detail::trace::describe_seconds;

// The name may have equals signs of its own.
template <class Number>
void assign(std::map<std::string, Number>& values, std::string_view option, const std::string& text,
            Number (*parse)(std::string_view, std::string_view) = number_of<Number>) {
  const std::size_t sign = text.rfind('=');
  if (sign == std::string::npos)
    throw UsageError(fmt::format("{} needs NAME=NUMBER, not \"{}\"", option, text));
  values[text.substr(0, sign)] = parse(option, std::string_view(text).substr(sign + 1));
}

std::string summary(const Arguments& arguments) {
  const TraceSummary found = Trace::load(arguments.files[0]).summary();
  return arguments.options.contains("--json") ? to_json(found) + "\n" : to_string(found);
}

std::string whatif(const Arguments& arguments) {
  if (arguments.options.size() == arguments.options.count("--json"))
    throw UsageError("a change is needed; weir trace summary suggests some");
  WhatIf change;
  for (const auto& [option, value] : arguments.options) {
    if (option == "--depth") assign(change.depths, option, value);
    if (option == "--replicas") assign(change.replicas, option, value);
    if (option == "--faster") assign(change.speedups, option, value);
    if (option == "--cores") change.cores = number_of<int>(option, value);
    if (option == "--processes") change.processes = number_of<int>(option, value);
    if (option == "--bandwidth") change.bandwidth = bytes_per_second_of(option, value);
    if (option == "--latency") change.latency = seconds_of(option, value);
    if (option == "--item-size") assign(change.item_bytes, option, value, bytes_of);
  }
  const Prediction predicted = Trace::load(arguments.files[0]).whatif(change);
  const double traced = predicted.seconds * predicted.speedup;
  if (arguments.options.contains("--json"))
    return fmt::format(
        "{{\"wall_seconds\": {:.9g}, \"replayed_share\": {:.9g}, "
        "\"predicted_seconds\": {:.9g}, \"speedup\": {:.9g}}}\n",
        traced, predicted.replayed_share, predicted.seconds, predicted.speedup);
  return fmt::format("Predicted: {} instead of {}, which is {:.2f}x as fast.\n",
                     describe_seconds(predicted.seconds), describe_seconds(traced), predicted.speedup) +
         detail::trace::note_on_replay(predicted.replayed_share);
}

std::string compare(const Arguments& arguments) {
  const TraceSummary before = Trace::load(arguments.files[0]).summary();
  return describe_difference(before, Trace::load(arguments.files[1]).summary());
}

std::string output_of(const Arguments& arguments, const std::string& otherwise) {
  if (arguments.options.count("--output") > 1) throw UsageError("only one output can be given");
  return std::string(arguments.last("--output").value_or(otherwise));
}

std::string report(const Arguments& arguments) {
  const std::string path = output_of(arguments, arguments.files[0] + ".html");
  Trace::load(arguments.files[0]).write_report(path);
  return detail::printable(path) + "\n";
}

std::string merge(const Arguments& arguments) {
  const std::vector<std::filesystem::path> files(arguments.files.begin(), arguments.files.end());
  std::filesystem::path beside = files[0];
  if (beside.extension() == ".gz") beside.replace_extension();
  const std::string path =
      output_of(arguments, beside.replace_extension(".merged" + beside.extension().string()));
  (files.size() > 1 || arguments.options.contains("--alone") ? Trace::merge(files) : Trace::load(files[0]))
      .save(path);
  return detail::printable(path) + "\n";
}

std::string costs(const Arguments& arguments) {
  const Costs found = Trace::load(arguments.files[0]).costs();
  std::vector<std::vector<std::string>> rows{{"mean", "longest", "samples", "name"}};
  for (const auto* table : {&found.stages, &found.kernels}) {
    for (const auto& [name, cost] : *table)
      rows.push_back({describe_seconds(cost.seconds), describe_seconds(cost.longest_seconds),
                      std::to_string(cost.samples), name});
  }
  return detail::trace::table(rows, {0, 1, 2});
}

std::string plans(const Arguments& arguments) {
  std::string text;
  for (const Plan& plan : Trace::load(arguments.files[0]).plans())
    text += (text.empty() ? "" : "\n") + show(plan);
  return text;
}

constexpr Option json{"--json", "", "print one JSON object"};
constexpr std::array summary_options{json};
constexpr std::array whatif_options{
    Option{"--depth", "NAME=N", "give a register N slots"},
    Option{"--replicas", "NAME=N", "give a stage N replicas"},
    Option{"--faster", "NAME=X", "make an actor, or all on a stream, X times as fast"},
    Option{"--cores", "N", "let the pool use N cores"},
    Option{"--processes", "N", "deal the devices out to N hosts like the traced one"},
    Option{"--bandwidth", "RATE", "give each link this, such as 10Gb/s (bits) or 1.25GB/s (bytes)"},
    Option{"--latency", "TIME", "give each link this, one way, such as 50us"},
    Option{"--item-size", "NAME=SIZE", "say what a stage's items take on a link, such as 150kB"},
    json};
constexpr std::array merge_options{
    Option{"--output", "TRACE", "where to write it (default: run.merged.trace for run.trace)", "-o"},
    Option{"--alone", "", "take only the files given, even if that is one"}};
constexpr std::array report_options{
    Option{"--output", "PAGE", "where to write it (default: FILE.html)", "-o"}};

constexpr std::array trace_commands{
    Command{.name = "summary",
            .summary = "Says what limited a run, where its time went, and what to change",
            .details = "The text has the largest entries of each table, and the JSON has all.",
            .options = summary_options,
            .run = summary},
    Command{
        .name = "whatif",
        .summary = "Predicts the time of a run under a change, from its measured costs",
        .details =
            "Changes add up. For example:\n  weir trace whatif run.trace --replicas parse=2 --depth read=64\n"
            "  weir trace whatif run.trace --processes 4 --bandwidth 10Gb/s --latency 50us",
        .options = whatif_options,
        .run = whatif},
    Command{.name = "diff",
            .summary = "Says what got slower or faster from one run to another, and where",
            .details = "Changes of under 1% of the longer run are left out.",
            .files = 2,
            .operand = "BEFORE AFTER",
            .run = compare},
    Command{.name = "report",
            .summary = "Writes a page with the verdict, a timeline and the actor graph",
            .details = "The page needs no network. Its path is printed.",
            .options = report_options,
            .run = report},
    Command{
        .name = "merge",
        .summary = "Writes the traces of a job's processes as one, for Perfetto",
        .details =
            "One FILE brings in those of the other ranks beside it, as in the other commands. Several are\n"
            "merged as they are, even if ranks are missing. The path of the result is printed.",
        .files = Command::one_or_more,
        .operand = "FILE...",
        .options = merge_options,
        .run = merge},
    Command{.name = "costs",
            .summary = "Prints the measured cost of each stage and kernel",
            .details = "A program gives this table to the compiler as Trace::load(FILE).costs().",
            .run = costs},
    Command{.name = "plans",
            .summary = "Prints the plans that ran",
            .details = "They are shown as by weir plan show.",
            .run = plans},
};

}  // namespace

Command trace_command() {
  return {.name = "trace",
          .summary = "Explains a recorded run",
          .details =
              "To record one, run any program that uses weir with WEIR_TRACE=FILE. The file also opens in "
              "Perfetto.",
          .commands = trace_commands};
}

}  // namespace weir::tool
