#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace layering {

/// A project's sources and CMake lists, by their paths from its root. Nothing is preprocessed or configured,
/// so the answers hold for every kind of build.
struct SourceTree {
  /// Reads the files and folders that the top CMake list names.
  static SourceTree read(const std::filesystem::path& root);

  /// What a file includes, as written: with its angle brackets or its quotes.
  std::vector<std::string> directives(const std::string& path) const;
  /// The file of the tree that one of those means, or an empty string.
  std::string resolve(const std::string& path, const std::string& directive) const;
  /// These files, and all that they include, however indirectly.
  std::set<std::string> reached_from(std::set<std::string> paths) const;

  /// The files that the CMake lists name; with `command`, only in calls of it.
  std::set<std::string> listed(const std::string& command = {}) const;

  std::map<std::string, std::string> files;
};

}  // namespace layering
