#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <queue>
#include <ranges>
#include <tuple>
#include <utility>

#include <weir/actors/trace/board.hpp>
#include <weir/actors/trace/merge.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::trace {
namespace {

constexpr Nanoseconds latest_time = max_time / 2;

std::uint32_t rank_of(const Recording& piece) { return piece.header.piece().rank(); }

void check_time(const Recording& piece, Nanoseconds time) {
  if (time < -latest_time || time > latest_time)
    fail<FormatError>("{}: the trace's times make no sense", piece.path().string());
}

// Plays the pieces side by side. A process whose next run lacks something stands still until that has come.
// The runs are written as they end, which is the order that a ledger needs.
class Merger {
 public:
  Merger(const std::vector<Recording>& pieces, Recording& whole)
      : whole_(whole),
        board_(whole.header),
        actors_(board_.actors.size()),
        arrivals_(whole.header.hosts_size()) {
    Nanoseconds origin = latest_time;
    for (const Recording& piece : pieces) {
      check_time(piece, piece.header.piece().origin());
      check_time(piece, piece.traced_until);
      origin = std::min(origin, piece.header.piece().origin());
      has_several_clocks_ |= piece.header.piece().has_own_clock();
    }
    for (const Recording& piece : pieces) add_track(piece, piece.header.piece().origin() - origin);
    for (std::uint32_t actor = 0; actor < actors_.size(); ++actor) skip_to(actor, actors_[actor].first);
  }

  void play() {
    for (Track& track : tracks_) {
      process_of(track).set_begin(track.piece->traced_from + track.shift);
      for (const Recording::MemorySample& sample : track.piece->memory)
        samples_.push_back({sample.time + track.shift, sample.resident_bytes, rank_of(*track.piece)});
      schedule_next(track);
    }
    while (!events_.empty() || !stalled_.empty()) step();
    for (const Track& track : tracks_) {
      check_time(*track.piece, track.piece->traced_until + track.shift);
      process_of(track).set_end(track.piece->traced_until + track.shift);
    }
    add_up_memory();
  }

 private:
  struct Entry {
    Run run;
    std::size_t number = 0;       // In its piece.
    const Entry* next = nullptr;  // Of the same actor.
    bool has_ended = false;
  };

  // A process's runs, by their beginnings.
  struct Track {
    const Recording* piece = nullptr;
    Nanoseconds shift = 0;
    std::vector<Entry> entries;
    std::size_t next = 0;
  };

  struct Cast {
    const Entry* first = nullptr;
    Nanoseconds shortest = std::numeric_limits<Nanoseconds>::max();
    std::deque<Entry*> in_flight;  // For a send.
  };

  struct Event {
    enum class Kind : std::uint8_t { end, departure, begin };

    bool operator>(const Event& other) const {
      return std::tie(time, kind, number) > std::tie(other.time, other.kind, other.number);
    }

    Nanoseconds time = 0;
    Kind kind = Kind::end;
    std::uint64_t number = 0;
    Track* track = nullptr;
    Entry* entry = nullptr;
  };

  struct Sample {
    Nanoseconds time = 0;
    std::uint64_t resident_bytes = 0;
    std::uint32_t rank = 0;
  };

  Process& process_of(const Track& track) {
    return *whole_.header.mutable_processes(static_cast<int>(rank_of(*track.piece)));
  }
  Node::Kind kind_of(const Run& run) const { return board_.actors[run.actor].node->kind(); }
  const Register& register_at(const Board::End& end) const {
    return whole_.header.registers(static_cast<int>(end.reg));
  }

  void add_track(const Recording& piece, Nanoseconds shift) {
    Track& track = tracks_.emplace_back(Track{&piece, shift});
    track.entries.reserve(piece.run_count);
    piece.for_each_run([&](Run run) {
      if (board_.actors[run.actor].process != rank_of(piece)) return;
      check_time(piece, run.end());
      if (kind_of(run) == Node::RECEIVE) run.begin += std::exchange(run.duration, 0);
      track.entries.push_back({run, track.entries.size()});
    });
    std::ranges::sort(track.entries, {},
                      [](const Entry& entry) { return std::pair(entry.run.begin, entry.number); });
    for (Entry& entry : std::views::reverse(track.entries)) {
      Cast& cast = actors_[entry.run.actor];
      entry.next = std::exchange(cast.first, &entry);
      cast.shortest = std::min(cast.shortest, entry.run.duration);
    }
  }

  void schedule(Nanoseconds time, Event::Kind kind, Track& track, Entry& entry) {
    check_time(*track.piece, time);
    events_.push({time, kind, ++events_made_, &track, &entry});
  }

  void schedule_next(Track& track) {
    if (track.next == track.entries.size()) return;
    Entry& entry = track.entries[track.next];
    schedule(entry.run.begin + track.shift, Event::Kind::begin, track, entry);
  }

  void step() {
    // Only damaged pieces wait for each other.
    if (events_.empty()) {
      Track& track = *stalled_.back();
      stalled_.pop_back();
      begin(track);
      return;
    }
    const Event event = events_.top();
    events_.pop();
    now_ = event.time;
    const Run& run = event.entry->run;
    if (event.kind == Event::Kind::end) {
      end(*event.entry);
    } else if (event.kind == Event::Kind::departure) {
      move(&Board::Ring::written, board_.actors[run.actor].outputs.front(), run.gives_before + run.gives);
    } else if (can_begin(run)) {
      begin(*event.track);
    } else {
      stalled_.push_back(event.track);
    }
    if (std::exchange(has_news_, false)) resume();
  }

  void resume() {
    std::erase_if(stalled_, [this](Track* track) {
      Entry& entry = track->entries[track->next];
      if (!can_begin(entry.run)) return false;
      schedule(now_, Event::Kind::begin, *track, entry);
      return true;
    });
  }

  // It asks for no more than the run is sure to have needed.
  bool can_begin(const Run& run) const {
    const Board::Actor& actor = board_.actors[run.actor];
    const auto has_input = [&](const Board::End& end) {
      const Register::Kind kind = register_at(end).kind();
      return !board_.rings[end.reg].crosses || kind == Register::WINDOW || kind == Register::CALLS ||
             board_.rings[end.reg].written.least() >=
                 end.position(actor.node_count(run.takes_before + run.takes - 1)) + end.tokens;
    };
    const auto has_room = [&](const Board::End& end) {
      return !board_.rings[end.reg].crosses || register_at(end).kind() == Register::RESULTS ||
             board_.rings[end.reg].read.least() + register_at(end).depth() >
                 end.position(actor.node_count(run.gives_before + run.gives - 1));
    };
    return (run.takes == 0 || std::ranges::all_of(actor.inputs, has_input)) &&
           (run.gives == 0 || std::ranges::all_of(actor.outputs, has_room));
  }

  void begin(Track& track) {
    Entry& entry = track.entries[track.next++];
    Run& run = entry.run;
    track.shift = std::max(track.shift, now_ - run.begin);
    run.begin += track.shift;
    if (kind_of(run) == Node::RECEIVE) stretch_to_send(run);
    if (kind_of(run) == Node::SEND) {
      // Nothing says how much of a slow send was its thread's waking, but no region leaves faster than the
      // fastest did. With one clock, there is nothing to correct.
      Cast& cast = actors_[run.actor];
      cast.in_flight.push_back(&entry);
      schedule(run.begin + (has_several_clocks_ ? cast.shortest : 0), Event::Kind::departure, track, entry);
    }
    schedule(run.end(), Event::Kind::end, track, entry);
    schedule_next(track);
  }

  void stretch_to_send(Run& receive) {
    const Board::Actor& actor = board_.actors[receive.actor];
    const Nanoseconds arrival = receive.begin;
    const Nanoseconds previous = std::exchange(arrivals_[actor.node->host()], arrival);
    for (const std::uint32_t sender : board_.rings[actor.inputs.front().reg].written.actors()) {
      std::deque<Entry*>& sent = actors_[sender].in_flight;
      for (; !sent.empty() && sent.front()->run.gives_before <= receive.takes_before; sent.pop_front()) {
        Run& send = sent.front()->run;
        send.duration = std::min(send.duration, arrival - send.begin);
        end(*sent.front());
        if (send.gives_before == receive.takes_before) receive.begin = std::max(send.end(), previous);
      }
    }
    receive.duration = arrival - receive.begin;
  }

  void end(Entry& entry) {
    if (std::exchange(entry.has_ended, true)) return;
    write(entry.run);
    const Run& run = entry.run;
    move(run.actor, run.takes_before + run.takes, run.gives_before + run.gives);
    skip_to(run.actor, entry.next);
  }

  // Nobody must wait for runs that were dropped, or that came before or after the piece.
  void skip_to(std::uint32_t actor, const Entry* next) {
    move(actor, next ? next->run.takes_before : beyond, next ? next->run.gives_before : beyond);
  }

  void move(std::uint32_t number, std::uint64_t takes, std::uint64_t gives) {
    const Board::Actor& actor = board_.actors[number];
    const auto counted = [&](std::uint64_t own) { return own == beyond ? beyond : actor.node_count(own); };
    for (const Board::End& end : actor.inputs) move(&Board::Ring::read, end, counted(takes));
    for (const Board::End& end : actor.outputs) move(&Board::Ring::written, end, counted(gives));
  }

  void move(Frontier Board::Ring::* side, const Board::End& end, std::uint64_t count) {
    Board::Ring& ring = board_.rings[end.reg];
    if (ring.crosses)
      has_news_ |= (ring.*side).move(end.party, count == beyond ? beyond : end.position(count));
  }

  void write(Run run) {
    const Board::Actor& actor = board_.actors[run.actor];
    std::string laps;
    if (is_on_link(*actor.node) && !run.is_partial) {
      append_lap(laps, {run.duration, true, true});
      run.laps = laps;
      run.firings = run.takes = run.gives = 1;
    }
    // One thread may take what comes in on several links.
    const bool is_in_flight = actor.node->kind() == Node::RECEIVE;
    const std::tuple thread(actor.process, is_in_flight, is_in_flight ? actor.node->host() : run.thread);
    run.thread = threads_.try_emplace(thread, threads_.size()).first->second;
    append_run(whole_.runs.back(), run);
    ++whole_.run_count;
    if (run.firings == 0 && run.duration == 0) return;
    whole_.begin = std::exchange(has_fired_, true) ? std::min(whole_.begin, run.begin) : run.begin;
    whole_.end = std::max(whole_.end, run.end());
  }

  void add_up_memory() {
    std::ranges::sort(samples_, {}, &Sample::time);
    std::vector<std::uint64_t> latest(process_count(whole_.header));
    for (std::uint64_t total = 0; const Sample& sample : samples_) {
      total += sample.resident_bytes - std::exchange(latest[sample.rank], sample.resident_bytes);
      whole_.memory.push_back({sample.time, total});
    }
  }

  Recording& whole_;
  Board board_;
  std::deque<Track> tracks_;
  std::vector<Track*> stalled_;
  std::vector<Cast> actors_;
  std::vector<Nanoseconds> arrivals_;  // The latest, for each host.
  std::vector<Sample> samples_;
  std::map<std::tuple<std::uint32_t, bool, std::uint32_t>, std::uint32_t> threads_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::uint64_t events_made_ = 0;
  Nanoseconds now_ = 0;
  bool has_several_clocks_ = false;
  bool has_news_ = false;
  bool has_fired_ = false;
};

Header header_of(const std::vector<Recording>& pieces) {
  Header header = pieces.front().header;
  header.clear_piece();
  header.clear_planned_bytes();
  for (Process& process : *header.mutable_processes()) process.set_is_absent(true);
  std::vector<const Header*> by_rank(process_count(header));
  for (const Recording& piece : pieces) {
    by_rank[rank_of(piece)] = &piece.header;
    header.mutable_processes(static_cast<int>(rank_of(piece)))->set_is_absent(false);
    header.set_planned_bytes(header.planned_bytes() + piece.header.planned_bytes());
  }
  for (int number = 0; const Board::Actor& actor : Board(header).actors) {
    if (const Header* own = by_rank[actor.process]) *header.mutable_starts(number) = own->starts(number);
    ++number;
  }
  return header;
}

std::string defect_of(const std::vector<Recording>& pieces, const Header& header) {
  std::vector<std::string> absent;
  for (std::uint32_t rank = 0; rank < process_count(header); ++rank) {
    if (process_at(header, rank).is_absent()) absent.push_back(std::to_string(rank));
  }
  std::map<std::string, std::vector<std::string>> ranks;  // By defect.
  if (!absent.empty()) ranks["the trace is missing"] = std::move(absent);
  for (const Recording& piece : pieces) {
    if (!piece.defect.empty()) ranks[piece.defect].push_back(std::to_string(rank_of(piece)));
  }
  std::string text;
  for (const auto& [defect, those] : ranks) {
    text += fmt::format("{}for rank{} {}, {}", text.empty() ? "" : "; ", those.size() > 1 ? "s" : "",
                        describe_list(those), defect);
  }
  return text;
}

}  // namespace

Recording merge(const std::vector<Recording>& pieces) {
  Recording whole{.header = header_of(pieces), .runs = {""}, .traced_from = latest_time};
  whole.defect = defect_of(pieces, whole.header);
  Merger(pieces, whole).play();
  for (const Recording& piece : pieces) {
    const Process& process = process_at(whole.header, rank_of(piece));
    whole.paths.push_back(piece.path());
    whole.traced_from = std::min(whole.traced_from, static_cast<Nanoseconds>(process.begin()));
    whole.traced_until = std::max(whole.traced_until, static_cast<Nanoseconds>(process.end()));
    whole.dropped_firings += piece.dropped_firings;
  }
  return whole;
}

}  // namespace weir::detail::trace
