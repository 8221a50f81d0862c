#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "checkpoints/tally.hpp"

namespace support {

inline std::set<std::string> names_in(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder))
    names.insert(entry.path().filename());
  return names;
}

/// Loads, and gives the count of steps, once all the state has been seen to agree on it.
inline std::int64_t loaded_tally(weir::Session& session, const std::filesystem::path& folder) {
  session.load(folder);
  const weir::Bookmark bookmark = session.bookmark();
  const weir::Tensor w = session.get("w");
  CHECK(std::ranges::count(w.data<float>(), bookmark.steps) == w.shape().elements());
  CHECK(bookmark.positions.at("read") == weir::Position{10 * bookmark.steps, -1});
  CHECK(tally_step(session) == std::max<std::int64_t>(bookmark.steps - 2, 0));
  return bookmark.steps;
}

}  // namespace support
