#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <weir/actors/trace/ledger.hpp>
#include <weir/actors/trace/packets.hpp>

namespace weir::detail::trace {

/// Draws runs for Perfetto: a track for each thread with its firings, and arrows between them; a track for
/// each actor with its waits; and a counter for each register. Each of several processes has its own of
/// those.
class Timeline {
 public:
  /// Appends packets to `bytes`. It and the header must outlive the timeline.
  Timeline(const Header& header, Nanoseconds begin, std::string& bytes);

  void add(const Run& run);
  /// Draws the waits that are still going on.
  void close(Nanoseconds end);

 private:
  struct Arrow {
    std::uint64_t token = 0;
    std::uint64_t id = 0;
  };

  // An actor's end of a register that it reads, with the arrows on their way to it.
  struct Target {
    std::uint32_t actor = 0;
    std::uint64_t tokens = 1;
    std::deque<Arrow> arrows;
  };

  template <class Fill>
  void event(Nanoseconds time, EventType type, std::uint64_t track, const Fill& fill);
  void end_slice(Nanoseconds time, std::uint64_t track);
  // Without a rank among its siblings, it is a group.
  void describe(std::uint64_t uuid, std::uint64_t parent, std::string_view name,
                std::optional<std::uint64_t> rank = {}, bool is_counter = false);
  void describe_process(std::uint32_t rank);
  bool is_drawn(std::uint32_t process) const { return !process_at(header_, process).is_absent(); }
  template <class Name>
  std::uint64_t interned(std::uint64_t key, const Name& name);
  std::uint64_t thread_track(const Run& run, const Node& node);
  void annotate(std::string_view name, std::uint64_t value);

  void draw_waits(std::uint32_t actor, std::span<const Wait> waits);
  void draw_run(const Run& run);
  void draw_kernels(const Run& run, const Node& node, std::uint64_t track);
  void draw_level(Nanoseconds time, std::uint32_t reg);
  void end_arrows(const Run& run);
  void begin_arrows(const Run& run);

  const Header& header_;
  Ledger ledger_;
  Fields out_;
  std::unordered_map<std::uint64_t, std::uint64_t> names_;
  std::vector<bool> has_thread_track_;
  std::vector<bool> has_counter_;             // For each register.
  std::vector<std::uint32_t> threads_seen_;   // For each host.
  std::vector<std::vector<Target>> targets_;  // For each register, by party.
  std::uint64_t arrows_drawn_ = 0;
};

}  // namespace weir::detail::trace
