#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/snapshot.hpp>
#include <weir/actors/trace/board.hpp>
#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/run.hpp>

namespace weir::detail::trace {

/// Runs are numbered as they are posted.
using RunNumber = std::uint64_t;
inline constexpr RunNumber no_run = std::numeric_limits<RunNumber>::max();

struct Wait {
  WaitCause cause = WaitCause::input;
  /// The register for `input` and `room`, the node that ran last for `order`, the host for `stream`, and a
  /// `LinkNumber` for `link`.
  std::uint32_t subject = 0;
  Nanoseconds begin = 0;
  Nanoseconds end = 0;
};

/// The name of a wait's subject, if it has one.
std::string subject_name(const Header& header, WaitCause cause, std::uint32_t subject);

/// Whether the counts of a run are those that its actor's last run left, so that none is missing between
/// them.
bool follows_on(const Header& header, const Node& node, const Run& run, std::uint64_t takes,
                std::uint64_t gives);
/// Whether it is a step that the program submitted itself, past the job's `job.steps`.
inline bool is_direct_step(const Node& node, const Run& run) {
  return node.kind() == Node::SUBMIT && run.takes == 0 && run.gives > 0;
}

/// Why a run began when it did, and what it changed.
struct Account {
  /// What happened last before the run could begin.
  struct Trigger {
    RunNumber run = no_run;
    Nanoseconds time = 0;
    std::optional<WaitCause> cause;  ///< None for the actor's own previous run.
    std::uint32_t subject = 0;
  };

  /// Something on its way from one process to another.
  struct Passage {
    LinkNumber link = 0;
    Nanoseconds since = 0;
  };

  struct Level {
    std::uint32_t reg = 0;
    std::uint64_t occupancy = 0;
  };

  RunNumber number = 0;
  /// They fill the time since the actor's previous run, or since the trace began.
  std::vector<Wait> waits;
  Trigger trigger;
  /// What the run waited for after that, if it was word from another process.
  std::optional<Passage> word;
  /// What the run carries, if it is a send or a receive. It counts from when the send could have begun.
  std::optional<Passage> transfer;
  /// For an actor that the program drives, how long the program took to call, after its thread's last run.
  Nanoseconds program_time = 0;
  /// When the oldest item that the run works on left its source.
  std::optional<Nanoseconds> origin;
  bool ends_step = false;
  /// When that step was submitted, if the trace has it.
  std::optional<Nanoseconds> step_origin;
  /// The registers whose occupancy changed at the run's end.
  std::vector<Level> levels;
};

/// Works out each wait, and its cause, from the runs: an actor could fire once the runs that wrote its input,
/// freed its output and came before it in its order had ended. Nothing is asked of a waiting actor, so waits
/// cost nothing to record, and a wake-up that leads to no firing cannot be mistaken for their end. The actors
/// of absent processes count as holding nobody up.
class Ledger {
 public:
  /// The header must outlive the ledger. Time begins at `begin`.
  Ledger(const Header& header, Nanoseconds begin) : Ledger(header, header.starts(), begin) {}
  Ledger(const Header& header, const google::protobuf::RepeatedPtrField<Start>& starts, Nanoseconds begin);

  const Board& board() const { return board_; }
  std::uint64_t occupancy(std::uint32_t reg) const { return books_[reg].occupancy; }
  /// Whether that does not depend on an absent process.
  bool knows_occupancy(std::uint32_t reg) const;

  /// Takes the runs in the order of the file. The result is valid until the next call.
  const Account& post(const Run& run);
  /// An actor's waits from its last run until `end`.
  std::span<const Wait> close(std::uint32_t actor, Nanoseconds end);

 private:
  // The moment at which a frontier reached a position.
  struct Mark {
    std::uint64_t position = 0;
    Nanoseconds time = 0;
    RunNumber run = no_run;
    std::optional<Nanoseconds> origin;
    std::uint32_t process = 0;
    std::optional<Account::Passage> transfer;
  };

  class History {
   public:
    void add(const Mark& mark) { marks_.push_back(mark); }
    const Mark* reaching(std::uint64_t position) const;
    void forget_before(std::uint64_t position);

   private:
    std::vector<Mark> marks_;
    std::size_t first_ = 0;
  };

  struct Book {
    History written;
    History read;
    std::uint64_t tokens_written = 0;
    std::uint64_t occupancy = 0;
  };

  // The end of the last run of an actor, a thread or an order.
  struct Last {
    RunNumber run = no_run;
    Nanoseconds end = 0;
    std::uint32_t node = 0;
  };

  struct Progress {
    Last last;
    Last* order = nullptr;
    std::uint64_t takes = 0;
    std::uint64_t gives = 0;
    bool has_ended = false;
    bool is_absent = false;
    std::optional<LinkNumber> blind_link;     // Leads from absent actors, which may hold it up unseen.
    std::optional<Nanoseconds> group_origin;  // Of the items that it has taken since it last gave.
  };

  void explain(const Run& run);
  std::optional<Nanoseconds> group_origin(const Run& run, std::optional<Nanoseconds> oldest) const;
  void await_registers(const Run& run);
  void await_input(const Run& run, const Board::End& input);
  void await(const Mark* mark, WaitCause cause, std::uint32_t subject, const Run& run);
  void await_thread(const Run& run);
  std::optional<LinkNumber> blind_link_of(const Board::Actor& actor) const;
  void wait_until(Nanoseconds time, WaitCause cause, std::uint32_t subject = 0);
  void move(std::uint32_t actor, const Mark& mark);
  void update_level(std::uint32_t reg);
  bool is_called(const Node& node) const { return host_of(header_, node).kind() == Host::PROGRAM; }
  const Register& register_at(std::uint32_t reg) const { return header_.registers(static_cast<int>(reg)); }

  const Header& header_;
  Board board_;
  std::vector<Book> books_;
  std::vector<Progress> progress_;
  std::vector<Last> threads_;
  std::map<std::array<std::uint32_t, 3>, Last> orders_;  // By job, host and stream.
  RunNumber posted_ = 0;
  Account account_;
  Nanoseconds explained_until_ = 0;
  std::optional<Account::Passage> far_item_;  // The latest of those that the run needs from other processes.
  std::optional<std::uint32_t> early_call_;  // The register, if the run heard a call that is not yet written.
};

}  // namespace weir::detail::trace
