#pragma once

#include <fmt/core.h>

#include <charconv>
#include <concepts>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <weir/graph/plan.hpp>

namespace weir::tool {

struct Option {
  std::string_view name;
  std::string_view value;  ///< What it takes, for the help; empty for a flag.
  std::string_view summary;
  std::string_view short_name{};
};

struct Arguments {
  std::vector<std::string> files;
  /// By name, in the order given.
  std::multimap<std::string_view, std::string> options;

  /// The last value that the option was given.
  std::optional<std::string_view> last(std::string_view option) const {
    const auto [first, end] = options.equal_range(option);
    if (first == end) return std::nullopt;
    return std::prev(end)->second;
  }
};

/// Ends the program with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Ends the program with a status of its own.
struct Failure : std::runtime_error {
  Failure(const std::string& cause, int exit_status) : std::runtime_error(cause), status(exit_status) {}

  int status;
};

template <class Number>
Number number_of(std::string_view option, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !(number > 0))
    throw UsageError(fmt::format("{} needs a positive {}number, not \"{}\"", option,
                                 std::integral<Number> ? "whole " : "", text));
  return number;
}

inline int count_of(std::string_view option, std::string_view text, int most) {
  const int count = number_of<int>(option, text);
  if (count > most) throw UsageError(fmt::format("{} must be from 1 to {}, not {}", option, most, count));
  return count;
}

/// A word of the command line: either a group of further commands, or one that runs on files.
struct Command {
  static constexpr std::size_t one_or_more = -1;

  std::string_view name;
  std::string_view summary;
  /// The rest of its help.
  std::string_view details;
  std::span<const Command> commands;
  std::size_t files = 1;
  /// What the help calls the words that it takes.
  std::string_view operand = "FILE";
  /// Whether those are a program and its arguments, in any number. Its own options then end at the first.
  bool takes_program = false;
  std::span<const Option> options;
  /// Returns what to print, or throws.
  std::string (*run)(const Arguments& arguments) = nullptr;
};

Command checkpoint_command();
Command launch_command();
Command plan_command();
Command schedule_command();
Command trace_command();

/// The plan as text, with its names made printable.
std::string show(const Plan& plan);

}  // namespace weir::tool
