// Tensors in several parts, with manifests and other processes that are made up here.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <ranges>

#include <weir/formats/checkpoint_io.hpp>
#include <weir/formats/tiling.hpp>

#include "checkpoints/inspect.hpp"
#include "support/temp_folder.hpp"
#include "support/tensors.hpp"

using doctest::Contains;
using support::TempFolder;
using weir::detail::Box;

namespace {

std::string hex_checksum(std::span<const std::byte> bytes) {
  return fmt::format("{:016x}", weir::detail::checksum_of(bytes));
}

std::string part_json(const std::string& file, const Box& box,
                      const std::string& checksum = "0000000000000000") {
  return fmt::format(R"({{"file":"{}","first":[{}],"size":[{}],"checksums":["{}"]}})", file,
                     fmt::join(box.first, ","), fmt::join(box.size, ","), checksum);
}

// Of a checkpoint with the one tensor "w".
void write_manifest(const TempFolder& folder, const weir::Shape& shape,
                    const std::vector<std::string>& parts) {
  const std::string content =
      fmt::format(R"({{"tensors":{{"w":{{"dtype":"f32","shape":[{}],"parts":[{}]}}}},"jobs":{{}}}})",
                  fmt::join(shape, ","), fmt::join(parts, ","));
  folder.write("weir-checkpoint.json",
               fmt::format(R"({{"format":"weir checkpoint","version":2,"checksum":"{}","content":{}}})",
                           hex_checksum(std::as_bytes(std::span(content))), content));
}

std::vector<Box> random_grid(const weir::Shape& shape, std::mt19937_64& random) {
  std::vector<Box> cells{Box::all_of(shape)};
  for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
    const std::vector<Box> uncut = std::exchange(cells, {});
    for (std::int64_t first = 0, size = 0; first < shape[axis]; first += size) {
      size = 1 + static_cast<std::int64_t>(random() % (shape[axis] - first));
      for (Box cell : uncut) {
        cell.first[axis] = first;
        cell.size[axis] = size;
        cells.push_back(cell);
      }
    }
  }
  std::ranges::shuffle(cells, random);
  return cells;
}

// The numbers of the elements that lie in a box, in row-major order.
std::vector<std::int32_t> numbers_inside(const Box& box, const weir::Shape& shape) {
  std::vector<std::int32_t> numbers;
  for (std::int32_t number = 0; number < shape.elements(); ++number) {
    bool is_inside = true;
    std::int64_t rest = number;
    for (std::size_t axis = shape.rank(); axis-- > 0; rest /= shape[axis]) {
      const std::int64_t index = rest % shape[axis] - box.first[axis];
      is_inside = is_inside && index >= 0 && index < box.size[axis];
    }
    if (is_inside) numbers.push_back(number);
  }
  return numbers;
}

// Two halves, of which rank 0 has the first.
weir::detail::OutgoingCheckpoint halves_with(float value, int second_writer) {
  const weir::detail::Fetch fetch = [half = weir::Tensor({1}, {value})](std::uint64_t, std::span<std::byte>) {
    return half.bytes();
  };
  const weir::detail::Tiling tiling(weir::DType::f32, {2}, {{{0}, {1}}, {{1}, {1}}});
  return {{{"w", {tiling, {{0, fetch}, {second_writer, fetch}}}}}, {}};
}

// Rank 0's view of a rank 1 that says whatever it does, and is lost after some meetings.
weir::detail::Crew with_echo(int meetings) {
  return {0, 2, [meetings](const std::string& word) mutable {
            if (meetings-- <= 0) throw weir::RunError("rank 1 was lost");
            return std::vector{word, word};
          }};
}

float stored_half(const TempFolder& folder) {
  return weir::read_checkpoint(folder.path()).at("w").to_vector<float>().back();
}

}  // namespace

TEST_SUITE_BEGIN("cpu only");

TEST_CASE("property: any range of a tensor is put together from any grid of parts") {
  for (std::uint64_t seed = 0; seed < support::seeds(300); ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    weir::Shape shape;
    while (shape.rank() < seed % 5) shape.push_back(1 + static_cast<std::int64_t>(random() % 5));
    const weir::detail::Tiling tiling(weir::DType::i32, shape, random_grid(shape, random));
    const std::size_t first = random() % shape.elements();
    std::vector<std::int32_t> range(1 + random() % (shape.elements() - first), -1);
    for (const auto& run : tiling.runs_in(first * 4, range.size() * 4)) {
      const std::vector<std::int32_t> part = numbers_inside(tiling.parts()[run.part], shape);
      tiling.spread(run, std::as_bytes(std::span(part)).subspan(run.first, run.bytes).data(),
                    std::as_writable_bytes(std::span(range)));
    }
    REQUIRE(std::ranges::equal(range, std::views::iota(first, first + range.size())));
  }
}

TEST_CASE("a tensor is read from more files than are kept open") {
  const TempFolder folder;
  constexpr std::int64_t columns = 300;
  std::vector<std::string> parts;
  for (std::int64_t column = columns; column-- > 0;) {
    const weir::Tensor part({2, 1}, {static_cast<float>(column), static_cast<float>(columns + column)});
    const std::string header = fmt::format(
        R"({{"w[0:2, {}:{}]":{{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]}}}})", column, column + 1);
    const std::string file = std::to_string(column);
    folder.write(file, static_cast<char>(header.size()) + std::string(7, '\0') + header +
                           std::string(reinterpret_cast<const char*>(part.bytes().data()), 8));
    parts.push_back(part_json(file, {{0, column}, {2, 1}}, hex_checksum(part.bytes())));
  }
  write_manifest(folder, {2, columns}, parts);
  CHECK(support::distance(weir::read_checkpoint(folder.path()).at("w"), support::counting({2, columns})) ==
        0);

  parts.front() = part_json("299", {{0, 299}, {2, 1}});
  write_manifest(folder, {2, columns}, parts);
  CHECK_THROWS_WITH_AS(weir::read_checkpoint(folder.path()), Contains("\"w[0:2, 299:300]\" from offset"),
                       weir::FormatError);
}

TEST_CASE("parts that do not fill their tensor exactly are refused with the cause") {
  const TempFolder folder;
  const auto refuses = [&](const weir::Shape& shape, const std::vector<Box>& boxes, const char* cause) {
    std::vector<std::string> parts;
    parts.reserve(boxes.size());
    for (const Box& box : boxes) parts.push_back(part_json("file", box));
    write_manifest(folder, shape, parts);
    CHECK_THROWS_WITH_AS(weir::read_checkpoint(folder.path()), Contains(cause), weir::FormatError);
  };
  refuses({4}, {}, "it has no parts");
  refuses({4}, {{{0}, {3}}}, "leave a hole");
  refuses({4}, {{{0}, {1}}, {{2}, {2}}}, "leave a hole");
  refuses({4}, {{{0}, {3}}, {{2}, {2}}}, "part 0 overlaps another");
  refuses({4}, {{{0}, {2}}, {{0}, {2}}}, "part 1 overlaps part 0");
  refuses({}, {{}, {}}, "part 1 overlaps part 0");
  refuses({4}, {{{0}, {2}}, {{2}, {3}}}, "part 1 is empty, or reaches outside");
  refuses({4}, {{{0}, {4}}, {{4}, {0}}}, "part 1 is empty, or reaches outside");
  refuses({4}, {{{0, 0}, {4, 1}}}, "reaches outside");
  refuses({4, 4}, {{{0, std::numeric_limits<std::int64_t>::max()}, {4, 4}}}, "\"w\"");
  refuses({4}, {{{-1}, {4}}}, "is negative");
  refuses({2, 2}, {{{0, 0}, {1, 2}}, {{1, 0}, {1, 1}}, {{1, 1}, {1, 1}}},
          "part 0 overlaps another, or is out of line");
  refuses({1 << 20}, {{{0}, {1}}, {{1}, {(1 << 20) - 1}}}, "one checksum for each block");

  // These make a grid of 2^40 cells, and comparing them in pairs would take 2^31 steps.
  constexpr std::int64_t count = 1 << 16;
  std::vector<Box> diagonal;
  diagonal.reserve(count);
  for (std::int64_t at = 0; at < count; ++at) diagonal.push_back({{at, at, at % 256}, {1, 1, 1}});
  CHECK_THROWS_WITH_AS(weir::detail::Tiling(weir::DType::f32, {count, count, 256}, diagonal),
                       Contains("leave a hole"), weir::Error);
}

TEST_CASE("a part must be in the checkpoint's folder and be what the manifest says") {
  const TempFolder folder;
  weir::write_safetensors(folder.path() / "halves",
                          {{"w[0:2]", weir::Tensor({2})}, {"w[2:4]", weir::Tensor({1, 2})}});
  const auto refuses = [&](const std::string& file, const char* cause) {
    write_manifest(folder, {4}, {part_json("halves", {{0}, {2}}), part_json(file, {{2}, {2}})});
    CHECK_THROWS_WITH_AS(weir::read_checkpoint(folder.path()), Contains(cause), weir::FormatError);
  };
  for (const std::string file : {"../halves", "/halves", "a/b", "..", ".", "", "halves\\u0000"})
    refuses(file, "is not the name of a file in the checkpoint's own folder");
  refuses("halves", "it lacks the f32[2] \"w[2:4]\"");
  refuses("gone", "gone: cannot open the file");
}

TEST_CASE("a save that loses a process at any meeting leaves one whole checkpoint and nothing else") {
  const TempFolder folder;
  std::vector<float> stored;
  for (int meetings = 0; stored.empty() || stored.back() != 2; ++meetings) {
    write_checkpoint(folder.path(), weir::CheckpointFormat::weir, halves_with(1, 0), 1);
    CHECK_THROWS_AS(write_checkpoint(folder.path(), weir::CheckpointFormat::weir, halves_with(2, 0), 1,
                                     with_echo(meetings)),
                    weir::RunError);
    stored.push_back(stored_half(folder));
    CHECK(support::names_in(folder.path()).size() == 2);
  }
  CHECK(stored.size() > 1);
  CHECK(std::ranges::count(stored, 1) + 1 == std::ssize(stored));
}

TEST_CASE("a save is not committed if rank 0 cannot see what another process wrote") {
  const TempFolder folder;
  write_checkpoint(folder.path(), weir::CheckpointFormat::weir, halves_with(1, 0), 1);
  CHECK_THROWS_WITH_AS(
      write_checkpoint(folder.path(), weir::CheckpointFormat::weir, halves_with(2, 1), 1, with_echo(100)),
      Contains("the folder may not be shared"), weir::Error);
  CHECK(stored_half(folder) == 1);
  CHECK(support::names_in(folder.path()).size() == 2);
}

TEST_SUITE_END();
