#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "support/temp_folder.hpp"

namespace support {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

/// Asks again and again, for two minutes at most.
bool eventually(const std::function<bool()>& holds);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Empty if there is no such file.
std::string text_of(const std::filesystem::path& file);

/// A program that runs beside the test, as the leader of a session. It is killed with its handle, or with the
/// test.
class Child {
 public:
  struct Options {
    /// As NAME=VALUE, on top of the test's own.
    Words variables{};
    /// A terminal becomes the child's controlling one.
    std::filesystem::path input = "/dev/null";
    /// A descriptor of the network namespace to run in.
    int network = -1;
  };

  /// A bare name is looked for among the project's programs, and then on the PATH.
  Child(Words command, const Options& options);
  explicit Child(Words command) : Child(std::move(command), Options{}) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t id() const { return id_; }
  void send(int signal) const;
  bool has_ended();
  /// Gives its exit status, or minus the signal that ended it. Throws if it does not end.
  int wait();

  /// What it has written so far.
  std::string out() const { return text_of(folder_.path() / "out"); }
  std::string err() const { return text_of(folder_.path() / "err"); }
  /// Waits until the text is in its standard output, or it has ended.
  bool prints(std::string_view text);

 private:
  TempFolder folder_;
  pid_t id_ = 0;
  int status_ = 0;
  bool has_ended_ = false;
};

}  // namespace support
