// `weir launch`, with shell scripts for ranks.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <set>
#include <sstream>

#include "child.hpp"

using support::Child;
using support::contains;
using support::eventually;
using support::Words;
using support::operator+;  // NOLINT(misc-unused-using-decls): it is used as an operator.

namespace {

// The script runs in the folder, and finds its rank in R. `await FILE` waits for that file.
Words launching(const Words& options, const std::string& script, const support::TempFolder& folder) {
  const std::string prelude =
      R"(cd "$0"; R=$WEIR_RANK; await() { until [ -e "$1" ]; do sleep 0.02; done; }; )";
  return Words{"weir", "launch"} + options + Words{"--", "sh", "-c", prelude + script, folder.path()};
}

Words sorted_lines(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  std::ranges::sort(lines);
  return lines;
}

struct Launching {
  support::TempFolder folder;

  std::string file(const char* name) const { return support::text_of(folder.path() / name); }
  bool gets_lines(const char* name, std::size_t count) const {
    return eventually([&] { return sorted_lines(file(name)).size() >= count; });
  }

  // The letters that /proc has for the processes in the file "ids". A zombie is as good as gone.
  std::string states() const {
    std::string letters;
    for (const std::string& id : sorted_lines(file("ids"))) {
      const std::string stat = support::text_of("/proc/" + id + "/stat");
      if (!stat.empty() && stat[stat.rfind(')') + 2] != 'Z') letters += stat[stat.rfind(')') + 2];
    }
    return letters;
  }
};

// Each rank lists itself, a child, and a child that has left its session.
const std::string with_family =
    "echo $$ >>ids; sleep 500 & echo $! >>ids; setsid sh -c 'echo $$ >>ids; exec sleep 500' & ";

}  // namespace

TEST_CASE_FIXTURE(Launching, "launch labels the lines of every rank but the first") {
  Child job(launching({"-n", "3"}, "echo out $R of $WEIR_PROCESSES; echo err $WEIR_LOCAL_RANK >&2", folder));
  CHECK(job.wait() == 0);
  CHECK(sorted_lines(job.out()) == Words{"[1] out 1 of 3", "[2] out 2 of 3", "out 0 of 3"});
  CHECK(sorted_lines(job.err()) == Words{"[1] err 1", "[2] err 2", "err 0"});
}

TEST_CASE_FIXTURE(Launching, "launch joins partial lines and breaks endless ones and keeps every byte") {
  Child job(launching({"-n", "2"}, R"([ $R = 0 ] && exit; printf ha; sleep 0.1; printf 'lf\n\n\0\377\r\n'
                                      head -c 70000 /dev/zero | tr '\0' x)",
                      folder));
  CHECK(job.wait() == 0);
  CHECK(job.out() == fmt::format("[1] half\n[1] \n[1] {}\xff\r\n[1] {}\n[1] {}\n", '\0',
                                 std::string(65536, 'x'), std::string(70000 - 65536, 'x')));
}

TEST_CASE_FIXTURE(Launching, "launch gives its input and output to rank 0 as they are") {
  const std::string bytes("a\0\xff\nno newline", 14);
  Child job(launching({"-n", "3"}, "[ $R = 0 ] && await 1 && await 2; cat; touch $R", folder),
            {.input = folder.write("input", bytes)});
  CHECK(job.wait() == 0);
  CHECK(job.out() == bytes);
}

TEST_CASE_FIXTURE(Launching, "launch ends when its output is closed") {
  const auto in_shell = [](const char* line) { return Words{"sh", "-c", line, "sh"}; };
  Child piped(in_shell(R"("$@" | head -n 1)") +
              launching({"-n", "2", "--restarts", "5"}, "[ $R = 0 ] || exec yes", folder));
  CHECK(piped.wait() == 0);
  CHECK(piped.out() == "[1] y\n");
  CHECK_FALSE(contains(piped.err(), "restart"));

  Child closed(in_shell(R"("$@" <&- >&-)") + launching({"-n", "2"}, "echo lost; echo kept >&2", folder));
  CHECK(closed.wait() == 0);
  CHECK(sorted_lines(closed.err()) == Words{"[1] kept", "kept"});
}

TEST_CASE_FIXTURE(Launching, "launch exits with the first failure and lets the others report") {
  Child job(launching({"-n", "3"}, R"(case $R in
      0) await 1; while [ -e /proc/$(cat 1) ]; do sleep 0.02; done; echo noticed >&2; exit 4;;
      1) await ids; echo $$ >new; mv new 1; exit 3;;
      2) trap '' TERM; echo $$ >>ids; exec sleep 500;;
      esac)",
                      folder));
  CHECK(job.wait() == 3);
  CHECK(job.err() == "noticed\nweir: rank 1 exited with status 3\n");
  CHECK(states().empty());
}

TEST_CASE_FIXTURE(Launching, "launch names a signal that ended a rank") {
  Child job(launching({"-n", "2"}, "[ $R = 0 ] || kill -KILL $$", folder));
  CHECK(job.wait() == 1);
  CHECK(job.err() == "weir: rank 1 was ended by signal 9 (Killed)\n");
}

TEST_CASE_FIXTURE(Launching, "launch passes a terminal's Ctrl-C on once and rank 0 can read that terminal") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  std::array<char, 64> name{};
  REQUIRE((unlockpt(terminal) == 0 && ptsname_r(terminal, name.data(), name.size()) == 0));
  Child job(
      launching({"-n", "2"},
                R"(trap 'echo $R >>caught' INT; read -r line; echo "$R $line" >>ready; await end)", folder),
      {.input = name.data()});
  REQUIRE(write(terminal, "typed\n", 6) == 6);
  REQUIRE(gets_lines("ready", 2));
  REQUIRE(write(terminal, "\x03", 1) == 1);
  REQUIRE(gets_lines("caught", 2));
  folder.write("end");
  CHECK(job.wait() == 0);
  CHECK(sorted_lines(file("ready")) == Words{"0 typed", "1 "});
  CHECK(sorted_lines(file("caught")) == Words{"0", "1"});
  close(terminal);
}

TEST_CASE("launch dies of the signal that ends its ranks and does not restart them") {
  for (const int signal : {SIGINT, SIGTERM}) {
    const Launching test;
    Child job(launching({"-n", "2", "--restarts", "3"},
                        with_family + "[ $R = 0 ] || kill -STOP $$; exec sleep 500", test.folder));
    REQUIRE(test.gets_lines("ids", 6));
    REQUIRE(eventually([&] { return contains(test.states(), "T"); }));
    job.send(signal);
    CHECK(job.wait() == -signal);
    CHECK(job.err().empty());
    CHECK(test.states().empty());
  }
}

TEST_CASE_FIXTURE(Launching, "launch kills a rank that does not stop in time") {
  Child job(
      launching({"-n", "1", "--stop-timeout", "0.2"}, "trap '' TERM; echo $$ >>ids; exec sleep 500", folder));
  REQUIRE(gets_lines("ids", 1));
  job.send(SIGTERM);
  CHECK(job.wait() == 1);
  CHECK(contains(job.err(), "rank 0 was killed, since it had not stopped after 0.2 seconds"));
  CHECK(states().empty());
}

TEST_CASE_FIXTURE(Launching, "launch suspends its ranks with itself") {
  Child job(launching({"-n", "2"}, "echo $$ >>ids; exec sleep 500", folder));
  REQUIRE(gets_lines("ids", 2));
  job.send(SIGTSTP);
  CHECK(eventually([&] { return states() == "TT"; }));
  CHECK(
      eventually([&] { return contains(support::text_of(fmt::format("/proc/{}/stat", job.id())), ") T "); }));
  job.send(SIGCONT);
  CHECK(eventually([&] { return states() == "SS"; }));
}

TEST_CASE_FIXTURE(Launching, "launch leaves nothing behind when its ranks end") {
  Child job(launching({"-n", "2"}, with_family + "await end", folder));
  REQUIRE(gets_lines("ids", 6));
  folder.write("end");
  CHECK(job.wait() == 0);
  CHECK(states().empty());
}

TEST_CASE_FIXTURE(Launching, "launch leaves nothing behind when its whole process group is killed") {
  Child job(launching({"-n", "2"}, with_family + "[ $R = 0 ] || kill -STOP $$; wait", folder));
  REQUIRE(gets_lines("ids", 6));
  REQUIRE(states().size() == 6);
  REQUIRE(kill(-job.id(), SIGKILL) == 0);
  CHECK(eventually([&] { return states().empty(); }));
}

TEST_CASE_FIXTURE(Launching, "launch ends the ranks when their supervisor is killed") {
  Child job(
      launching({"-n", "2"}, "echo $PPID >>parent; echo $$ >>ids; sleep 500 & echo $! >>ids; wait", folder));
  REQUIRE(gets_lines("ids", 4));
  REQUIRE(kill(std::stoi(file("parent")), SIGKILL) == 0);
  CHECK(job.wait() == 1);
  CHECK(eventually([&] { return states().empty(); }));
}

TEST_CASE_FIXTURE(Launching, "launch restarts as often as allowed with one new secret each time") {
  const std::string script =
      "echo $WEIR_SECRET $WEIR_PORT >>given; [ $R = 0 ] || [ $WEIR_RESTART_COUNT = 2 ]";
  Child job(launching({"-n", "2", "--restarts", "5"}, script, folder));
  CHECK(job.wait() == 0);
  CHECK(job.err() ==
        "weir: rank 1 exited with status 1; restart 1 of 5\nweir: rank 1 exited with status 1; restart 2 of "
        "5\n");
  const Words given = sorted_lines(file("given"));
  CHECK(given.size() == 6);
  CHECK(std::set(given.begin(), given.end()).size() == 3);
  CHECK(given.front().find(' ') == 64);

  CHECK(Child(launching({"-n", "2", "--restarts", "1"}, script, folder)).wait() == 1);
  CHECK(Child(launching({"-n", "1", "--restarts", "5"}, "echo >>tries; exit 2", folder)).wait() == 2);
  CHECK(file("tries") == "\n");
}

TEST_CASE("launch says once that a program is missing") {
  Child job({"weir", "launch", "-n", "3", "--restarts", "2", "--", "/no/such/program"});
  CHECK(job.wait() == 1);
  CHECK(job.err() == "weir: cannot start \"/no/such/program\": No such file or directory\n");
}

TEST_CASE("launch starts more ranks than its soft limit on files allows and gives them that limit") {
  // The outer launch only starts a shell, whose parent is then the program `weir`.
  Child job({"weir", "launch", "-n", "1", "--", "sh", "-c",
             "ulimit -Sn 32; exec /proc/$PPID/exe launch -n 20 -- sh -c 'ulimit -Sn'"});
  CHECK(job.wait() == 0);
  const Words lines = sorted_lines(job.out());
  CHECK(lines.size() == 20);
  CHECK(std::ranges::all_of(lines, [](const std::string& line) { return line.ends_with("32"); }));
}

TEST_CASE("launch refuses wrong usage and leaves the program's options alone") {
  for (const Words& words : {Words{"true"}, Words{"-n", "2"}, Words{"-n", "0", "true"},
                             Words{"-n", "1025", "true"}, Words{"-n", "1", "--restarts", "-1", "true"}}) {
    Child job(Words{"weir", "launch"} + words);
    CHECK(job.wait() == 2);
    CHECK(contains(job.err(), "see weir launch --help"));
  }
  Child job({"weir", "launch", "-n", "1", "printf", "%s", "--help", "-n", "--"});
  CHECK(job.wait() == 0);
  CHECK(job.out() == "--help-n--");
}
