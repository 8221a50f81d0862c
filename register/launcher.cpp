#include <arpa/inet.h>
#include <netinet/in.h>

#include <array>
#include <charconv>
#include <string>

#include <weir/register/device.hpp>
#include <weir/register/fail.hpp>
#include <weir/register/launcher.hpp>

namespace weir::detail {
namespace {

// The names of a launcher's variables.
struct Convention {
  Launcher launcher;
  const char* count;
  const char* rank;
  const char* local_count;
  const char* local_rank;
  const char* proof;  // Must be set too, where the count's name is used by others.
};

// Innermost first, since each of these may be started by a later one, and inherits its variables. MPICH's
// mpirun starts itself with srun, which in turn may set PMI_SIZE.
constexpr std::array<Convention, 6> conventions{{
    {Launcher::weir, "WEIR_PROCESSES", "WEIR_RANK", "WEIR_LOCAL_PROCESSES", "WEIR_LOCAL_RANK", nullptr},
    {Launcher::torchrun, "WORLD_SIZE", "RANK", "LOCAL_WORLD_SIZE", "LOCAL_RANK", "RANK"},
    {Launcher::mpirun, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK", nullptr},
    {Launcher::mpirun, "PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {Launcher::srun, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_LOCALID",
     nullptr},
    {Launcher::mpirun, "PMI_SIZE", "PMI_RANK", "PMI_LOCAL_SIZE", "PMI_LOCAL_RANK", nullptr},
}};

template <class Number>
bool take_number(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(static_cast<std::size_t>(end - text.data()));
  return error == std::errc{};
}

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Slurm also numbers a batch script and the shell of salloc as steps, from the top of the range.
bool is_in_srun_step(const Variables& variables) {
  constexpr std::uint32_t last_ordinary_step = 0xfffffff0;
  std::string_view text = variables("SLURM_STEP_ID");
  std::uint32_t step = 0;
  return take_number(text, step) && step <= last_ordinary_step;
}

bool applies(const Convention& convention, const Variables& variables) {
  if (variables(convention.count).empty()) return false;
  if (convention.launcher == Launcher::srun) return is_in_srun_step(variables);
  return convention.proof == nullptr || !variables(convention.proof).empty();
}

// Slurm writes the counts of all the nodes: "4(x2),3" stands for 4, 4 and 3.
std::optional<int> tasks_on_node(const Variables& variables, const char* name, int count) {
  std::string_view rest = variables(name);
  if (rest.empty()) return std::nullopt;
  const int node = number_in(variables, "SLURM_NODEID", 0, count - 1).value_or(0);
  for (int to_skip = node, tasks = 0; take_number(rest, tasks) && tasks >= 1 && tasks <= count;) {
    int nodes = 1;
    if (take_prefix(rest, "(x") && (!take_number(rest, nodes) || nodes < 1 || !take_prefix(rest, ")"))) break;
    if (!rest.empty() && !take_prefix(rest, ",")) break;
    if (to_skip < nodes) return tasks;
    to_skip -= nodes;
  }
  fail("{} is \"{}\", but must give from 1 to {} tasks for node {}, in the form 4(x2),3", name,
       variables(name), count, node);
}

bool is_told_of_other_hosts(const Variables& variables) {
  std::string_view address = variables("WEIR_ADDRESS");
  if (address.empty()) address = variables("MASTER_ADDR");
  return !address.empty() && !names_loopback(address);
}

Process read_process(const Convention& names, const Variables& variables) {
  const int count = number_in(variables, names.count, 1, JobStart::max_processes).value();
  if (count == 1) return {};
  const std::optional<int> rank = number_in(variables, names.rank, 0, count - 1);
  if (!rank) {
    fail("{} is {}, but {} is not set; give each process its own, from 0 to {}", names.count, count,
         names.rank, count - 1);
  }
  const std::optional<int> local_count = names.launcher == Launcher::srun
                                             ? tasks_on_node(variables, names.local_count, count)
                                             : number_in(variables, names.local_count, 1, count);
  const std::optional<int> local_rank =
      number_in(variables, names.local_rank, 0, local_count.value_or(count) - 1);
  if (local_count) return {*rank, count, local_rank.value_or(*rank % *local_count), *local_count};
  if (!is_told_of_other_hosts(variables)) return {*rank, count, *rank, count};
  return {*rank, count, local_rank.value_or(0), local_rank.value_or(0) + 1};
}

}  // namespace

std::optional<int> number_in(const Variables& variables, const char* name, int least, int most) {
  std::string_view rest = variables(name);
  if (rest.empty()) return std::nullopt;
  int number = 0;
  if (!take_number(rest, number) || !rest.empty() || number < least || number > most)
    fail("{} is \"{}\", but must be a whole number from {} to {}", name, variables(name), least, most);
  return number;
}

bool names_loopback(std::string_view address) {
  const std::string text(address);
  in_addr four{};
  if (inet_pton(AF_INET, text.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24U == IN_LOOPBACKNET;
  return address == "localhost" || address == "::1";
}

JobStart find_job_start(const Variables& variables) {
  if (!variables("WEIR_RANK").empty() && variables("WEIR_PROCESSES").empty())
    fail("WEIR_RANK is set, but WEIR_PROCESSES is not; set it to the number of processes in the job");
  for (const Convention& convention : conventions) {
    if (applies(convention, variables))
      return {convention.launcher, read_process(convention, variables), convention.rank};
  }
  return {};
}

int devices_per_process(const Variables& variables) {
  return number_in(variables, "WEIR_DEVICES_PER_PROCESS", 0, Device::max_index + 1).value_or(0);
}

}  // namespace weir::detail
