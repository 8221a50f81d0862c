#include <charconv>
#include <chrono>
#include <cstdint>
#include <fstream>
#include <string>

#include <weir/actors/cluster/resolve.hpp>
#include <weir/formats/file_descriptor.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

constexpr int highest_port = 65535;
constexpr int default_port = 29700;
constexpr std::chrono::seconds default_timeout{30};
constexpr std::chrono::seconds default_start_timeout{300};
constexpr std::chrono::seconds longest_timeout = std::chrono::days{7};
constexpr std::size_t shortest_secret = 16;
constexpr std::size_t longest_secret = 4096;

// From "gpu[07-09,12],login1" this takes "gpu07". A name may have several ranges.
std::string first_slurm_node(std::string_view list) {
  std::string name;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      name += list[at];
      continue;
    }
    const std::size_t close = list.find(']', at);
    const std::size_t end = list.find_first_not_of("0123456789", at + 1);
    if (close == std::string_view::npos || end == at + 1) {
      fail("SLURM_STEP_NODELIST is \"{}\", which is no list of nodes; set WEIR_ADDRESS to rank 0's host",
           list);
    }
    name += list.substr(at + 1, end - at - 1);
    at = close;
  }
  return name;
}

std::string address_for(const JobStart& start, const Variables& variables) {
  if (!variables("WEIR_ADDRESS").empty()) return std::string(variables("WEIR_ADDRESS"));
  if (start.process.local_count == start.process.count) return "127.0.0.1";
  std::string address(variables("MASTER_ADDR"));
  if (address.empty() && start.launcher == Launcher::srun)
    address = first_slurm_node(variables("SLURM_STEP_NODELIST"));
  if (address.empty()) {
    fail(
        "this host has {} of the job's {} processes, but nothing says where rank 0 is; set WEIR_ADDRESS to "
        "its host in every process{}",
        start.process.local_count, start.process.count,
        start.launcher == Launcher::mpirun ? " (mpirun -x WEIR_ADDRESS=HOST)" : "");
  }
  return address;
}

// From 20000 to 28999: below torchrun's usual ports, and those that Linux hands out. No port maps to itself.
int port_from_number(std::uint32_t number) { return static_cast<int>(20000 + number % 9000); }

int port_from_name(std::string_view name) {
  std::uint32_t hash = 2166136261;  // FNV-1a, which unlike std::hash is the same on every host.
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619;
  return port_from_number(hash);
}

int port_for(const JobStart& start, const Variables& variables) {
  if (const auto port = number_in(variables, "WEIR_PORT", 1, highest_port)) return *port;
  if (start.launcher == Launcher::none) return default_port;
  if (const auto port = number_in(variables, "MASTER_PORT", 1, highest_port)) {
    // torchrun itself listens there, and the next port is often another job's.
    const bool is_taken = variables("TORCHELASTIC_USE_AGENT_STORE") == "True";
    return is_taken ? port_from_number(static_cast<std::uint32_t>(*port)) : *port;
  }
  if (start.launcher == Launcher::srun)
    return port_from_name(fmt::format("{}.{}", variables("SLURM_JOB_ID"), variables("SLURM_STEP_ID")));
  if (start.launcher == Launcher::mpirun && !variables("PMIX_NAMESPACE").empty())
    return port_from_name(variables("PMIX_NAMESPACE"));
  return default_port;
}

std::string secret_from(const Variables& variables) {
  const std::string path(variables("WEIR_SECRET_FILE"));
  if (path.empty() || !variables("WEIR_SECRET").empty()) return std::string(variables("WEIR_SECRET"));
  std::ifstream file(path, std::ios::binary);
  std::string secret(longest_secret + 1, '\0');
  if (!file || file.read(secret.data(), std::ssize(secret)).bad())
    fail("WEIR_SECRET_FILE is \"{}\", which cannot be read: {}", path, errno_text());
  secret.resize(static_cast<std::size_t>(file.gcount()));
  if (secret.size() <= longest_secret) secret.erase(secret.find_last_not_of("\r\n") + 1);
  if (secret.empty())
    fail("WEIR_SECRET_FILE is \"{}\", which is empty; write the job's secret into it", path);
  return secret;
}

void check_secret(const ClusterOptions& options) {
  if (options.secret.size() > longest_secret) fail("the secret is longer than {} bytes", longest_secret);
  for (const std::string& address : {options.address, options.own_address}) {
    if (address.empty() || names_loopback(address) || options.secret.size() >= shortest_secret) continue;
    fail(
        "a job that listens on \"{}\", beyond loopback, needs a secret of at least {} bytes, but has {}; "
        "make one with `openssl rand -hex 32`, and give it to every process in WEIR_SECRET, or in a file "
        "that WEIR_SECRET_FILE names",
        address, shortest_secret, options.secret.empty() ? "none" : "a shorter one");
  }
}

std::chrono::milliseconds timeout_from(const Variables& variables, const char* name,
                                       std::chrono::milliseconds usual) {
  const std::string_view text = variables(name);
  if (text.empty()) return usual;
  double seconds = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), seconds).ptr;
  const bool is_in_range = seconds >= 0.001 && seconds <= static_cast<double>(longest_timeout.count());
  if (end != text.data() + text.size() || !is_in_range) {
    fail("{} is \"{}\", but must be a number of seconds from 0.001 to {}", name, text,
         longest_timeout.count());
  }
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

void check_option(const char* name, std::int64_t value, std::int64_t most) {
  if (value < 0 || value > most)
    fail("ClusterOptions::{} is {}, but must be from 0 to {}", name, value, most);
}

}  // namespace

ClusterOptions resolve(ClusterOptions options, const Variables& variables) {
  check_option("processes", options.processes, JobStart::max_processes);
  // A program that numbers its own processes is not the job that a launcher's variables describe.
  const JobStart start = options.processes == 0 ? find_job_start(variables) : JobStart{};
  if (options.processes == 0) {
    options.processes = start.process.count;
    options.rank = start.process.rank;
  }
  check_option("rank", options.rank, options.processes - 1);
  if (options.processes == 1) return options;

  constexpr std::chrono::milliseconds longest = longest_timeout;
  check_option("port", options.port, highest_port);
  check_option("timeout", options.timeout.count(), longest.count());
  check_option("start_timeout", options.start_timeout.count(), longest.count());

  if (options.address.empty()) options.address = address_for(start, variables);
  if (options.port == 0) options.port = port_for(start, variables);
  if (options.own_address.empty()) options.own_address = variables("WEIR_OWN_ADDRESS");
  if (options.secret.empty()) options.secret = secret_from(variables);
  if (options.timeout.count() == 0)
    options.timeout = timeout_from(variables, "WEIR_TIMEOUT", default_timeout);
  if (options.start_timeout.count() == 0)
    options.start_timeout = timeout_from(variables, "WEIR_START_TIMEOUT", default_start_timeout);
  if (options.devices_per_process == 0) options.devices_per_process = devices_per_process(variables);
  check_secret(options);
  return options;
}

}  // namespace weir::detail
