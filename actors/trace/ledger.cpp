#include <algorithm>
#include <utility>

#include <weir/actors/trace/ledger.hpp>

namespace weir::detail::trace {
namespace {

// The program may never ask for results, so only the latest are remembered.
constexpr std::uint64_t results_remembered = 4096;
// An actor that is idle for longer, with an item that another process has given, has not got it yet.
constexpr Nanoseconds longest_waking = 200'000;

std::optional<Nanoseconds> earlier(std::optional<Nanoseconds> a, std::optional<Nanoseconds> b) {
  return a && b ? std::min(a, b) : std::max(a, b);
}

std::uint64_t less(std::uint64_t position, std::uint64_t tokens) {
  return position - std::min(position, tokens);
}

}  // namespace

std::string subject_name(const Header& header, WaitCause cause, std::uint32_t subject) {
  const auto index = static_cast<int>(subject);
  switch (cause) {
    case WaitCause::input:
    case WaitCause::room: return header.registers(index).name();
    case WaitCause::order: return header.nodes(index).name();
    case WaitCause::stream: return header.hosts(index).name();
    case WaitCause::link: return link_name(subject);
    default: return {};
  }
}

bool follows_on(const Header& header, const Node& node, const Run& run, std::uint64_t takes,
                std::uint64_t gives) {
  // The stage that submits records its own end, and has not counted the program's steps.
  if (node.kind() == Node::SUBMIT && run.ends) return run.takes_before == takes;
  if (node.kind() != Node::AWAIT) return run.takes_before == takes && run.gives_before == gives;
  return run.gives_before == gives || host_of(header, node).kind() == Host::PROGRAM;
}

const Ledger::Mark* Ledger::History::reaching(std::uint64_t position) const {
  const std::span kept = std::span(marks_).subspan(first_);
  const auto mark = std::ranges::lower_bound(kept, position, {}, &Mark::position);
  return mark == kept.end() ? nullptr : &*mark;
}

void Ledger::History::forget_before(std::uint64_t position) {
  while (first_ + 1 < marks_.size() && marks_[first_].position < position) ++first_;
  if (first_ < 16 || 2 * first_ < marks_.size()) return;
  marks_.erase(marks_.begin(), marks_.begin() + static_cast<std::ptrdiff_t>(first_));
  first_ = 0;
}

Ledger::Ledger(const Header& header, const google::protobuf::RepeatedPtrField<Start>& starts,
               Nanoseconds begin)
    : header_(header), board_(header), books_(board_.rings.size()), progress_(board_.actors.size()) {
  for (std::uint32_t reg = 0; reg < books_.size(); ++reg) {
    books_[reg].written.add({.position = board_.rings[reg].written.least()});
    books_[reg].read.add({.position = board_.rings[reg].read.least()});
  }
  for (std::uint32_t actor = 0; const Start& start : starts) {
    const Node& node = *board_.actors[actor].node;
    progress_[actor] = {
        .last = {.end = begin},
        .order = node.is_ordered() ? &orders_[{node.job(), node.host(), node.stream()}] : nullptr,
        .takes = start.takes(),
        .gives = start.gives(),
        .has_ended = start.has_ended(),
        .is_absent = process_at(header, board_.actors[actor].process).is_absent(),
        .blind_link = blind_link_of(board_.actors[actor])};
    move(actor++, {});
  }
}

std::optional<LinkNumber> Ledger::blind_link_of(const Board::Actor& actor) const {
  std::optional<LinkNumber> found;
  if (header_.processes().empty() || process_at(header_, actor.process).is_absent()) return found;
  const auto look_at = [&](const Frontier& others, bool ignores_sends) {
    for (const std::uint32_t number : others.actors()) {
      const Board::Actor& other = board_.actors[number];
      if (!process_at(header_, other.process).is_absent() ||
          (ignores_sends && other.node->kind() == Node::SEND))
        continue;
      const LinkNumber link = link_between(other.process, actor.process);
      found = found.value_or(link) == link ? link : link_between(actor.process, actor.process);
    }
  };
  for (const Board::End& input : actor.inputs) {
    const Register::Kind kind = register_at(input.reg).kind();
    if (kind != Register::WINDOW) look_at(board_.rings[input.reg].written, kind != Register::WIRE);
  }
  for (const Board::End& output : actor.outputs) {
    const Register::Kind kind = register_at(output.reg).kind();
    if (kind != Register::RESULTS && kind != Register::CALLS) look_at(board_.rings[output.reg].read, false);
  }
  return found;
}

bool Ledger::knows_occupancy(std::uint32_t reg) const {
  const auto is_absent = [&](std::uint32_t actor) { return progress_[actor].is_absent; };
  const Board::Ring& ring = board_.rings[reg];
  if (!ring.crosses) return !process_at(header_, register_at(reg).process()).is_absent();
  return std::ranges::none_of(ring.read.actors(), is_absent) &&
         !std::ranges::all_of(ring.written.actors(), is_absent);
}

const Account& Ledger::post(const Run& run) {
  if (run.thread >= threads_.size()) threads_.resize(run.thread + 1);
  account_.number = posted_++;
  explain(run);

  const Board::Actor& actor = board_.actors[run.actor];
  Progress& progress = progress_[run.actor];
  if (actor.inputs.empty()) account_.origin = run.end();
  const Mark mark{.time = run.end(),
                  .run = account_.number,
                  .origin = earlier(progress.group_origin, account_.origin),
                  .process = actor.process,
                  .transfer = account_.transfer};

  progress.group_origin = group_origin(run, mark.origin);
  progress.takes = run.takes_before + run.takes;
  progress.gives = run.gives_before + run.gives;
  progress.has_ended = run.ends;
  progress.last = {account_.number, std::max(run.end(), progress.last.end), actor.node_number};
  threads_[run.thread] = progress.last;
  if (progress.order) *progress.order = progress.last;
  account_.levels.clear();
  account_.ends_step = false;
  account_.step_origin.reset();
  move(run.actor, mark);
  return account_;
}

// A run that gave a group and went on has begun the next with its last items.
std::optional<Nanoseconds> Ledger::group_origin(const Run& run, std::optional<Nanoseconds> oldest) const {
  if (board_.actors[run.actor].node->kind() != Node::GATHER) return std::nullopt;
  if (run.gives == 0) return oldest;
  bool is_open = false;
  for_each_firing(run, [&](const Lap& firing) { is_open = !firing.gave; });
  return is_open ? account_.origin : std::nullopt;
}

std::span<const Wait> Ledger::close(std::uint32_t actor, Nanoseconds end) {
  const Progress& progress = progress_[actor];
  const Process& process = process_at(header_, board_.actors[actor].process);
  const bool is_cut = process.is_absent() || (process.has_end() && !progress.has_ended);
  const Nanoseconds known = is_cut ? std::min(static_cast<Nanoseconds>(process.end()), end) : end;
  threads_.emplace_back();
  explain({.actor = actor,
           .thread = static_cast<std::uint32_t>(threads_.size() - 1),
           .begin = known,
           .lead = known,
           .takes_before = progress.takes,
           .gives_before = progress.gives});
  threads_.pop_back();
  if (is_called(*board_.actors[actor].node) && !account_.waits.empty()) {
    Wait& last = account_.waits.back();
    if (last.cause == WaitCause::stream || last.cause == WaitCause::link)
      last = {WaitCause::program, 0, last.begin, known};
  }
  wait_until(end, WaitCause::unrecorded);
  return account_.waits;
}

void Ledger::explain(const Run& run) {
  const Board::Actor& actor = board_.actors[run.actor];
  const Node& node = *actor.node;
  const Progress& progress = progress_[run.actor];
  const Last& thread = threads_[run.thread];
  account_.waits.clear();
  account_.trigger = {.run = progress.last.run, .time = progress.last.end};
  account_.word = account_.transfer = far_item_ = std::nullopt;
  account_.origin.reset();
  account_.program_time = 0;
  explained_until_ = progress.last.end;

  if (progress.has_ended) wait_until(run.begin, WaitCause::finished);
  const auto traced_from = static_cast<Nanoseconds>(process_at(header_, actor.process).begin());
  const bool is_next = follows_on(header_, node, run, progress.takes, progress.gives);
  wait_until(is_next ? std::min(traced_from, run.begin) : run.begin, WaitCause::unrecorded);
  if (is_direct_step(node, run) || (node.kind() == Node::SOURCE && run.gives_before == 0 && !is_called(node)))
    wait_until(run.begin, WaitCause::program);
  if (is_called(node)) {
    const Last& before = thread.run != no_run && thread.end <= run.begin ? thread : progress.last;
    const Mark call{
        .time = std::max(run.begin - run.lead, before.end), .run = before.run, .process = actor.process};
    account_.program_time = call.time - before.end;
    await(&call, WaitCause::program, 0, run);
  }

  await_registers(run);
  if (node.kind() == Node::SEND)
    account_.transfer = {link_of(header_, node), account_.word ? run.begin : explained_until_};
  if (progress.order) {
    const Mark turn{.time = progress.order->end, .run = progress.order->run, .process = actor.process};
    await(&turn, WaitCause::order, progress.order->node, run);
  }
  await_thread(run);
}

void Ledger::await_registers(const Run& run) {
  const Board::Actor& actor = board_.actors[run.actor];
  early_call_.reset();
  for (const Board::End& input : actor.inputs) await_input(run, input);
  for (const Board::End& output : actor.outputs) {
    const Register& reg = register_at(output.reg);
    if (reg.kind() == Register::RESULTS || reg.kind() == Register::WIRE) continue;
    const std::uint64_t needed =
        less(output.position(actor.node_count(run.gives_before)) + output.tokens, reg.depth());
    if (needed > 0) await(books_[output.reg].read.reaching(needed), WaitCause::room, output.reg, run);
  }
  // Rank 0 calls the others before it submits, so no run is to blame for a wait that nothing else explains.
  if (early_call_ && run.begin - explained_until_ > longest_waking) {
    wait_until(run.begin, WaitCause::input, *early_call_);
    account_.trigger = {.time = run.begin};
    account_.word.reset();
  }
}

void Ledger::await_input(const Run& run, const Board::End& input) {
  const Board::Actor& actor = board_.actors[run.actor];
  const Register& reg = register_at(input.reg);
  if (reg.kind() == Register::WINDOW) return;
  const std::uint64_t needed = input.position(actor.node_count(run.takes_before)) + input.tokens;
  const Mark* mark = books_[input.reg].written.reaching(needed);
  if (mark != nullptr && mark->run != no_run && mark->time <= run.begin) {
    if (mark->transfer) {
      wait_until(mark->transfer->since, WaitCause::input, input.reg);
      wait_until(mark->time, WaitCause::link, mark->transfer->link);
    }
    if (actor.node->kind() == Node::RECEIVE) account_.transfer = mark->transfer;
    const bool is_far_item = mark->process != actor.process && reg.kind() == Register::ITEMS;
    if (is_far_item && (!far_item_ || mark->time > far_item_->since))
      far_item_ = {link_between(mark->process, actor.process), mark->time};
  }
  if (reg.kind() == Register::CALLS && (mark == nullptr || mark->time > run.begin)) {
    early_call_ = input.reg;
    return;
  }
  await(mark, WaitCause::input, input.reg, run);
  // What goes round a loop would be as old as the run.
  if (mark && reg.initial_tokens() == 0) account_.origin = earlier(account_.origin, mark->origin);
}

// Without a mark in time, the run that was waited for is not in the trace, or never came.
void Ledger::await(const Mark* mark, WaitCause cause, std::uint32_t subject, const Run& run) {
  const bool is_known = mark != nullptr && mark->time <= run.begin;
  wait_until(is_known ? mark->time : run.begin, cause, subject);
  if (!is_known || mark->time <= account_.trigger.time) return;
  account_.trigger = {mark->run, mark->time, cause, subject};
  const std::uint32_t process = board_.actors[run.actor].process;
  account_.word.reset();
  if (mark->process != process && !mark->transfer)
    account_.word = {link_between(mark->process, process), mark->time};
}

// Only regions have their arrival recorded. For all else, the link gets the time until the run begins.
void Ledger::await_thread(const Run& run) {
  const std::uint32_t host = board_.actors[run.actor].node->host();
  const Last& thread = threads_[run.thread];
  // A stage's function may call the session, which puts one run inside another.
  if (thread.end > account_.trigger.time && thread.end <= run.begin) {
    account_.trigger = {thread.run, thread.end, WaitCause::stream, host};
    account_.word.reset();
  }
  if (!account_.word && run.begin - account_.trigger.time > longest_waking) account_.word = far_item_;
  const std::optional<LinkNumber> link =
      account_.word ? account_.word->link : progress_[run.actor].blind_link;
  if (link && account_.trigger.cause == WaitCause::stream) wait_until(thread.end, WaitCause::stream, host);
  wait_until(run.begin, link ? WaitCause::link : WaitCause::stream, link.value_or(host));
}

void Ledger::wait_until(Nanoseconds time, WaitCause cause, std::uint32_t subject) {
  if (time > explained_until_)
    account_.waits.push_back({cause, subject, std::exchange(explained_until_, time), time});
}

void Ledger::move(std::uint32_t actor, const Mark& mark) {
  const Board::Actor& self = board_.actors[actor];
  const Progress& progress = progress_[actor];
  const auto ends = [&](const Board::End& end) {
    return progress.is_absent || (progress.has_ended && register_at(end.reg).kind() == Register::ITEMS);
  };
  for (const Board::End& output : self.outputs) {
    Frontier& written = board_.rings[output.reg].written;
    Book& book = books_[output.reg];
    if (!written.move(output.party, ends(output) ? beyond : output.position(self.node_count(progress.gives))))
      continue;
    book.written.add({written.least(), mark.time, mark.run, mark.origin, mark.process, mark.transfer});
    if (written.least() < beyond) book.tokens_written = written.least();
    if (register_at(output.reg).kind() == Register::RESULTS) {
      account_.ends_step = true;
      const Mark* submitted =
          self.inputs.empty() ? nullptr : books_[self.inputs[0].reg].written.reaching(written.least());
      if (submitted && submitted->run != no_run) account_.step_origin = submitted->time;
      book.written.forget_before(less(written.least(), results_remembered));
      continue;
    }
    book.written.forget_before(board_.rings[output.reg].read.least());
    update_level(output.reg);
  }
  for (const Board::End& input : self.inputs) {
    Frontier& read = board_.rings[input.reg].read;
    Book& book = books_[input.reg];
    if (register_at(input.reg).kind() == Register::RESULTS) continue;
    if (!read.move(input.party, ends(input) ? beyond : input.position(self.node_count(progress.takes))))
      continue;
    book.read.add({.position = read.least(), .time = mark.time, .run = mark.run, .process = mark.process});
    book.read.forget_before(less(board_.rings[input.reg].written.least(), register_at(input.reg).depth()));
    update_level(input.reg);
  }
}

void Ledger::update_level(std::uint32_t reg) {
  Book& book = books_[reg];
  const std::uint64_t occupancy =
      std::min(less(book.tokens_written, board_.rings[reg].read.least()), register_at(reg).depth());
  if (std::exchange(book.occupancy, occupancy) != occupancy) account_.levels.push_back({reg, occupancy});
}

}  // namespace weir::detail::trace
