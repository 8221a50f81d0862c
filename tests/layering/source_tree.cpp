#include "layering/source_tree.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>

namespace layering {
namespace {

namespace fs = std::filesystem;

bool is_source_or_list(const fs::path& path) {
  const std::set<fs::path> extensions{".cpp", ".hpp", ".inl", ".cu", ".cuh", ".proto"};
  return extensions.contains(path.extension()) || path.filename() == "CMakeLists.txt";
}

std::string text_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::string without_comments(const std::string& list) {
  std::istringstream lines(list);
  std::string kept;
  for (std::string line; std::getline(lines, line);) kept += line.substr(0, line.find('#')) + '\n';
  return kept;
}

std::string arguments_of(const std::string& command, const std::string& list) {
  std::string arguments;
  for (auto at = list.find(command + '('); at != std::string::npos; at = list.find(command + '(', at + 1))
    arguments += list.substr(at, list.find(')', at) - at) + ' ';
  return arguments;
}

}  // namespace

SourceTree SourceTree::read(const fs::path& root) {
  const std::string top = text_of(root / "CMakeLists.txt");
  SourceTree tree{.files = {{"CMakeLists.txt", top}}};
  for (auto entry = fs::recursive_directory_iterator(root); entry != fs::end(entry); ++entry) {
    // People keep their own programs and build folders in a checkout, under any name.
    const bool is_foreign =
        entry.depth() == 0 && top.find('(' + entry->path().filename().string() + ')') == std::string::npos;
    if (is_foreign || fs::exists(entry->path() / "CMakeCache.txt")) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && is_source_or_list(entry->path())) {
      tree.files[entry->path().lexically_relative(root)] = text_of(entry->path());
    }
  }
  return tree;
}

std::vector<std::string> SourceTree::directives(const std::string& path) const {
  std::vector<std::string> found;
  std::istringstream lines(files.at(path));
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("#include ")) continue;
    const std::size_t begin = line.find(' ') + 1;
    found.push_back(line.substr(begin, line.find(' ', begin) - begin));
  }
  return found;
}

std::string SourceTree::resolve(const std::string& path, const std::string& directive) const {
  const std::string name = directive.substr(1, directive.size() - 2);
  if (directive.starts_with("<weir/")) {
    std::string own = name.substr(name.find('/') + 1);
    if (own.ends_with(".pb.h")) own.replace(own.rfind(".pb.h"), std::string::npos, ".proto");
    return files.contains(own) ? own : "";
  }
  // Benchmarks borrow the examples' headers.
  const fs::path from = path;
  for (const fs::path& folder :
       {from.parent_path(), *from.begin(), fs::path("examples"), fs::path("tests")}) {
    if (std::string near = (folder / name).lexically_normal(); files.contains(near)) return near;
  }
  return {};
}

std::set<std::string> SourceTree::reached_from(std::set<std::string> paths) const {
  std::vector<std::string> pending(paths.begin(), paths.end());
  while (!pending.empty()) {
    const std::string path = pending.back();
    pending.pop_back();
    for (const std::string& directive : directives(path)) {
      const std::string included = resolve(path, directive);
      if (!included.empty() && paths.insert(included).second) pending.push_back(included);
    }
  }
  return paths;
}

std::set<std::string> SourceTree::listed(const std::string& command) const {
  std::set<std::string> found;
  for (const auto& [path, text] : files) {
    if (!path.ends_with("CMakeLists.txt")) continue;
    std::string list = without_comments(text);
    if (!command.empty()) list = arguments_of(command, list);
    std::ranges::replace_if(list, [](char letter) { return letter == '(' || letter == ')'; }, ' ');
    std::istringstream words(list);
    for (std::string word; words >> word;) {
      const std::string named =
          word.ends_with(".proto") ? word : (fs::path(path).parent_path() / word).lexically_normal().string();
      if (files.contains(named)) found.insert(named);
    }
  }
  return found;
}

}  // namespace layering
