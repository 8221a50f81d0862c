// Trace files that are old, cut off, damaged, foreign or made up.
#include <zlib.h>

#include <random>
#include <set>
#include <sstream>

#include <weir/actors/trace/packets.hpp>
#include <weir/actors/trace/recording.hpp>

#include "support/temp_folder.hpp"
#include "support/tensors.hpp"
#include "trace/simulation.hpp"

using doctest::Contains;
using weir::FormatError;
using weir::Trace;

namespace trace = weir::detail::trace;
namespace protobuf = google::protobuf;

namespace {

// From perfetto_samples.cpp.
constexpr const char* stored_v1 = WEIR_TEST_DATA "/mixed_v1.trace";

std::string content_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

Trace load(const std::string& content) {
  return Trace::load(support::TempFolder().write("a.trace", content));
}

std::string file_of(const std::vector<trace::Part>& parts) {
  std::string bytes = trace::first_packet();
  for (const trace::Part& part : parts) trace::append_part_packet(bytes, 0, part.SerializeAsString());
  return bytes;
}

std::uint64_t odd_number(std::mt19937_64& random) {
  constexpr std::array<std::uint64_t, 7> odd{0, 1, 2, 5, 1U << 30U, UINT32_MAX, UINT64_MAX};
  return odd[random() % odd.size()];
}

// Sets one number, anywhere in the message.
void mutate(protobuf::Message& message, std::mt19937_64& random) {
  const protobuf::Reflection& access = *message.GetReflection();
  const protobuf::FieldDescriptor* field =
      message.GetDescriptor()->field(static_cast<int>(random() % message.GetDescriptor()->field_count()));
  if (field->is_repeated()) {
    const int size = access.FieldSize(message, field);
    if (size > 0 && random() % 8 == 0) {
      access.RemoveLast(&message, field);
      return;
    }
    if (size > 0)
      mutate(*access.MutableRepeatedMessage(&message, field, static_cast<int>(random() % size)), random);
    return;
  }
  const std::uint64_t value = odd_number(random);
  if (field->cpp_type() == protobuf::FieldDescriptor::CPPTYPE_UINT64)
    access.SetUInt64(&message, field, value);
  if (field->cpp_type() == protobuf::FieldDescriptor::CPPTYPE_UINT32)
    access.SetUInt32(&message, field, value);
  if (field->cpp_type() == protobuf::FieldDescriptor::CPPTYPE_ENUM)
    access.SetEnumValue(&message, field, static_cast<int>(random() % 10));
}

}  // namespace

TEST_CASE("the stored pieces of version 2 merge") {
  // From the same program, under weir launch -n 2.
  const weir::TraceSummary summary = Trace::load(WEIR_TEST_DATA "/mixed_v2.trace").summary();
  CHECK(summary.defect == "");
  CHECK(support::actor(summary, "slow").firings == 24);
  CHECK(support::actor(summary, "stage1.backward").firings == 6);
  CHECK(support::actor(summary, "submit@rank1").firings == 3);
  CHECK(support::unexplained(summary) < 1e-9);
}

TEST_CASE("a stored trace of version 1 opens whole and gzipped too") {
  const support::TempFolder folder;
  const std::filesystem::path packed = folder.path() / "A.TRACE.GZ";
  gzFile file = gzopen(packed.c_str(), "wb");
  const std::string content = content_of(stored_v1);
  gzwrite(file, content.data(), content.size());
  gzclose(file);

  for (const Trace& trace : {Trace::load(stored_v1), Trace::load(packed)}) {
    const weir::TraceSummary summary = trace.summary();
    CHECK(summary.defect.empty());
    CHECK(support::actor(summary, "count").firings == 24);
    CHECK(support::actor(summary, "stage1.backward").firings == 6);
    CHECK(summary.bottleneck == "slow");
    CHECK(support::unexplained(summary) < 1e-6);
    CHECK(trace.plans().at(0).depth("count") == 4);
    CHECK(trace.costs().stages.at("mixed/slow").samples == 24);
    CHECK(trace.whatif({.speedups = {{"slow", 2}}}).speedup > 1.3);
  }
}

TEST_CASE("an empty or foreign or newer file says which it is") {
  CHECK_THROWS_WITH_AS(Trace::load("no such file"), Contains("no such file: cannot open"), FormatError);
  CHECK_THROWS_WITH_AS(load(""), Contains("a.trace: the file is empty"), FormatError);
  CHECK_THROWS_WITH_AS(load("\n\n{\"traceEvents\": []}"), Contains("not a weir trace"), FormatError);
  CHECK_THROWS_WITH_AS(Trace::load(WEIR_TEST_DATA "/tally_v1.plan"), Contains("but a plan"), FormatError);
  trace::Part part;
  CHECK_THROWS_WITH_AS(load(file_of({part})), Contains("damaged at its start: it has no version"),
                       FormatError);
  part.set_version(3);
  CHECK_THROWS_WITH_AS(load(file_of({part})), Contains("version 3, which is newer"), FormatError);
  CHECK_THROWS_WITH_AS(load(trace::first_packet() + "\x0a\xff\xff\xff\xff\x7f"), Contains("limit of 512 MiB"),
                       FormatError);
}

TEST_CASE("a trace that is cut anywhere reads up to the cut") {
  const std::string content = content_of(stored_v1);
  std::set<std::uint64_t> counts;
  for (std::size_t size = 1; size < content.size(); size += 1 + size / 100) {
    CAPTURE(size);
    try {
      const weir::TraceSummary summary = load(content.substr(0, size)).summary();
      REQUIRE((counts.empty() || summary.firings >= *counts.rbegin()));
      REQUIRE((summary.defect.starts_with("the trace is cut off") ||
               support::actor(summary, "steps").firings == 3));
      REQUIRE(support::unexplained(summary) < 1e-6);
      counts.insert(summary.firings);
    } catch (const FormatError& error) {
      REQUIRE(counts.empty());
      REQUIRE(support::occurrences(error.what(), "cut off before its first firing") == 1);
    }
  }
  CHECK(counts.size() > 3);
}

TEST_CASE("property: a changed byte is noticed or changes nothing that weir reads") {
  const std::string content = content_of(stored_v1);
  const std::string whole = to_json(Trace::load(stored_v1).summary());
  int noticed = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(300); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::string damaged = content;
    char& byte = damaged[random() % damaged.size()];
    byte = static_cast<char>(static_cast<unsigned char>(byte) ^ (1U << (random() % 8)));
    try {
      const weir::TraceSummary summary = load(damaged).summary();
      noticed += summary.defect.empty() ? 0 : 1;
      REQUIRE((!summary.defect.empty() || to_json(summary) == whole));
    } catch (const FormatError&) {
      ++noticed;
    }
  }
  CHECK(noticed > 30);
}

TEST_CASE("property: a made-up trace with good checksums is refused or explained") {
  const trace::Recording original = trace::read_recording(stored_v1);
  const support::TempFolder folder;
  int explained = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(600); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<trace::Part> parts(2);
    parts[0].set_version(1);
    *parts[0].mutable_header() = original.header;
    for (std::uint64_t count = seed % 4; count > 0; --count) mutate(*parts[0].mutable_header(), random);
    original.for_each_run([&](trace::Run run) {
      if (random() % 200 == 0) run.takes_before = odd_number(random);
      if (random() % 200 == 0) run.gives_before = odd_number(random);
      if (random() % 200 == 0) run.thread = random() % 4;
      if (random() % 200 == 0) run.ends = true;
      if (random() % 200 != 0) append_run(*parts[1].mutable_runs(), run);
    });
    try {
      const Trace made_up = load(file_of(parts));
      REQUIRE(support::unexplained(made_up.summary()) < 1e-6);
      made_up.costs();
      if (seed % 10 == 0) made_up.write_report(folder.path() / "report.html");
      ++explained;
    } catch (const FormatError& error) {
      REQUIRE(support::occurrences(error.what(), "damaged at its start") == 1);
    }
  }
  CHECK(explained > 200);
}

TEST_CASE("property: made-up pieces with good checksums are refused or merged") {
  const support::TempFolder folder;
  const std::array originals{trace::read_recording(WEIR_TEST_DATA "/mixed_v2.trace"),
                             trace::read_recording(WEIR_TEST_DATA "/mixed_v2.rank1.trace")};
  int merged = 0;
  for (std::uint64_t seed = 0; seed < support::seeds(300); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    std::vector<std::filesystem::path> paths;
    for (const trace::Recording& original : originals) {
      std::vector<trace::Part> parts(2);
      parts[0].set_version(2);
      trace::Header& header = *parts[0].mutable_header() = original.header;
      for (std::uint64_t count = seed % 3; count > 0; --count) mutate(header, random);
      header.mutable_piece()->set_origin(static_cast<std::int64_t>(odd_number(random)));
      original.for_each_run([&](trace::Run run) {
        if (random() % 100 == 0) run.takes_before = odd_number(random);
        if (random() % 100 == 0) run.gives_before = odd_number(random);
        if (random() % 100 != 0) append_run(*parts[1].mutable_runs(), run);
      });
      paths.push_back(folder.write(std::to_string(paths.size()), file_of(parts)));
    }
    try {
      const Trace made_up = Trace::merge(paths);
      REQUIRE(support::unexplained(made_up.summary()) < 1e-6);
      if (seed % 10 == 0) made_up.save(folder.path() / "merged.trace");
      ++merged;
    } catch (const FormatError& error) {
      REQUIRE(support::occurrences(error.what(), folder.path().string()) > 0);
    }
  }
  CHECK(merged > 100);
}
