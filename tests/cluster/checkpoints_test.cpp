// Checkpoints of several processes. They are threads here, except where one is killed.
#include <doctest/doctest.h>
#include <sys/resource.h>

#include <array>
#include <barrier>
#include <cctype>
#include <deque>
#include <thread>

#include "checkpoints/child.hpp"
#include "checkpoints/inspect.hpp"
#include "checkpoints/jobs.hpp"
#include "support/ranks.hpp"
#include "support/temp_folder.hpp"

using doctest::Contains;
using support::distance;
using support::loaded_tally;
using support::names_in;
using support::tally_step;
using support::TempFolder;
using support::train_until;
using support::variables_of;
using weir::CheckpointFormat;
using weir::cpu;
using weir::Session;
using weir::sbp::split;

namespace {

namespace fs = std::filesystem;

void on_sessions(int processes, const weir::Plan& plan,
                 const std::function<void(Session&, int rank)>& program) {
  support::on_ranks(processes, [&](const weir::ClusterOptions& cluster) {
    Session session(plan, {.cluster = cluster});
    program(session, cluster.rank);
  });
}

weir::Plan quartered_tally(std::int64_t rows = 2) { return support::tally_plan(rows, /*in_quarters=*/true); }

// Empty if that rank wrote none.
fs::path file_of_rank(const fs::path& folder, int rank) {
  for (const std::string& name : names_in(folder)) {
    if (name.ends_with("-" + std::to_string(rank) + ".safetensors")) return folder / name;
  }
  return {};
}

void damage_last_byte(const fs::path& file) {
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(-1, std::ios::end).put('x');
}

// Such as "Error: rank 1: ...", or empty.
std::string refusal_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const weir::RunError& error) {
    return std::string("RunError: ") + error.what();
  } catch (const weir::FormatError& error) {
    return std::string("FormatError: ") + error.what();
  } catch (const weir::Error& error) {
    return std::string("Error: ") + error.what();
  }
  return {};
}

class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit small{bytes, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() { setrlimit(RLIMIT_FSIZE, &usual_); }

 private:
  rlimit usual_{};
};

}  // namespace

TEST_CASE("training resumes on another number of processes and another layout") {
  const auto everywhere = [](const weir::Placement& devices) {
    return [=](int /*layer*/) { return devices; };
  };
  const std::vector<std::pair<int, weir::Plan>> setups{
      {4, support::four_layers([](int layer) { return cpu(layer); }, {}, {.micro_batches = 2})},
      {2, support::four_layers(everywhere(cpu({0, 1, 2, 3})), {split(1)}, {})},
      {3, support::four_layers(everywhere(cpu({0, 1, 2})), {}, {.zero = 3})},
      {4, support::four_layers(everywhere(cpu({0, 1, 2, 3}).mesh({2, 2})), {split(0), split(1)}, {})},
      {2, support::four_layers(everywhere(cpu({0, 1})), {}, {.zero = 1})},
      {1, support::four_layers(everywhere(cpu(0)), {}, {})}};
  const TempFolder folder;
  Session unbroken(setups.back().second);
  for (const auto& [processes, plan] : setups) {
    const std::int64_t before = unbroken.bookmark().steps;
    train_until(unbroken, before + 2);
    const weir::Tensors expected = variables_of(unbroken);
    on_sessions(processes, plan, [&](Session& session, int /*rank*/) {
      if (before > 0) session.load(folder.path());
      CHECK(session.bookmark().steps == before);
      train_until(session, before + 2);
      session.save(folder.path());
    });
    CHECK(distance(weir::read_checkpoint(folder.path()), expected) < 1e-10);
  }
}

TEST_CASE("the ssp schedule resumes across processes with the bits of one") {
  const auto staged = [](int layer) { return cpu(layer); };
  const auto paired = [](int layer) { return cpu({layer / 2 * 2, layer / 2 * 2 + 1}); };
  for (const weir::Plan& plan : {support::four_layers(staged, {}, {.schedule = "ssp"}),
                                 support::four_layers(paired, {}, {.schedule = "ssp", .zero = 1})}) {
    const TempFolder folder;
    Session unbroken(plan);
    train_until(unbroken, 10);
    const weir::Tensors expected = variables_of(unbroken);
    on_sessions(4, plan, [&](Session& session, int /*rank*/) {
      train_until(session, 5);
      session.save(folder.path());
    });
    on_sessions(3, plan, [&](Session& session, int /*rank*/) {
      train_until(session, 1);
      session.load(folder.path());
      train_until(session, 10);
      CHECK(distance(variables_of(session), expected) == 0);
    });
  }
}

TEST_CASE("an ssp ring resumes across processes at any depth and layout") {
  const TempFolder folder;
  on_sessions(4, support::delayed_by(4, cpu({0, 1, 2, 3}), {split(0)}), [&](Session& session, int /*rank*/) {
    support::stale_values(session, 7);
    session.save(folder.path());
  });
  CHECK(file_of_rank(folder.path(), 3).empty());  // Three rows leave it an empty shard.
  const auto resumes = [&](const weir::Plan& plan, const support::Numbers& expected) {
    on_sessions(2, plan, [&](Session& session, int /*rank*/) {
      session.load(folder.path());
      CHECK(support::stale_values(session, 5) == expected);
    });
  };
  resumes(support::delayed_by(4, cpu(1)), {4, 5, 6, 7, 8});
  resumes(support::delayed_by(2, cpu({0, 1})), {6, 7, 8, 9, 10});
  resumes(support::delayed_by(6, cpu({0, 1}), {split(1)}), {4, 4, 4, 5, 6});
}

TEST_CASE("property: tensors of several blocks move between any layouts and processes in every format") {
  const std::vector<weir::Shape> shapes{{},           {1, 2},       {0, 3},     {300'003},
                                        {2, 140'001}, {61, 47, 53}, {70'001, 5}};
  for (std::uint64_t seed = 0; seed < support::seeds(3 * shapes.size()); ++seed) {
    CAPTURE(seed);
    const TempFolder folder;
    const fs::path path = folder.path() / "x";
    std::mt19937_64 random(seed);
    const weir::Shape& shape = shapes[seed % shapes.size()];
    const weir::SaveOptions options{seed % 3 > 0 ? CheckpointFormat::weir
                                                 : static_cast<CheckpointFormat>(1 + seed / 3 % 3)};
    const weir::Tensor value = support::counting(shape, 1, weir::DType::f64);
    const auto is_value = [&](const weir::Tensor& other) {
      return other.shape() == shape && std::ranges::equal(other.data<double>(), value.data<double>());
    };
    const weir::Plan from = support::spread_at_random(shape, random);
    on_sessions(static_cast<int>(2 + random() % 5), from, [&](Session& session, int /*rank*/) {
      session.set("w", value);
      if (seed % 2 == 0) {
        session.save(path, options);
      } else {
        session.save_async(path, options).get();
      }
    });
    if (options.format != CheckpointFormat::oneflow_legacy)
      CHECK(is_value(weir::read_checkpoint(path).at("w")));
    const weir::Plan to = support::spread_at_random(shape, random);
    on_sessions(static_cast<int>(1 + random() % 4), to, [&](Session& session, int /*rank*/) {
      session.load(path);
      CHECK(is_value(session.run().at("w")));
    });
  }
}

TEST_CASE("replicas write each variable once and share that work") {
  const TempFolder folder;
  weir::Job job("hold");
  job.on(cpu({0, 1, 2}));
  for (const std::int64_t size : {50, 40, 30, 20, 10}) {
    const weir::Value w = job.variable("w" + std::to_string(size), {size, 250}, weir::init::constant(1));
    weir::assign(w, w + 1.0);
  }
  on_sessions(3, weir::compile(job), [&](Session& session, int /*rank*/) { session.save(folder.path()); });
  for (int rank = 0; rank < 3; ++rank) CHECK(fs::file_size(file_of_rank(folder.path(), rank)) / 1000 == 50);
}

TEST_CASE("a process reads only the files and the blocks that it needs") {
  const TempFolder folder;
  on_sessions(4, quartered_tally(), [&](Session& session, int rank) {
    tally_step(session);
    session.save(folder.path() / "all");
    const fs::path own = folder.path() / std::to_string(rank);
    fs::create_directory(own);
    fs::copy(folder.path() / "all/weir-checkpoint.json", own);
    fs::copy(file_of_rank(folder.path() / "all", rank), own);
    tally_step(session);
    CHECK(loaded_tally(session, own) == 1);
  });

  // Were the last block read by others too, a lower rank would be named.
  Session(support::tally_plan(200'000)).save(folder.path() / "whole");
  for (const std::string& name : names_in(folder.path() / "whole")) {
    if (name.ends_with(".safetensors")) damage_last_byte(folder.path() / "whole" / name);
  }
  on_sessions(4, quartered_tally(200'000), [&](Session& session, int /*rank*/) {
    CHECK(refusal_of([&] { session.load(folder.path() / "whole"); }).starts_with("FormatError: rank 2: "));
  });
}

TEST_CASE("a load that fails in one process fails alike in all and changes nothing") {
  const TempFolder folder;
  const auto at = [&](const char* name) { return folder.path() / name; };
  on_sessions(4, quartered_tally(), [&](Session& session, int /*rank*/) {
    for (const char* name : {"sound", "other", "damaged", "lacking"}) {
      tally_step(session);
      session.save(at(name));
      session.save(at(name) += ".safetensors", {CheckpointFormat::safetensors});
    }
  });
  damage_last_byte(file_of_rank(at("damaged"), 3));
  fs::remove(file_of_rank(at("lacking"), 1));
  Session(support::tally_plan(4)).save(at("larger"));

  std::array<std::vector<std::string>, 4> refusals;
  on_sessions(4, quartered_tally(), [&](Session& session, int rank) {
    const auto load = [&](const char* usual, const char* in_rank_2, const weir::LoadOptions& options = {}) {
      refusals.at(rank).push_back(
          refusal_of([&] { session.load(at(rank == 2 ? in_rank_2 : usual), options); }));
    };
    load("damaged", "damaged");
    load("lacking", "lacking");
    load("sound", "nowhere");
    load("sound", "other");
    load("sound.safetensors", "other.safetensors");
    load("sound", "sound", {.only = [&](std::string_view) { return rank != 1; }});
    load("larger", "larger");
    CHECK(session.get("w").to_vector<float>() == std::vector<float>(6, 0));
    CHECK(session.bookmark().steps == 0);
    CHECK(loaded_tally(session, at("sound")) == 1);
  });
  CHECK(std::ranges::count(refusals, refusals[0]) == 4);
  const std::vector<std::pair<const char*, const char*>> expected{
      {"FormatError: rank 3: ", "do not match their checksum"},
      {"FormatError: rank 1: ", "cannot open the file"},
      {"FormatError: rank 2: ", "cannot open the checkpoint"},
      {"Error: rank 2: ", "is not the checkpoint that rank 0"},
      {"Error: rank 2: ", "is not the checkpoint that rank 0"},
      {"Error: rank 1: ", "other LoadOptions"},
      {"Error: /", "does not fit the session"}};
  for (std::size_t index = 0; const auto& [start, cause] : expected) {
    const std::string& refusal = refusals[0].at(index++);
    CAPTURE(refusal);
    CHECK(refusal.starts_with(start));
    CHECK(support::occurrences(refusal, cause) == 1);
  }
}

TEST_CASE("a folder that is not shared is explained and keeps its old checkpoint") {
  const TempFolder shared;
  const TempFolder apart;
  on_sessions(4, quartered_tally(), [&](Session& session, int rank) {
    tally_step(session);
    session.save(shared.path());
    tally_step(session);
    const fs::path& path = (rank == 2 ? apart : shared).path();
    const std::string expected =
        "Error: rank 2: " + apart.path().string() +
        ": cannot see the file that rank 0 has just made there; all the processes must "
        "save to one folder, on a file system that their hosts share";
    CHECK(refusal_of([&] { session.save(path); }) == expected);
    std::future<void> written = session.save_async(path);
    CHECK(refusal_of([&] { written.get(); }) == expected);
    CHECK(loaded_tally(session, shared.path()) == 1);
  });
  CHECK(names_in(shared.path()).size() == 5);
  CHECK(fs::is_empty(apart.path()));
}

TEST_CASE("a save that runs out of room in one process keeps the old checkpoint and the session") {
  const TempFolder folder;
  weir::Job job("hold");
  for (const int device : {0, 1}) {
    job.on(cpu(device));
    const weir::Value w =
        job.variable("w" + std::to_string(device), {1 + device * 600'000}, weir::init::constant(0));
    weir::assign(w, w + 1.0);
  }
  const weir::Plan plan = weir::compile(job);
  on_sessions(2, plan, [&](Session& session, int /*rank*/) { session.save(folder.path() / "own"); });
  const std::set<std::string> before = names_in(folder.path() / "own");

  std::array<std::vector<std::string>, 2> refusals;
  std::array<float, 2> values{};
  {
    const FileSizeLimit limit(1'500'000);
    on_sessions(2, plan, [&](Session& session, int rank) {
      session.run();
      refusals.at(rank) = {
          refusal_of([&] { session.save(folder.path() / "own"); }),
          refusal_of([&] { session.save(folder.path() / "x", {CheckpointFormat::safetensors}); }),
          refusal_of([&] { session.save_async(folder.path() / "x", {CheckpointFormat::oneflow}).get(); })};
      session.run();
      values.at(rank) = session.get("w1").data<float>().back();
    });
  }
  CHECK(refusals[0] == refusals[1]);
  for (const std::string& refusal : refusals[0]) {
    CHECK(refusal.starts_with(refusal == refusals[0].front() ? "Error: rank 1: " : "Error: rank 0: "));
    CHECK(support::occurrences(refusal, "cannot write the file") == 1);
  }
  CHECK(values == std::array<float, 2>{2, 2});
  CHECK(names_in(folder.path()) == std::set<std::string>{"own"});
  CHECK(names_in(folder.path() / "own") == before);
}

TEST_CASE("saves in the background hold the state of their calls and outlast the sessions") {
  const TempFolder folder;
  on_sessions(4, quartered_tally(50'000), [&](Session& session, int /*rank*/) {
    tally_step(session);
    std::future<void> first = session.save_async(folder.path() / "1");
    tally_step(session);
    CHECK(session.get("w").data<float>()[0] == 2);
    session.lead([&] { session.save(folder.path() / "2"); });
    CHECK(loaded_tally(session, folder.path() / "2") == 2);
    session.lead([&] { static_cast<void>(session.save_async(folder.path() / "3")); });
    CHECK(loaded_tally(session, folder.path() / "3") == 3);
    session.lead([&] { static_cast<void>(session.save_async(folder.path() / "4")); });
    CHECK_NOTHROW(first.get());
  });
  Session alone(support::tally_plan(50'000));
  for (int steps = 1; steps <= 4; ++steps)
    CHECK(loaded_tally(alone, folder.path() / std::to_string(steps)) == steps);
}

TEST_CASE("a save in the background is finished when an exception ends the sessions") {
  const TempFolder folder;
  CHECK_THROWS_WITH(on_sessions(2, quartered_tally(50'000),
                                [&](Session& session, int /*rank*/) {
                                  tally_step(session);
                                  static_cast<void>(session.save_async(folder.path()));
                                  throw std::runtime_error("a bad day");
                                }),
                    "a bad day");
  Session alone(support::tally_plan(50'000));
  CHECK(loaded_tally(alone, folder.path()) == 1);
}

TEST_CASE("a stage saves for all the processes and their reader resumes exactly") {
  const TempFolder folder;
  support::on_ranks(2, [&](const weir::ClusterOptions& cluster) {
    Session* running = nullptr;
    Session session(support::summing(
                        300,
                        [&](double number) {
                          if (number == 50) running->save(folder.path());
                        },
                        cpu(1)),
                    {.cluster = cluster});
    running = &session;
    session.run_to_end();
  });
  on_sessions(3,
              support::summing(
                  300, [](double number) { CHECK(number > 50); }, cpu(2)),
              [&](Session& session, int /*rank*/) {
                session.load(folder.path());
                session.run_to_end();
                CHECK(session.get("total").item<double>() == support::sum_to_300);
                CHECK(session.bookmark() == weir::Bookmark{200, {{"count", {299}}}});
              });
}

TEST_CASE("a load revives all the processes or none") {
  const TempFolder folder;
  constexpr int processes = 3;
  std::barrier all_here(processes);
  on_sessions(processes, quartered_tally(), [&](Session& session, int rank) {
    tally_step(session);
    session.save(folder.path());
    for (int failing = 0; failing < processes; ++failing) {
      std::future<void> cut_short = session.save_async(folder.path() / "cut short");
      all_here.arrive_and_wait();
      if (rank == failing) session.cancel();
      CHECK_THROWS_WITH_AS(tally_step(session), Contains("cancelled"), weir::RunError);
      if (failing == 1) {
        CHECK_THROWS_WITH_AS(session.load(rank == 2 ? folder.path() / "none" : folder.path()),
                             Contains("rank 2: "), weir::FormatError);
        CHECK_THROWS_WITH_AS(session.load(folder.path(), {.only = [](std::string_view) { return false; }}),
                             Contains("left out: \"w\""), weir::Error);
        CHECK_THROWS_WITH_AS(session.get("w"), Contains("cancelled"), weir::RunError);
      }
      CHECK(loaded_tally(session, folder.path()) == 1);
      CHECK(cut_short.wait_for(std::chrono::seconds(0)) == std::future_status::ready);
    }
  });
}

// The soak makes that 160 saves.
TEST_CASE("property: a save loses nothing whichever process is killed at whatever moment") {
  constexpr std::int64_t rows = 20'000;
  const TempFolder folder;
  Session session(support::tally_plan(rows));
  std::mt19937_64 random(1);
  for (std::uint64_t kill = 0; kill < support::seeds(8); ++kill) {
    const int processes = static_cast<int>(2 + kill % 3);
    const std::size_t victim = kill % 2 == 0 ? 0 : 1 + random() % (processes - 1);
    const std::string port = std::to_string(support::free_port());
    std::deque<support::Child> savers;
    for (int rank = 0; rank < processes; ++rank) {
      savers.emplace_back(std::vector<std::string>{WEIR_SAVER, folder.path(), std::to_string(rows), "1000000",
                                                   std::to_string(processes), std::to_string(rank), port});
    }
    savers[victim].line();
    const auto begin = std::chrono::steady_clock::now();
    std::int64_t reported = std::stoll(savers[victim].line());
    std::this_thread::sleep_for((std::chrono::steady_clock::now() - begin) * (random() % 100) / 100);
    REQUIRE(savers[victim].stop(SIGKILL));
    for (std::size_t rank = 0; rank < savers.size(); ++rank) {
      std::string last;
      for (std::string line = savers[rank].line(); !line.empty(); line = savers[rank].line()) {
        if (std::isdigit(line[0]) != 0) reported = std::max<std::int64_t>(reported, std::stoll(line));
        last = line;
      }
      if (rank != victim) CHECK(last.c_str() == Contains(("rank " + std::to_string(victim)).c_str()));
    }
    const std::int64_t beyond_reported = loaded_tally(session, folder.path()) - reported;
    CHECK((beyond_reported == 0 || beyond_reported == 1));
  }
  session.save(folder.path());
  CHECK(names_in(folder.path()).size() == 2);
}
