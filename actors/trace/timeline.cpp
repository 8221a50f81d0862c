#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/timeline.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail::trace {
namespace {

// Between any two runs there is a wait for the thread, of a few instructions. Drawing those would add half to
// the file.
constexpr Nanoseconds shortest_handover_drawn = 1000;
// For a reader that has finished, or whose runs are being dropped.
constexpr std::size_t most_open_arrows = 4096;

enum class Group : std::uint8_t { threads = parts_track + 1, waits, registers, processes, groups };

// A track within a group, or a name within a kind of names.
template <class Kind>
constexpr std::uint64_t key_of(Kind kind, std::uint64_t index) {
  return (index + 1) << 4U | static_cast<std::uint64_t>(kind);
}

constexpr std::uint64_t uuid_of(Group group, std::uint64_t process) {
  return key_of(Group::groups, process << 3U | static_cast<std::uint64_t>(group));
}

bool has_arrows(const Register& reg) {
  return reg.kind() == Register::ITEMS || reg.kind() == Register::TENSORS || reg.kind() == Register::FEED ||
         reg.kind() == Register::WIRE || reg.kind() == Register::PARCEL;
}

}  // namespace

Timeline::Timeline(const Header& header, Nanoseconds begin, std::string& bytes)
    : header_(header),
      ledger_(header, begin),
      out_(bytes),
      threads_seen_(header.hosts_size()),
      targets_(header.registers_size()) {
  for (std::uint32_t rank = 0; rank < process_count(header); ++rank) {
    if (is_drawn(rank)) describe_process(rank);
  }
  for (std::uint32_t number = 0; const Board::Actor& actor : ledger_.board().actors) {
    const std::string& name = actor.node->name();
    if (is_drawn(actor.process)) {
      describe(key_of(Group::waits, number), uuid_of(Group::waits, actor.process),
               actor.replicas > 1 ? fmt::format("{} #{}", name, actor.replica) : name, number);
    }
    for (const Board::End& input : actor.inputs) {
      if (has_arrows(header.registers(static_cast<int>(input.reg))))
        targets_[input.reg].push_back({number, input.tokens});
    }
    ++number;
  }
  for (std::uint32_t number = 0; const Register& reg : header.registers()) {
    has_counter_.push_back(reg.kind() != Register::RESULTS && is_drawn(reg.process()) &&
                           ledger_.knows_occupancy(number));
    if (has_counter_.back()) {
      describe(key_of(Group::registers, number), uuid_of(Group::registers, reg.process()),
               fmt::format("{} (depth {})", reg.name(), reg.depth()), number, /*is_counter=*/true);
      draw_level(begin, number);
    }
    ++number;
  }
}

template <class Fill>
void Timeline::event(Nanoseconds time, EventType type, std::uint64_t track, const Fill& fill) {
  constexpr std::uint64_t needs_incremental_state = 2;
  out_.message(field::trace_packet, [&] {
    out_.number(field::packet::timestamp, time);
    out_.number(field::packet::sequence_id, sequence_id);
    if (type == EventType::slice_begin) out_.number(field::packet::sequence_flags, needs_incremental_state);
    out_.message(field::packet::track_event, [&] {
      out_.number(field::event::type, static_cast<std::uint64_t>(type));
      out_.number(field::event::track, track);
      fill();
    });
  });
}

void Timeline::end_slice(Nanoseconds time, std::uint64_t track) {
  event(time, EventType::slice_end, track, [] {});
}

void Timeline::describe(std::uint64_t uuid, std::uint64_t parent, std::string_view name,
                        std::optional<std::uint64_t> rank, bool is_counter) {
  constexpr std::uint64_t explicit_ordering = 3;
  out_.message(field::trace_packet, [&] {
    out_.number(field::packet::sequence_id, sequence_id);
    out_.message(field::packet::track_descriptor, [&] {
      out_.number(field::track::uuid, uuid);
      out_.text(field::track::name, printable(name));
      if (parent != 0) out_.number(field::track::parent, parent);
      if (!rank) out_.number(field::track::child_ordering, explicit_ordering);
      if (rank) out_.number(field::track::rank, *rank);
      if (is_counter) out_.message(field::track::counter, [] {});
    });
  });
}

void Timeline::describe_process(std::uint32_t rank) {
  const std::uint64_t uuid = header_.processes().empty() ? 0 : key_of(Group::processes, rank);
  if (uuid != 0) {
    out_.message(field::trace_packet, [&] {
      out_.number(field::packet::sequence_id, sequence_id);
      out_.message(field::packet::track_descriptor, [&] {
        out_.number(field::track::uuid, uuid);
        out_.message(field::track::process, [&] {
          out_.number(field::process::pid, rank + 1);  // 0 is the system's idle process.
          out_.text(field::process::name, fmt::format("rank {}", rank));
        });
      });
    });
  }
  describe(uuid_of(Group::threads, rank), uuid, "1 Firings");
  describe(uuid_of(Group::waits, rank), uuid, "2 Waits");
  describe(uuid_of(Group::registers, rank), uuid, "3 Registers");
}

template <class Name>
std::uint64_t Timeline::interned(std::uint64_t key, const Name& name) {
  const auto [entry, is_new] = names_.try_emplace(key, names_.size() + 1);
  const std::uint64_t iid = entry->second;
  if (!is_new) return iid;
  out_.message(field::trace_packet, [&] {
    out_.number(field::packet::sequence_id, sequence_id);
    out_.message(field::packet::interned_data, [&] {
      out_.message(field::interned::event_name, [&] {
        out_.number(field::interned::iid, iid);
        out_.text(field::interned::name, printable(name()));
      });
    });
  });
  return iid;
}

std::uint64_t Timeline::thread_track(const Run& run, const Node& node) {
  const std::uint64_t uuid = key_of(Group::threads, run.thread);
  if (run.thread >= has_thread_track_.size()) has_thread_track_.resize(run.thread + 1);
  if (has_thread_track_[run.thread]) return uuid;
  has_thread_track_[run.thread] = true;
  const Host& host = host_of(header_, node);
  const std::uint32_t number = threads_seen_[node.host()]++;
  describe(uuid, uuid_of(Group::threads, host.process()),
           host.threads() > 1 || number > 0 ? fmt::format("{} #{}", host.name(), number) : host.name(),
           node.host());
  return uuid;
}

void Timeline::annotate(std::string_view name, std::uint64_t value) {
  out_.message(field::event::annotation, [&] {
    out_.text(field::annotation::name, name);
    out_.number(field::annotation::uint_value, value);
  });
}

void Timeline::add(const Run& run) {
  const Account& account = ledger_.post(run);
  draw_waits(run.actor, account.waits);
  if (run.firings > 0 || run.duration > 0) draw_run(run);
  for (const Account::Level& level : account.levels) draw_level(run.end(), level.reg);
}

void Timeline::close(Nanoseconds end) {
  for (std::uint32_t actor = 0; actor < ledger_.board().actors.size(); ++actor) {
    if (is_drawn(ledger_.board().actors[actor].process)) draw_waits(actor, ledger_.close(actor, end));
  }
}

void Timeline::draw_waits(std::uint32_t actor, std::span<const Wait> waits) {
  for (const Wait& wait : waits) {
    if (wait.cause == WaitCause::finished) continue;
    const bool is_handover = wait.cause == WaitCause::stream || wait.cause == WaitCause::link;
    if (is_handover && wait.end - wait.begin < shortest_handover_drawn) continue;
    const std::uint64_t name = interned(key_of(wait.cause, wait.subject), [&] {
      return describe_wait(wait.cause, subject_name(header_, wait.cause, wait.subject));
    });
    event(wait.begin, EventType::slice_begin, key_of(Group::waits, actor),
          [&] { out_.number(field::event::name_iid, name); });
    end_slice(wait.end, key_of(Group::waits, actor));
  }
}

void Timeline::draw_run(const Run& run) {
  constexpr int not_a_cause = 15;
  const Board::Actor& actor = ledger_.board().actors[run.actor];
  const Node& node = *actor.node;
  const std::uint64_t track = thread_track(run, node);
  const std::uint64_t name = interned(key_of(not_a_cause, actor.node_number), [&] { return node.name(); });
  if (!node.range().empty())
    event(run.begin, EventType::slice_begin, track,
          [&] { out_.text(field::event::name, printable(node.range())); });
  event(run.begin, EventType::slice_begin, track, [&] {
    out_.number(field::event::name_iid, name);
    if (node.firings_per_step() > 0) annotate("step", run.takes_before / node.firings_per_step());
    if (node.firings_per_step() > 1) annotate("micro_batch", run.takes_before % node.firings_per_step());
    if (run.firings != 1) annotate("firings", run.firings);
    end_arrows(run);
    begin_arrows(run);
  });
  draw_kernels(run, node, track);
  end_slice(run.end(), track);
  if (!node.range().empty()) end_slice(run.end(), track);
}

// Neighbouring kernels share the slices of the ranges that both are in.
void Timeline::draw_kernels(const Run& run, const Node& node, std::uint64_t track) {
  std::vector<std::string_view> open;
  Nanoseconds end = run.begin;
  const auto begin_slice = [&](Nanoseconds time, std::string_view name) {
    event(time, EventType::slice_begin, track, [&] { out_.text(field::event::name, printable(name)); });
  };
  for_each_kernel(run, node.kernels_size(), [&](int number, Nanoseconds begin, Nanoseconds duration) {
    const Kernel& kernel = node.kernels(number);
    const std::vector<std::string_view> ranges = enclosing_ranges(kernel.range());
    const auto shared = static_cast<std::size_t>(std::ranges::mismatch(open, ranges).in1 - open.begin());
    for (; open.size() > shared; open.pop_back()) end_slice(begin, track);
    while (open.size() < ranges.size())
      begin_slice(begin, describe_range(open.emplace_back(ranges[open.size()]), node));
    end = begin + duration;
    if (!header_.shows_kernels() && !kernel.is_transfer()) return;
    begin_slice(begin, (kernel.is_transfer() ? "transfer: " : "") + kernel.signature());
    end_slice(end, track);
  });
  for (; !open.empty(); open.pop_back()) end_slice(end, track);
}

void Timeline::draw_level(Nanoseconds time, std::uint32_t reg) {
  if (!has_counter_[reg]) return;
  event(time, EventType::counter, key_of(Group::registers, reg),
        [&] { out_.number(field::event::counter_value, ledger_.occupancy(reg)); });
}

void Timeline::end_arrows(const Run& run) {
  const Board::Actor& actor = ledger_.board().actors[run.actor];
  for (const Board::End& input : actor.inputs) {
    if (targets_[input.reg].empty()) continue;
    const std::uint64_t read = std::max(input.position(actor.node_count(run.takes_before)) + input.tokens,
                                        input.position(actor.node_count(run.takes_before + run.takes)));
    std::deque<Arrow>& arrows = targets_[input.reg][input.party].arrows;
    for (; !arrows.empty() && arrows.front().token < read; arrows.pop_front())
      out_.fixed64(field::event::terminating_flow_id, arrows.front().id);
  }
}

// One arrow to each reading stage, which ends at the run that reads the first token of this one.
void Timeline::begin_arrows(const Run& run) {
  const Board::Actor& actor = ledger_.board().actors[run.actor];
  // What a send gives goes by way of its wire.
  for (const Board::End& output :
       std::span(actor.outputs).first(actor.node->kind() == Node::SEND ? 1 : actor.outputs.size())) {
    const std::uint64_t token = output.position(actor.node_count(run.gives_before));
    if (token == output.position(actor.node_count(run.gives_before + run.gives))) continue;
    for (Target& target : targets_[output.reg]) {
      const Board::Actor& reader = ledger_.board().actors[target.actor];
      if (token / target.tokens % reader.replicas != reader.replica || !is_drawn(reader.process) ||
          target.arrows.size() >= most_open_arrows)
        continue;
      target.arrows.insert(std::ranges::upper_bound(target.arrows, token, {}, &Arrow::token),
                           {token, ++arrows_drawn_});
      out_.fixed64(field::event::flow_id, arrows_drawn_);
    }
  }
}

}  // namespace weir::detail::trace
