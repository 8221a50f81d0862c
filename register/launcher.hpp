#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include <weir/register/environment.hpp>
#include <weir/register/process.hpp>

namespace weir::detail {

/// Looks up environment variables, as `environment` does.
using Variables = std::function<std::string_view(const char* name)>;

/// Nothing if the variable is not set. Throws `Error` unless it is a whole number in the range.
std::optional<int> number_in(const Variables& variables, const char* name, int least, int most);

/// Whether the text names this host's loopback interface. It asks no name server.
bool names_loopback(std::string_view address);

enum class Launcher : std::uint8_t { none, weir, torchrun, mpirun, srun };

/// How this process was started.
struct JobStart {
  static constexpr int max_processes = 1024;

  Launcher launcher = Launcher::none;
  Process process;
  /// The variable that gave the rank.
  const char* rank_variable = "";
};

/// Throws `Error` for a bad value. Once it finds that there is one process, it reads no further.
JobStart find_job_start(const Variables& variables = environment);

/// WEIR_DEVICES_PER_PROCESS, or 0.
int devices_per_process(const Variables& variables = environment);

}  // namespace weir::detail
