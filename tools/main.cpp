// The `weir` command.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <stdexcept>
#include <system_error>
#include <vector>

#include <weir/formats/text.hpp>

#include "command.hpp"

namespace weir::tool {
namespace {

using Words = std::span<const std::string_view>;

bool asks_for_help(std::string_view word) { return word == "--help" || word == "-h"; }

// `path` is the words that lead to the command, such as "weir plan".
std::string help_of(const Command& command, const std::string& path) {
  std::string text =
      fmt::format("Usage: {} {}{}\n{}.\n", path, command.run ? command.operand : "COMMAND ...",
                  command.options.empty() || command.takes_program ? "" : " [OPTION...]", command.summary);
  if (!command.commands.empty()) text += "\nCommands, each with a --help of its own:\n";
  for (const Command& inner : command.commands)
    text += fmt::format("  {:<12}{}\n", inner.name, inner.summary);
  if (!command.options.empty()) text += "\nOptions:\n";
  for (const Option& option : command.options) {
    const std::string names = fmt::format("{}{}{} {}", option.short_name,
                                          option.short_name.empty() ? "" : ", ", option.name, option.value);
    text += fmt::format("  {:<22}{}\n", names, option.summary);
  }
  return fmt::format("{}\n{}\n", text, command.details);
}

// Takes the option at the front of `words`, with its value after a space or an equals sign.
void take_option(const Command& command, Words& words, Arguments& arguments) {
  const std::string_view word = words.front();
  const std::string_view name = word.substr(0, word.find('='));
  const auto option = std::ranges::find_if(
      command.options, [&](const Option& known) { return name == known.name || name == known.short_name; });
  if (option == command.options.end()) throw UsageError(fmt::format("there is no option {}", word));
  std::string_view value;
  if (name != word) {
    if (option->value.empty()) throw UsageError(fmt::format("{} takes no value", name));
    value = word.substr(name.size() + 1);
  } else if (!option->value.empty()) {
    words = words.subspan(1);
    if (words.empty()) throw UsageError(fmt::format("{} needs {}", name, option->value));
    value = words.front();
  }
  arguments.options.emplace(option->name, value);
}

std::string run_on_files(const Command& command, const std::string& path, Words words) {
  Arguments arguments;
  for (bool takes_options = true; !words.empty(); words = words.subspan(1)) {
    if (!takes_options || !words.front().starts_with('-')) {
      arguments.files.emplace_back(words.front());
      if (command.takes_program) takes_options = false;
    } else if (asks_for_help(words.front())) {
      return help_of(command, path);
    } else if (words.front() == "--") {
      takes_options = false;
    } else {
      take_option(command, words, arguments);
    }
  }
  if (command.takes_program || command.files == Command::one_or_more) {
    if (arguments.files.empty())
      throw UsageError(command.takes_program ? "a program is needed" : "a file is needed");
    return command.run(arguments);
  }
  if (arguments.files.size() != command.files && command.files == 1 && command.operand != "FILE")
    throw UsageError(fmt::format("one {} is needed, not {}", command.operand, arguments.files.size()));
  if (arguments.files.size() != command.files)
    throw UsageError(fmt::format("{} needed, not {}", command.files == 2 ? "two files are" : "one file is",
                                 arguments.files.size()));
  return command.run(arguments);
}

const Command& inner_command(const Command& command, Words words) {
  if (words.empty()) throw UsageError("a command is needed");
  const auto inner = std::ranges::find(command.commands, words.front(), &Command::name);
  if (inner != command.commands.end()) return *inner;
  throw UsageError(
      fmt::format("there is no {} {}", words.front().starts_with('-') ? "option" : "command", words.front()));
}

std::string dispatch(const Command& outermost, Words words) {
  std::string path = "weir";
  try {
    const Command* command = &outermost;
    for (; !command->run; words = words.subspan(1)) {
      if (!words.empty() && asks_for_help(words.front())) return help_of(*command, path);
      command = &inner_command(*command, words);
      path += fmt::format(" {}", command->name);
    }
    return run_on_files(*command, path, words);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("{}; see {} --help", error.what(), path));
  }
}

std::string output_for(Words words) {
  if (!words.empty() && words.front() == "--version") return "weir " WEIR_VERSION "\n";
  const std::array commands{checkpoint_command(), launch_command(), plan_command(), schedule_command(),
                            trace_command()};
  return dispatch(
      {.summary = "Starts the jobs of the weir dataflow library, and works with its files",
       .details = "--version prints the version.\n"
                  "Exit status: 0 done; 1 failed, with the cause on standard error; 2 wrong usage.",
       .commands = commands},
      words);
}

}  // namespace
}  // namespace weir::tool

int main(int argc, char** argv) {
  try {
    const std::string output = weir::tool::output_for(std::vector<std::string_view>(argv + 1, argv + argc));
    if (std::fputs(output.c_str(), stdout) == EOF || std::fflush(stdout) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weir: %s\n", weir::detail::printable(error.what()).c_str());
    if (const auto* failure = dynamic_cast<const weir::tool::Failure*>(&error)) return failure->status;
    return dynamic_cast<const weir::tool::UsageError*>(&error) ? 2 : 1;
  }
}
