#pragma once

#include <string>
#include <vector>

#include "descriptor.hpp"

namespace weir::tool {

struct LabelledPipe {
  Descriptor from;
  int to = -1;
  std::string label;
};

/// Copies whole lines, each after its pipe's label, until all the pipes have ended. A line is broken after
/// 64 KiB, and a last one is completed. A pipe whose lines cannot be written is closed, so that its writer
/// fares as it would have without the relay. SIGPIPE must be blocked.
void relay_lines(std::vector<LabelledPipe> pipes);

}  // namespace weir::tool
