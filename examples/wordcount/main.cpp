// Finds the most frequent words: one stage reads passages, replicas count them, and one stage adds them up.
#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <vector>

#include <weir/weir.hpp>

#include "support/command_line.hpp"
#include "support/files.hpp"
#include "wordcount/words.hpp"

namespace wordcount {
namespace {

template <class NextPassage>
Counts count_all(NextPassage next_passage) {
  // The compiler cannot see how large a passage is, so the depths are pinned to keep the memory small.
  const int depth = 4 * weir::available_cores();
  Counts totals;
  weir::Job job("wordcount");
  const weir::Flow<Passage> passages = job.source("read", next_passage, {.depth = depth, .blocking = true});
  const weir::Flow<Counts> counts =
      weir::map("count", passages, count_words, {.depth = depth, .replicas = weir::available_cores()});
  weir::sink("add", counts, [&](const Counts& part) {
    for (const auto& [word, count] : part) totals[word] += count;
  });
  weir::Session(weir::compile(job)).run_to_end();
  return totals;
}

Counts count_files(const std::vector<std::string>& paths) {
  std::optional<Text> text;
  auto path = paths.begin();
  return count_all([&] {
    std::optional<Passage> passage = text ? text->next() : std::nullopt;
    while (!passage && path != paths.end()) {
      const example::Input input(*path++);
      passage = text.emplace(example::TextInput(input.name(), input.descriptor())).next();
    }
    return passage;
  });
}

Counts count_king_james() {
  Counts totals;
  const auto count = [&](example::TextInput input) {
    Text text(std::move(input));
    totals = count_all([&] { return text.next(); });
  };
  example::read_king_james(count, "name a FILE");
  return totals;
}

void print_top(const Counts& totals, std::int64_t top) {
  std::vector<std::pair<std::wstring, std::int64_t>> ranking(totals.begin(), totals.end());
  const auto end = ranking.begin() + std::min(top, std::ssize(ranking));
  std::partial_sort(ranking.begin(), end, ranking.end(), [](const auto& a, const auto& b) {
    return a.second != b.second ? a.second > b.second : a.first < b.first;
  });
  ranking.erase(end, ranking.end());
  for (const auto& [word, count] : ranking) std::cout << fmt::format("{:7} {}\n", count, to_utf8(word));
  if (!std::cout.flush()) throw std::runtime_error("cannot write standard output");
}

}  // namespace
}  // namespace wordcount

int main(int argc, char** argv) {
  std::vector<std::string> paths;
  std::int64_t top = 10;
  example::CommandLine line(
      "weir-wordcount",
      "Prints the most frequent words of UTF-8 files, which may be gzipped; \"-\" is standard input.\n"
      "Without a FILE, it reads the King James text from the program \"bible\".");
  line.positional("[FILE...]", paths, 0, SIZE_MAX);
  line.number("top", top, 1, 1'000'000'000, "words to print (default: 10)");
  return line.run(argc, argv, [&] {
    wordcount::print_top(paths.empty() ? wordcount::count_king_james() : wordcount::count_files(paths), top);
  });
}
