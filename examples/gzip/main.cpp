// A parallel gzip: one stage reads blocks, replicas deflate them, and one stage writes them in order.
#include <optional>
#include <utility>

#include <weir/weir.hpp>

#include "gzip/member.hpp"
#include "support/command_line.hpp"
#include "support/files.hpp"

namespace gzip {
namespace {

constexpr std::size_t block_bytes = std::size_t{128} << 10;

void compress(example::Input& input, example::Output& output, int level, int threads) {
  const auto read = [&input, tail = std::string()]() mutable -> std::optional<Block> {
    std::string bytes(block_bytes, '\0');
    bytes.resize(input.read(bytes));
    if (bytes.empty()) return std::nullopt;
    std::string next_tail = bytes.substr(bytes.size() - std::min(bytes.size(), window_bytes));
    return Block{std::exchange(tail, std::move(next_tail)), std::move(bytes)};
  };
  Summary whole;
  const auto write = [&](const Deflated& block) {
    output.write(block.bytes);
    whole.append(block.input);
  };

  // The compiler cannot see how large a block is, so the depths are pinned to keep the memory small.
  const int depth = 8 * threads;
  // Replicas take turns, so the slowest core would set the pace. With some to spare, the pool evens that out.
  const int replicas = threads < weir::available_cores() ? threads : 2 * threads;
  weir::Job job("gzip");
  const weir::Flow<Block> blocks = job.source("read", read, {.depth = depth, .blocking = true});
  const weir::Flow<Deflated> deflated =
      weir::map("deflate", blocks, Deflater(level), {.depth = depth, .replicas = replicas});
  weir::sink("write", deflated, write, {.blocking = true});

  output.write(header());
  weir::Session(weir::compile(job)).run_to_end();
  output.write(trailer(whole));
  output.finish();
}

}  // namespace
}  // namespace gzip

int main(int argc, char** argv) {
  std::vector<std::string> paths;
  std::int64_t level = 6;
  std::int64_t threads = weir::available_cores();
  example::CommandLine line(
      "weir-gzip",
      "Compresses INPUT to OUTPUT on all cores, in the format of gzip, and keeps INPUT.\n"
      "Where one is missing or \"-\", it is standard input or standard output.");
  line.positional("[INPUT [OUTPUT]]", paths, 0, 2);
  line.number("level", level, 1, 9, "from 1, the fastest, to 9, the smallest (default: 6)");
  line.number("threads", threads, 1, 256, "the most blocks to deflate at once (default: the cores)");
  return line.run(argc, argv, [&] {
    paths.resize(2, "-");
    example::Input input(paths[0]);
    example::Output output(paths[1], input);
    if (output.is_terminal())
      throw example::UsageError("compressed data is not for a terminal; name an OUTPUT");
    gzip::compress(input, output, static_cast<int>(level), static_cast<int>(threads));
  });
}
