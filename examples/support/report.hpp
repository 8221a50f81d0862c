#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace example {

/// What a training example says when it ends. In a job of several processes, the memory is rank 0's.
struct Report {
  double ms_per_step = 0;
  std::int64_t batch = 0;
  double loss = 0;
  std::optional<double> accuracy;
  std::size_t planned_bytes = 0;
  /// How much the process's own memory grew while the session ran.
  std::size_t session_bytes = 0;
  /// The text that a language model wrote, in any bytes.
  std::optional<std::string> sample{};
};

/// Prints it in words, and then, if `json`, as one JSON object on the last line.
void print(const Report& report, bool json);

/// The process's resident memory now, without the code and other files that it has mapped.
std::size_t private_bytes();
/// How much that has grown since it was `before`, or 0.
std::size_t private_bytes_since(std::size_t before);

}  // namespace example
