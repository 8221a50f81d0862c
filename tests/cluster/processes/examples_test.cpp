// The examples under `weir launch`.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <csignal>
#include <filesystem>

#include <weir/formats/checkpoint.hpp>

#include "child.hpp"

using support::Child;
using support::contains;
using support::Words;
using support::operator+;  // NOLINT(misc-unused-using-decls): it is used as an operator.

namespace {

const Words mlp{"weir-mlp", "--synthetic", "--json"};
const Words gpt{"weir-gpt", "--synthetic", "--json", "--layers=4", "--width=16", "--context=8", "--batch=4"};

Words on(int processes) { return {"weir", "launch", "-n", std::to_string(processes)}; }

// From the last line, which is rank 0's. The others say nothing.
std::string result_of(Child& job, const std::string& name) {
  REQUIRE_MESSAGE(job.wait() == 0, job.err());
  const std::string out = job.out();
  INFO(out);
  CHECK_FALSE(contains(out, "[1] "));
  const std::string line = out.substr(out.rfind('\n', out.size() - 2) + 1);
  REQUIRE((line.starts_with('{') && contains(line, name)));
  return line.substr(line.find(name) + name.size() + 3);
}

double loss_of(const Words& command) {
  Child job(command);
  return std::stod(result_of(job, "loss"));
}

void check_every_cut(const Words& program) {
  const double whole = loss_of(program + Words{"--stages=1"});
  const std::vector<std::pair<int, Words>> cuts{{2, {"--stages=2"}},
                                                {2, {"--replicas=2"}},
                                                {2, {"--tensor-parallel=2"}},
                                                {2, {"--stages=2", "--replicas=2", "--zero=0"}},
                                                {2, {"--stages=2", "--replicas=2", "--zero=1"}},
                                                {4, {"--stages=4"}},
                                                {4, {"--replicas=2", "--tensor-parallel=2"}},
                                                {4, {"--stages=2", "--replicas=2", "--tensor-parallel=2"}}};
  for (const auto& cut : cuts) {
    INFO(fmt::format("{} processes, {}", cut.first, fmt::join(cut.second, " ")));
    CHECK(loss_of(on(cut.first) + program + cut.second) == doctest::Approx(whole).epsilon(1e-5));
  }
}

// Far more than are done when the test acts on the first checkpoint.
Words long_training(const std::string& folder) {
  return gpt + Words{"--steps=1000000000", "--checkpoint", folder, "--checkpoint-seconds=1"};
}

int steps_in(const std::string& checkpoint) {
  const std::string manifest = support::text_of(checkpoint + "/weir-checkpoint.json");
  const std::size_t field = manifest.find("\"steps\"");
  REQUIRE(field != std::string::npos);
  return std::stoi(manifest.substr(manifest.find(':', field) + 1));
}

// Resumes on `processes` for three more steps, and compares that with a run that was never broken.
void check_resumes(const std::string& folder, int processes) {
  const Words steps{fmt::format("--steps={}", steps_in(folder) + 3)};
  CHECK(loss_of(on(processes) + gpt + steps + Words{"--checkpoint", folder}) ==
        doctest::Approx(loss_of(gpt + steps)).epsilon(1e-4));
}

}  // namespace

TEST_CASE("the MLP has the loss of one process on two and on four") {
  check_every_cut(mlp + Words{"--steps=3"});
}

TEST_CASE("the GPT has the loss of one process on two and on four") {
  check_every_cut(gpt + Words{"--steps=3"});
}

TEST_CASE("the GPT writes the sample of one process on two") {
  const Words writing = gpt + Words{"--steps=2", "--tokens=12", "--temperature=0"};
  Child alone(writing);
  const std::string sample = result_of(alone, "sample");
  for (const char* cut : {"--stages=2", "--replicas=2"}) {
    Child job(on(2) + writing + Words{cut});
    CHECK(result_of(job, "sample") == sample);
  }
}

TEST_CASE("the ResNet trains and classifies on two processes") {
  const support::TempFolder folder;
  const Words training{"weir-resnet", "train",     "--synthetic", "--model=tiny",
                       "--size=32",   "--steps=2", "--stages=2",  "--json"};
  const std::string weights = folder.path() / "weights";
  CHECK(loss_of(on(2) + training + Words{"--output", weights}) ==
        doctest::Approx(loss_of(training)).epsilon(1e-5));
  Child job(on(2) + Words{"weir-resnet", "classify", "--synthetic", "--weights", weights, "--steps=2",
                          "--stages=2", "--json"});
  CHECK(std::stod(result_of(job, "ms_per_step")) > 0);
}

TEST_CASE("only rank 0 writes a pipeline's output file") {
  const support::TempFolder folder;
  const std::string text(300'000, 'w');
  const std::string packed = folder.path() / "text.gz";
  Child job(on(3) + Words{"weir-gzip", folder.write("text", text), packed});
  REQUIRE_MESSAGE(job.wait() == 0, job.err());
  Child unpacking({"gzip", "--decompress", "--stdout", packed});
  CHECK(unpacking.wait() == 0);
  CHECK((unpacking.out() == text));
}

TEST_CASE("Ctrl-C saves a job of two processes and it resumes on three") {
  const support::TempFolder folder;
  const std::string checkpoint = folder.path() / "checkpoint";
  Child job(on(2) + long_training(checkpoint));
  REQUIRE(support::eventually([&] { return weir::has_checkpoint(checkpoint) || job.has_ended(); }));
  job.send(SIGINT);
  CHECK(job.wait() == -SIGINT);
  CHECK(job.err() == "\nStopped, and saved to " + checkpoint + ". The same command goes on from there.\n");
  check_resumes(checkpoint, 3);
}

TEST_CASE("a job that loses a process restarts from its last checkpoint") {
  const support::TempFolder folder;
  const std::string checkpoint = folder.path() / "checkpoint";
  const Words noting_id{"sh", "-c", R"(echo $$ >"$0/$WEIR_RANK"; exec "$@")", folder.path()};
  Child job(on(2) + Words{"--restarts=1"} + noting_id + long_training(checkpoint));
  REQUIRE(support::eventually([&] { return weir::has_checkpoint(checkpoint) || job.has_ended(); }));
  REQUIRE_MESSAGE(!job.has_ended(), job.err());
  REQUIRE(kill(std::stoi(support::text_of(folder.path() / "1")), SIGKILL) == 0);
  REQUIRE_MESSAGE(job.prints("Resuming from"), job.err());
  const int resumed_at = steps_in(checkpoint);
  REQUIRE(support::eventually([&] { return steps_in(checkpoint) > resumed_at || job.has_ended(); }));
  job.send(SIGTERM);
  CHECK(job.wait() == -SIGTERM);
  CHECK_MESSAGE(contains(job.err(), "weir: rank 1 was ended by signal 9 (Killed); restart 1 of 1\n"),
                job.err());
  check_resumes(checkpoint, 2);
}
