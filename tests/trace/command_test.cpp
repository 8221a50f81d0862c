// `weir trace`, and WEIR_TRACE.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "support/flows.hpp"
#include "support/process.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using support::occurrences;
using support::Outcome;
using support::run_program;

namespace {

constexpr const char* stored = WEIR_TEST_DATA "/mixed_v1.trace";

std::string output_of(std::vector<std::string> words) {
  words.insert(words.begin(), {"weir", "trace"});
  const Outcome outcome = run_program(words);
  CHECK(outcome.status == 0);
  CHECK(outcome.err == "");
  return outcome.out;
}

weir::Plan counting_plan(int last, const std::string& name = "end") {
  weir::Job job(name);
  const weir::NamedRange range = job.range(name);
  weir::sink(name, support::count_to(job, last), [](int) {});
  return weir::compile(job);
}

// While it lives, standard error goes to a file.
class ErrorCapture {
 public:
  ErrorCapture() {
    std::FILE* file = std::fopen(path_.c_str(), "we");
    dup2(fileno(file), STDERR_FILENO);
    std::fclose(file);
  }
  ErrorCapture(const ErrorCapture&) = delete;
  ErrorCapture& operator=(const ErrorCapture&) = delete;
  ~ErrorCapture() {
    dup2(original_, STDERR_FILENO);
    close(original_);
  }

  std::string text() const { return (std::ostringstream() << std::ifstream(path_).rdbuf()).str(); }

 private:
  support::TempFolder folder_;
  std::filesystem::path path_ = folder_.path() / "stderr";
  int original_ = dup(STDERR_FILENO);
};

}  // namespace

TEST_CASE("each trace command prints what the library gives") {
  const weir::Trace trace = weir::Trace::load(stored);
  CHECK(output_of({"summary", stored}) == to_string(trace.summary()));
  CHECK(output_of({"summary", "--json", stored}) == to_json(trace.summary()) + "\n");
  CHECK(output_of({"diff", stored, stored}) == weir::describe_difference(trace.summary(), trace.summary()));
  CHECK(output_of({"plans", stored}) == to_string(trace.plans().at(0)));
  CHECK(occurrences(output_of({"costs", stored}), "24  mixed/slow\n") == 1);

  const std::string json = output_of({"whatif", stored, "--faster", "slow=3", "--depth=count=9", "--replicas",
                                      "slow=4", "--cores", "3", "--json"});
  const double expected =
      trace
          .whatif(
              {.depths = {{"count", 9}}, .replicas = {{"slow", 4}}, .speedups = {{"slow", 3}}, .cores = 3})
          .speedup;
  CHECK(std::stod(json.substr(json.rfind(':') + 1)) == doctest::Approx(expected));

  const support::TempFolder folder;
  const std::string page = folder.path() / "report.html";
  CHECK(output_of({"report", stored, "-o", page}) == page + "\n");
  CHECK(std::filesystem::file_size(page) > 10'000);
}

TEST_CASE("a trace command gives status 2 for wrong usage and 1 for a failure") {
  const support::TempFolder folder;
  const std::string copy = folder.path() / "copy.trace";
  std::filesystem::copy_file(stored, copy);
  const std::vector<std::tuple<int, std::string, std::vector<std::string>>> cases{
      {2, "a change is needed", {"whatif", stored}},
      {2, "needs NAME=N;", {"whatif", stored, "--depth"}},
      {2, "NAME=NUMBER", {"whatif", stored, "--depth", "4"}},
      {2, "whole number", {"whatif", stored, "--depth", "count=2.5"}},
      {2, "positive number", {"whatif", stored, "--faster", "slow=nan"}},
      {2, "takes no value", {"summary", stored, "--json=yes"}},
      {2, "two files are needed", {"diff", stored}},
      {1, "no actor \"fast\"", {"whatif", stored, "--faster", "fast=2"}},
      {1, "the file is empty", {"summary", folder.write("empty")}},
      {1, "page.html: cannot make the file", {"report", stored, "-o", folder.path() / "no" / "page.html"}},
      {1, "the trace itself", {"report", copy, "-o", copy}}};
  for (auto [status, complaint, words] : cases) {
    words.insert(words.begin(), {"weir", "trace"});
    const Outcome outcome = run_program(words);
    INFO(outcome.err);
    CHECK(outcome.status == status);
    CHECK(outcome.out.empty());
    CHECK(occurrences(outcome.err, complaint) == 1);
  }
}

TEST_CASE("WEIR_TRACE traces each session of a program into a file of its own") {
  const support::TempFolder folder;
  // NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread at these times.
  setenv("WEIR_TRACE", (folder.path() / "run.trace").c_str(), 1);
  for (const int last : {3, 5}) weir::Session(counting_plan(last)).run_to_end();
  CHECK(weir::Trace::load(folder.path() / "run.trace").summary().firings == 6);
  CHECK(weir::Trace::load(folder.path() / "run.2.trace").summary().firings == 10);

  // The program's own trace takes over.
  {
    weir::Session session(counting_plan(4));
    session.start_trace({.path = folder.path() / "own.trace"});
    session.run_to_end();
    CHECK(session.stop_trace().firings == 8);
  }
  CHECK(weir::Trace::load(folder.path() / "run.3.trace").summary().defect.empty());

  const ErrorCapture errors;
  setenv("WEIR_TRACE", "/dev/full", 1);
  weir::Session(counting_plan(1)).run_to_end();
  unsetenv("WEIR_TRACE");
  // NOLINTEND(concurrency-mt-unsafe)
  CHECK(occurrences(errors.text(), "weir: /dev/full: the trace ends early") == 1);
}

TEST_CASE("a watchdog without a report or a log prints to standard error") {
  const ErrorCapture errors;
  weir::Job job("hang");
  weir::sink("wait", support::count_to(job, 1), [&](int) {
    for (int tries = 0; tries < 3000 && occurrences(errors.text(), "\"wait\": STUCK") == 0; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  });
  weir::Session(weir::compile(job), {.watchdog = {.timeout = std::chrono::milliseconds(10)}}).run_to_end();
  CHECK(occurrences(errors.text(), "\"wait\": STUCK") > 0);
}

TEST_CASE("any name stays text in what the trace commands print") {
  const support::TempFolder folder;
  const std::string name = "堰=\"\\</script>\n\x1b[2J\xff";
  const std::string path = folder.path() / "names.trace";
  weir::Session(counting_plan(3, name), {.trace = {.path = path}}).run_to_end();
  for (const char* command : {"summary", "costs", "plans"}) {
    const std::string text = output_of({command, path});
    CHECK(text.find_first_of("\x1b\xff") == std::string::npos);
    CHECK(occurrences(text, R"(堰="\</script>\x0a\x1b[2J\xff)") > 0);
  }
  CHECK(occurrences(output_of({"summary", path, "--json"}),
                    R"("name": "堰=\"\\\u003c/script\u003e\\x0a\\x1b[2J\\xff")") > 0);
  CHECK(output_of({"whatif", path, "--faster", name + "=2"}).starts_with("Predicted: "));
}
