#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace example {

/// Wrong usage, which ends the program with status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A program's flags. Each writes to a variable, whose value beforehand is the default.
class CommandLine {
 public:
  CommandLine(std::string program, std::string summary);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  void flag(const char* name, bool& value, const char* help);
  void number(const char* name, std::int64_t& value, std::int64_t least, std::int64_t most, const char* help);
  void real(const char* name, double& value, double least, double most, const char* help);
  /// Any text if there are no `choices`.
  void text(const char* name, const char* placeholder, std::string& value, const char* help,
            const std::vector<std::string>& choices = {});
  /// Takes the arguments that are not flags, from `least` to `most` of them. `usage` names them in --help.
  void positional(std::string usage, std::vector<std::string>& values, std::size_t least, std::size_t most);

  /// Parses the arguments, answers --help, calls `body`, and reports what it throws. Returns the exit status.
  /// In a job of several processes, only rank 0 keeps its standard output.
  int run(int argc, const char* const* argv, const std::function<void()>& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace example
