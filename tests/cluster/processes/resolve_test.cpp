// What a process makes of the variables that launchers set.
#include <doctest/doctest.h>

#include <chrono>
#include <map>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

#include <weir/actors/cluster/resolve.hpp>
#include <weir/register/error.hpp>

#include "support/temp_folder.hpp"

using namespace std::chrono_literals;
using weir::ClusterOptions;
using weir::Process;

namespace {

// From "A=1 B=2", where the last value of a name counts.
weir::detail::Variables variables_in(const std::string& text) {
  std::map<std::string, std::string> values;
  std::istringstream words(text);
  for (std::string word; words >> word;)
    values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  return
      [values](const char* name) { return values.contains(name) ? std::string_view(values.at(name)) : ""; };
}

ClusterOptions resolved(const std::string& text, const ClusterOptions& options = {}) {
  return weir::detail::resolve(options, variables_in(text));
}

const std::string by_hand = "WEIR_PROCESSES=2 WEIR_RANK=1 ";
const std::string with_secret = "WEIR_SECRET=0123456789abcdef ";
const std::string by_torchrun =
    "WORLD_SIZE=4 RANK=3 LOCAL_WORLD_SIZE=2 LOCAL_RANK=1 MASTER_ADDR=head MASTER_PORT=29500 "
    "TORCHELASTIC_USE_AGENT_STORE=True ";
const std::string by_mpirun =
    "OMPI_COMM_WORLD_SIZE=6 OMPI_COMM_WORLD_RANK=4 OMPI_COMM_WORLD_LOCAL_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=2 "
    "PMIX_NAMESPACE=1471610881 ";
const std::string by_sbatch =
    "SLURM_JOB_ID=77 SLURM_NTASKS=11 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NODEID=0 ";
const std::string by_srun = by_sbatch +
                            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=11 SLURM_STEP_TASKS_PER_NODE=4(x2),3 "
                            "SLURM_STEP_NODELIST=gpu[07-09] SLURM_PROCID=9 SLURM_LOCALID=1 SLURM_NODEID=2 ";

}  // namespace

TEST_CASE("each launcher's variables give a process its place") {
  const std::vector<std::pair<std::string, Process>> table{
      {"", {0, 1, 0, 1}},
      {by_hand, {1, 2, 1, 2}},
      {by_hand + "WEIR_ADDRESS=127.0.0.9", {1, 2, 1, 2}},
      {by_hand + "WEIR_ADDRESS=head", {1, 2, 0, 1}},
      {by_torchrun, {3, 4, 1, 2}},
      {"WORLD_SIZE=4", {0, 1, 0, 1}},
      {"RANK=first", {0, 1, 0, 1}},
      {by_mpirun, {4, 6, 2, 3}},
      {by_srun, {9, 11, 1, 3}},
      {by_srun + "SLURM_NODEID=1 SLURM_PROCID=5", {5, 11, 1, 4}},
      {by_srun + "PMI_SIZE=11 PMI_RANK=9", {9, 11, 1, 3}},
      {by_sbatch, {0, 1, 0, 1}},
      {by_srun + "SLURM_STEP_ID=4294967290", {0, 1, 0, 1}},  // The shell of salloc.
      {by_srun + "PMI_SIZE=8 PMI_RANK=6 MPI_LOCALNRANKS=4 MPI_LOCALRANKID=2", {6, 8, 2, 4}},
      {by_srun + by_mpirun, {4, 6, 2, 3}},
      {by_srun + by_torchrun, {3, 4, 1, 2}},
      {by_torchrun + "WEIR_PROCESSES=1", {0, 1, 0, 1}},
  };
  for (const auto& row : table) {
    INFO(row.first);
    CHECK(weir::detail::find_job_start(variables_in(row.first)).process == row.second);
  }
}

TEST_CASE("rank 0 is found where the launcher puts it") {
  const std::vector<std::pair<std::string, std::string>> table{
      {by_hand, "127.0.0.1"},
      {by_torchrun, "head"},
      {by_torchrun + "LOCAL_WORLD_SIZE=4", "127.0.0.1"},
      {by_torchrun + "LOCAL_WORLD_SIZE=4 WEIR_ADDRESS=10.1.1.1", "10.1.1.1"},
      {by_mpirun + "MASTER_ADDR=head", "head"},
      {by_srun, "gpu07"},
      {by_srun + "SLURM_STEP_NODELIST=login,gpu[1-2]", "login"},
      {by_srun + "SLURM_STEP_NODELIST=n[3,5-6],m1", "n3"},
      {by_srun + "SLURM_STEP_NODELIST=rack[2-3]-node[010-012].ib,x", "rack2-node010.ib"},
      {by_srun + "SLURM_STEP_TASKS_PER_NODE=11 SLURM_NODEID=0", "127.0.0.1"},
  };
  for (const auto& row : table) {
    INFO(row.first);
    CHECK(resolved(with_secret + row.first).address == row.second);
  }
}

TEST_CASE("the ranks of a job agree on a port that its neighbours do not take") {
  const auto port = [](const std::string& text) {
    return resolved(with_secret + "MASTER_ADDR=head " + text).port;
  };
  CHECK(port(by_hand) == 29700);
  CHECK(port(by_torchrun + "WEIR_PORT=1234") == 1234);
  CHECK(port(by_torchrun) == 22500);
  CHECK(port(by_torchrun + "MASTER_PORT=29501") == 22501);
  CHECK(port(by_torchrun + "TORCHELASTIC_USE_AGENT_STORE=False") == 29500);
  CHECK(port(by_srun) == port(by_srun + "SLURM_PROCID=0 SLURM_NODEID=0"));
  CHECK(port(by_srun) != port(by_srun + "SLURM_STEP_ID=1"));
  CHECK(port(by_srun) != port(by_srun + "SLURM_JOB_ID=78"));
  CHECK(port(by_mpirun) == port(by_mpirun + "OMPI_COMM_WORLD_RANK=0"));
  CHECK(port(by_mpirun) != port(by_mpirun + "PMIX_NAMESPACE=1471676417"));
}

TEST_CASE("options outrank variables and variables outrank defaults") {
  const support::TempFolder folder;
  const std::string all = by_hand + "WEIR_ADDRESS=head WEIR_PORT=5 WEIR_OWN_ADDRESS=me WEIR_TIMEOUT=0.25 " +
                          "WEIR_START_TIMEOUT=7 WEIR_DEVICES_PER_PROCESS=4 WEIR_SECRET_FILE=" +
                          folder.write("secret", "sixteen or more bytes\r\n").string();
  const auto fields = [](const ClusterOptions& o) {
    return std::tuple(o.processes, o.rank, o.address, o.port, o.own_address, o.secret, o.start_timeout,
                      o.timeout, o.devices_per_process);
  };
  CHECK(fields(resolved(by_hand)) == fields({2, 1, "127.0.0.1", 29700, "", "", 300s, 30s, 0}));
  CHECK(fields(resolved(all)) == fields({2, 1, "head", 5, "me", "sixteen or more bytes", 7s, 250ms, 4}));
  const ClusterOptions own{3, 2, "localhost", 6, "127.0.0.2", "short", 1s, 2s, 1};
  CHECK(fields(resolved(all, own)) == fields(own));
  CHECK(resolved(by_torchrun, {.processes = 2}).address == "127.0.0.1");
}

TEST_CASE("one process ignores the other variables") {
  const std::string nonsense = "WEIR_PORT=x WEIR_TIMEOUT=x WEIR_SECRET_FILE=/missing WEIR_ADDRESS=head ";
  CHECK(resolved(nonsense).processes == 1);
  CHECK(resolved(nonsense + "WORLD_SIZE=1 RANK=0 LOCAL_RANK=x").processes == 1);
  CHECK(resolved(nonsense + "WEIR_PROCESSES=x", {.processes = 1}).processes == 1);
}

TEST_CASE("a bad variable is named with what to do") {
  const std::vector<std::pair<std::string, const char*>> table{
      {"WEIR_PROCESSES=two", "WEIR_PROCESSES is \"two\", but must be a whole number from 1 to 1024"},
      {"WEIR_PROCESSES=2", "WEIR_RANK is not set"},
      {"WEIR_RANK=1", "WEIR_PROCESSES is not"},
      {by_hand + "WEIR_RANK=2", "from 0 to 1"},
      {by_torchrun + "LOCAL_RANK=2", "LOCAL_RANK is \"2\""},
      {by_hand + "WEIR_PORT=65536", "WEIR_PORT"},
      {by_hand + "WEIR_TIMEOUT=5s", "number of seconds"},
      {by_hand + "WEIR_START_TIMEOUT=nan", "number of seconds"},
      {by_hand + "WEIR_DEVICES_PER_PROCESS=-1", "WEIR_DEVICES_PER_PROCESS"},
      {by_hand + "WEIR_SECRET_FILE=/no/such/file", "No such file"},
      {by_hand + "WEIR_SECRET_FILE=/", "Is a directory"},
      {by_hand + "WEIR_SECRET_FILE=/dev/null", "empty"},
      {by_hand + "WEIR_SECRET_FILE=/dev/zero", "longer than 4096"},
      {by_hand + "WEIR_OWN_ADDRESS=10.0.0.2", "but has none"},
      {by_hand + "WEIR_ADDRESS=127.example.org", "but has none"},
      {by_torchrun + "WEIR_SECRET=short", "at least 16 bytes"},
      {by_mpirun, "mpirun -x WEIR_ADDRESS=HOST"},
      {by_srun + "SLURM_STEP_NODELIST=gpu[07", "no list of nodes"},
      {by_srun + "SLURM_STEP_TASKS_PER_NODE=4(x2)", "for node 2"},
      {by_srun + "SLURM_STEP_TASKS_PER_NODE=4(x", "SLURM_STEP_TASKS_PER_NODE"},
  };
  for (const auto& row : table) {
    INFO(row.first);
    CHECK_THROWS_WITH_AS(resolved(row.first), doctest::Contains(row.second), weir::Error);
  }
  CHECK_THROWS_WITH_AS(resolved("", {.processes = 2, .rank = 2}),
                       "ClusterOptions::rank is 2, but must be from 0 to 1", weir::Error);
}
