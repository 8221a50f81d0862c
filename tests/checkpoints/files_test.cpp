// Checkpoints on the disk: crashes, damage, other programs' formats, and the command.
#include <doctest/doctest.h>
#include <sys/resource.h>

#include <atomic>
#include <numeric>
#include <set>
#include <sstream>
#include <thread>

#include "checkpoints/child.hpp"
#include "checkpoints/inspect.hpp"
#include "checkpoints/tally.hpp"
#include "support/process.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using doctest::Contains;
using support::loaded_tally;
using support::names_in;
using support::TempFolder;

namespace {

namespace fs = std::filesystem;

std::string bytes_of_file(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::string tensors_file_in(const fs::path& folder) {
  const std::set<std::string> names = names_in(folder);
  const auto found =
      std::ranges::find_if(names, [](const std::string& name) { return name.ends_with(".safetensors"); });
  REQUIRE(found != names.end());
  return *found;
}

weir::Plan keeping(const weir::Tensors& like) {
  weir::Job job("keep");
  for (const auto& [name, tensor] : like)
    job.output(name, job.variable(name, tensor.shape(), weir::init::constant(0), {.dtype = tensor.dtype()}));
  return weir::compile(job);
}

std::string checkpoint_tool(std::vector<std::string> words, int status = 0) {
  words.insert(words.begin(), {"weir", "checkpoint"});
  const support::Outcome outcome = support::run_program(words);
  INFO(outcome.err);
  CHECK(outcome.status == status);
  return status == 0 ? outcome.out : outcome.err;
}

}  // namespace

TEST_SUITE_BEGIN("cpu only");

// The soak makes that 200 saves.
TEST_CASE("property: saves that are killed at random moments lose nothing") {
  const std::uint64_t kills = support::seeds(10);
  constexpr std::int64_t rows = 4000;
  const TempFolder folder;
  weir::Session session(support::tally_plan(rows));
  std::mt19937_64 random(1);
  int cut_short = 0;
  for (std::uint64_t kill = 0; kill < kills; ++kill) {
    support::Child saver({WEIR_SAVER, folder.path(), std::to_string(rows), "1000000"});
    saver.line();
    const auto begin = std::chrono::steady_clock::now();
    std::string last = saver.line();
    const auto one_save = std::chrono::steady_clock::now() - begin;
    std::this_thread::sleep_for(one_save * (random() % 100) / 100);
    REQUIRE(saver.stop(SIGKILL));
    for (std::string line = saver.line(); !line.empty(); line = saver.line()) last = line;

    const std::int64_t beyond_reported = loaded_tally(session, folder.path()) - std::stoll(last);
    CHECK((beyond_reported == 0 || beyond_reported == 1));
    CHECK(names_in(folder.path()).size() <= 4);
    cut_short += names_in(folder.path()).size() > 2 ? 1 : 0;
  }
  if (kills >= 200) CHECK(cut_short > 0);
  session.save(folder.path());
  CHECK(names_in(folder.path()).size() == 2);
}

TEST_CASE("a save clears its leftovers and nothing else") {
  const TempFolder folder;
  const std::set<std::string> others{"notes.txt",
                                     "model.safetensors",
                                     "manifest.json",
                                     "weir-best.safetensors",
                                     "weir-0123456789abcdef.safetensors.bak",
                                     "weir-0123456789abcdef0.safetensors",
                                     "weir-0123456789abcdef-.safetensors",
                                     "weir-0123456789abcdef-1a.safetensors"};
  for (const std::string& name : others) folder.write(name, "mine");
  folder.write("weir-aaaaaaaaaaaaaaaa.safetensors/inside");
  weir::Session session(support::tally_plan());
  CHECK_FALSE(weir::has_checkpoint(folder.path()));
  for (int save = 0; save < 2; ++save) {
    folder.write("weir-0123456789abcdef.safetensors");
    folder.write("weir-0123456789abcdef-12.safetensors");
    folder.write("weir-0123456789abcdef.manifest");
    session.save(folder.path());
    CHECK(names_in(folder.path()).size() == others.size() + 3);
    CHECK(std::ranges::includes(names_in(folder.path()), others));
  }
  CHECK(weir::has_checkpoint(folder.path()));
}

TEST_CASE("a save that runs out of room keeps the old checkpoint and the session") {
  const TempFolder folder;
  weir::Session session(support::tally_plan(100'000));
  support::tally_step(session);
  session.save(folder.path() / "own");
  const std::set<std::string> before = names_in(folder.path() / "own");
  support::tally_step(session);

  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  std::vector<std::string> errors;
  for (const rlim_t bytes : {0, 1'100'000}) {
    const rlimit small{bytes, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    for (const auto format : {weir::CheckpointFormat::weir, weir::CheckpointFormat::safetensors,
                              weir::CheckpointFormat::oneflow}) {
      try {
        session.save(folder.path() / (format == weir::CheckpointFormat::weir ? "own" : "other"), {format});
      } catch (const weir::Error& error) {
        errors.emplace_back(error.what());
      }
    }
    setrlimit(RLIMIT_FSIZE, &usual);
  }
  CHECK(errors.size() == 6);
  for (const std::string& error : errors) CHECK(support::occurrences(error, "cannot write the file") == 1);
  CHECK(names_in(folder.path()) == std::set<std::string>{"own"});
  CHECK(names_in(folder.path() / "own") == before);
  CHECK(session.get("w").data<float>()[0] == 2);
  CHECK(loaded_tally(session, folder.path() / "own") == 1);
}

TEST_CASE("a folder can be loaded while two sessions save to it") {
  const TempFolder folder;
  const weir::Plan plan = support::tally_plan();
  weir::Session session(plan);
  support::tally_step(session);
  session.save(folder.path());
  std::atomic<int> savers = 2;
  const auto keep_saving = [&] {
    weir::Session own(plan);
    for (int step = 0; step < 20; ++step) {
      support::tally_step(own);
      CHECK_NOTHROW(own.save(folder.path()));
    }
    --savers;
  };
  const std::jthread one(keep_saving);
  const std::jthread other(keep_saving);
  while (savers > 0) loaded_tally(session, folder.path());
  CHECK(loaded_tally(session, folder.path()) == 20);
}

TEST_CASE("no changed or lost byte of a checkpoint goes unnoticed or changes the session") {
  const TempFolder folder;
  weir::Session session(support::tally_plan());
  support::tally_step(session);
  session.save(folder.path());
  support::tally_step(session);
  for (const std::string& name : names_in(folder.path())) {
    const std::string sound = bytes_of_file(folder.path() / name);
    // The one note in the header of the tensors is for other programs, and a manifest needs no line end.
    const bool is_manifest = name.ends_with(".json");
    for (std::size_t at = is_manifest ? 0 : sound.find("},"); at + 1 < sound.size(); ++at) {
      INFO(name, " at ", at);
      std::string damaged = sound;
      damaged[at] = static_cast<char>(damaged[at] ^ 1);
      folder.write(name, damaged);
      CHECK_THROWS_AS(session.load(folder.path()), weir::FormatError);
      if (at % 16 != 0) continue;
      folder.write(name, sound.substr(0, at));
      CHECK_THROWS_AS(session.load(folder.path()), weir::FormatError);
    }
    folder.write(name, sound);
  }
  CHECK(session.bookmark().steps == 2);
  CHECK(session.get("w").to_vector<float>() == std::vector<float>(6, 2));
  CHECK(loaded_tally(session, folder.path()) == 1);
}

TEST_CASE("damage to a checkpoint is named") {
  const TempFolder folder;
  weir::Session session(support::tally_plan(1'000'000));
  const auto refuses = [&](const char* cause) {
    CHECK_THROWS_WITH_AS(session.load(folder.path()), Contains(cause), weir::FormatError);
  };
  refuses("holds no checkpoint");
  session.save(folder.path());
  const fs::path tensors = folder.path() / tensors_file_in(folder.path());
  std::fstream(tensors, std::ios::in | std::ios::out | std::ios::binary).seekp(-1, std::ios::end).put('x');
  refuses("of \"w\" from offset");
  fs::remove(tensors);
  refuses(".safetensors: cannot open the file");
  folder.write("weir-checkpoint.json", R"({"format": "weir checkpoint", "version": 3})");
  refuses("has version 3");
  session.save(folder.path());
  CHECK_NOTHROW(session.load(folder.path()));
}

TEST_CASE("a stored checkpoint of version 1 loads even after an editor has saved its manifest") {
  const TempFolder folder;
  fs::copy(WEIR_TEST_DATA "/tally_v1.checkpoint", folder.path());
  weir::Session session(support::tally_plan());
  CHECK(loaded_tally(session, folder.path()) == 5);

  std::string edited = "\xEF\xBB\xBF";
  for (const char letter : bytes_of_file(folder.path() / "weir-checkpoint.json"))
    edited += letter + std::string(letter == ',' ? "\r\n  " : "");
  fs::remove(folder.path() / "weir-checkpoint.json");
  folder.write("weir-checkpoint.json", edited);
  CHECK(loaded_tally(session, folder.path()) == 5);
}

TEST_CASE("a stored checkpoint of version 2 opens in one process and in the command") {
  const TempFolder folder;
  const std::string stored = WEIR_TEST_DATA "/tally_v2.checkpoint";
  weir::Session session(support::tally_plan());
  CHECK(loaded_tally(session, stored) == 5);
  CHECK(checkpoint_tool({"show", stored}).ends_with("w/2 back in tally  f32[2, 3] in 4 parts\n"));
  checkpoint_tool({"convert", stored, folder.path()});
  CHECK(names_in(folder.path()).size() == 2);
  CHECK(support::occurrences(bytes_of_file(folder.path() / "weir-checkpoint.json"), R"("version":1,)") == 1);
  CHECK(loaded_tally(session, folder.path()) == 5);
}

TEST_CASE("safetensors in the shards of Hugging Face load through their index") {
  const TempFolder folder;
  const weir::Tensors values{{"a", support::counting({2, 3})}, {"b", support::counting({4}, 7)}};
  weir::write_safetensors(folder.path() / "one.safetensors", {{"a", values.at("a")}});
  weir::write_safetensors(folder.path() / "two.safetensors",
                          {{"b", values.at("b")}, {"unlisted", weir::Tensor({1})}});
  const auto index_with = [&](const std::string& file_of_b) {
    return folder.write("model.safetensors.index.json",
                        R"({"metadata": {"total_size": 40}, "weight_map": {"a": "one.safetensors", "b": ")" +
                            file_of_b + "\"}}");
  };
  CHECK(support::distance(weir::read_checkpoint(index_with("two.safetensors")), values) == 0);
  weir::Session session(keeping(values));
  session.load(folder.path());
  CHECK(support::distance(session.run(), values) == 0);

  const auto refuses = [](const fs::path& index, const char* cause) {
    CHECK_THROWS_WITH_AS(weir::read_checkpoint(index), Contains(cause), weir::FormatError);
  };
  refuses(index_with("one.safetensors"), "one.safetensors: the file lacks the tensor \"b\"");
  refuses(index_with("three.safetensors"), "three.safetensors: cannot open");
  refuses(index_with("../two.safetensors"), "own folder");
  refuses(folder.write("other.index.json", "{}"), "\"weight_map\" of the index is missing");
}

TEST_CASE("variables of every type come back from every format") {
  using enum weir::DType;
  weir::Tensors values{{"scalar", weir::Tensor({}, {2.5})}, {"scalar/inner part", weir::Tensor({0, 2})}};
  for (const weir::DType type : {f64, f32, f16, bf16, i64, i32, i8, u8, boolean})
    values[std::string(to_string(type))] = support::tensor_of({1, 3}, {1, 0, 1}, type);
  const weir::Plan plan = keeping(values);
  weir::Session saved(plan);
  for (const auto& [name, value] : values) saved.set(name, value);
  for (const auto format : {weir::CheckpointFormat::weir, weir::CheckpointFormat::safetensors,
                            weir::CheckpointFormat::oneflow, weir::CheckpointFormat::oneflow_legacy}) {
    const TempFolder folder;
    saved.save(folder.path() / "x", {format});
    weir::Session session(plan);
    session.load(folder.path() / "x");
    CHECK(support::distance(session.run(), values) == 0);
  }
}

TEST_CASE("ten steps saved in the legacy layout of OneFlow") {
  const TempFolder folder;
  weir::Job job("model");
  const weir::Value x = job.input("x", {2, 2});
  job.minimize(job.variable("var", {2, 2}, weir::init::uniform(0, 1)) + x, weir::Sgd{.rate = 0.01});
  const weir::Plan plan = weir::compile(job);
  weir::Session session(plan);
  const std::vector<float> initial = session.get("var").to_vector<float>();
  std::vector<float> stored(4);
  for (int step = 1; step <= 10; ++step) {
    session.run({{"x", weir::Tensor({2, 2})}});
    const fs::path path = folder.path() / std::to_string(step) / "";
    session.save(path, {weir::CheckpointFormat::oneflow_legacy});
    CHECK(names_in(path) == std::set<std::string>{"snapshot_done", "var"});
    CHECK(names_in(path / "var") == std::set<std::string>{"out"});
    REQUIRE(fs::file_size(path / "var/out") == 16);
    bytes_of_file(path / "var/out").copy(reinterpret_cast<char*>(stored.data()), 16);
    for (std::size_t i = 0; i < 4; ++i) CHECK(stored[i] == doctest::Approx(initial[i] - 0.0025 * step));
  }
  weir::Session restarted(plan);
  restarted.load(folder.path() / "10");
  CHECK(restarted.get("var").to_vector<float>() == stored);

  CHECK_THROWS_WITH_AS(session.save(folder.path(), {weir::CheckpointFormat::oneflow}),
                       Contains("new or empty"), weir::Error);
  CHECK_THROWS_WITH_AS(weir::read_checkpoint(folder.path() / "10"), Contains("no meta file"),
                       weir::FormatError);
  folder.write("10/var/out", "short");
  CHECK_THROWS_WITH_AS(restarted.load(folder.path() / "10"), Contains("stored as 5 bytes"), weir::Error);
}

TEST_CASE("checkpoints that OneFlow wrote load and are written back the same") {
  const fs::path originals = WEIR_SHARED_DATA "/oneflow_checkpoints";
  if (!fs::exists(originals)) {
    MESSAGE("skipped: there is no ", originals.string());
    return;
  }
  weir::Job job("affine");
  const weir::Value a = job.variable("model.a", {3, 4}, weir::init::constant(0));
  job.output(
      "y", weir::matmul(job.constant({1, 3}, 1), a) + job.variable("model.b", {4}, weir::init::constant(0)));
  weir::Session session(weir::compile(job));
  session.load(originals / "affine");
  CHECK(session.run().at("y").to_vector<float>() == std::vector<float>(4, 4));

  const weir::Tensors convolution = weir::read_checkpoint(originals / "conv2d");
  CHECK(convolution.at("tensor_5").shape() == weir::Shape{3, 3, 3, 3});
  const std::vector<float> filter = convolution.at("tensor_5").to_vector<float>();
  CHECK(std::vector(filter.begin(), filter.begin() + 3) ==
        std::vector{-0.13526918F, -0.18293649F, 0.067325369F});
  CHECK(std::accumulate(filter.begin(), filter.end(), 0.0) == doctest::Approx(-1.974682).epsilon(1e-6));
  CHECK(convolution.at("tensor_6").to_vector<float>() ==
        std::vector{-0.070611171F, -0.16549598F, -0.14188275F});

  const TempFolder folder;
  session.save(folder.path(), {weir::CheckpointFormat::oneflow});
  for (const char* file : {"model.a/meta", "model.a/out", "model.b/meta", "model.b/out"})
    CHECK(bytes_of_file(folder.path() / file) == bytes_of_file(originals / "affine" / file));
}

TEST_CASE("the meta files of OneFlow are read in any spelling and refused with the cause") {
  const TempFolder folder;
  folder.write("v/out", "123456");
  const auto read = [&](const char* meta) {
    folder.write("v/meta", meta);
    return weir::read_checkpoint(folder.path()).at("v");
  };
  for (const char* meta : {"\xEF\xBB\xBFshape {\r\n dim: 2\r\n dim: 3\r\n}\r\ndata_type: kUInt8\r\n",
                           "data_type: 7 # dim: 9\nshape: { dim: [2, 3] }"}) {
    CHECK(read(meta).shape() == weir::Shape{2, 3});
    CHECK(read(meta).data<std::uint8_t>().back() == '6');
  }
  const auto refuses = [&](const char* meta, const char* cause) {
    CHECK_THROWS_WITH_AS(read(meta), Contains(cause), weir::FormatError);
  };
  refuses("", "v/meta: it lacks a shape");
  refuses("shape { dim: 6 }", "lacks a data_type");
  refuses("shape { dim: 6 } data_type: kOFRecord", "kOFRecord");
  refuses("shape { dim: 6x } data_type: kInt8", "\"6x\" is out of place");
  refuses("shape { dim: -6 } data_type: kInt8", "negative");
  refuses("shape { dim: 1099511627776 } data_type: kInt8", "v/out: the file has 6 bytes");
}

TEST_CASE("a name that would leave its folder is refused for OneFlow and kept in our own format") {
  for (const char* name : {"../up", "/root", "a//b", "a/out", "snapshot_done"}) {
    const TempFolder folder;
    weir::Session session(keeping({{name, weir::Tensor({1})}}));
    CHECK_THROWS_WITH_AS(session.save(folder.path() / "x", {weir::CheckpointFormat::oneflow}),
                         Contains("rename it"), weir::Error);
    CHECK(fs::is_empty(folder.path()));
    session.save(folder.path() / "x");
    CHECK(weir::read_checkpoint(folder.path() / "x").contains(name));
  }
}

TEST_CASE("the command shows a checkpoint and converts it through every format") {
  const TempFolder folder;
  const std::string stored = WEIR_TEST_DATA "/tally_v1.checkpoint";
  CHECK(checkpoint_tool({"show", stored}) == stored +
                                                 ": weir format, 3 tensors, 72 B; the checksums match\n"
                                                 "job \"tally\": after step 5\n"
                                                 "  reader \"read\" at [50, -1]\n"
                                                 "w                  f32[2, 3]\n"
                                                 "w/1 back in tally  f32[2, 3]\n"
                                                 "w/2 back in tally  f32[2, 3]\n");
  const auto at = [&](const char* name) { return (folder.path() / name).string(); };
  weir::Session session(support::tally_plan());
  checkpoint_tool({"convert", stored, at("copy")});
  CHECK(loaded_tally(session, at("copy")) == 5);

  checkpoint_tool({"convert", stored, at("w.SafeTensors")});
  CHECK(weir::read_safetensors(at("w.SafeTensors")).size() == 1);
  checkpoint_tool({"convert", at("w.SafeTensors"), at("flow"), "--format", "oneflow"});
  checkpoint_tool({"convert", at("flow"), at("legacy"), "--format=oneflow-legacy"});
  CHECK(checkpoint_tool({"show", at("legacy")}).ends_with("w  24 bytes\n"));
  CHECK(support::occurrences(checkpoint_tool({"convert", at("legacy"), at("back")}, 1), "--plan") == 1);
  support::tally_plan().save(at("plan"));
  checkpoint_tool({"convert", at("legacy"), at("back"), "--plan", at("plan")});
  CHECK(support::distance(weir::read_checkpoint(at("back")), weir::read_checkpoint(stored)) == 0);

  checkpoint_tool({"convert", stored, at("x"), "--format", "pickle"}, 2);
  checkpoint_tool({"convert", stored}, 2);
  const fs::path tensors = fs::path("copy") / tensors_file_in(at("copy"));
  std::string damaged = bytes_of_file(folder.path() / tensors);
  damaged.back() = 'x';
  folder.write(tensors, damaged);
  CHECK(support::occurrences(checkpoint_tool({"show", at("copy")}, 1), "checksum") == 1);
  checkpoint_tool({"convert", at("copy"), at("x")}, 1);
  CHECK_FALSE(weir::has_checkpoint(at("x")));
}

TEST_SUITE_END();
