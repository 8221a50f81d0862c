#include <fmt/core.h>
#include <pthread.h>
#include <xxhash.h>

#include <array>
#include <cstring>
#include <utility>

#include <weir/actors/cluster/agenda.hpp>
#include <weir/formats/text.hpp>
#include <weir/register/fail.hpp>
#include <weir/register/wire.hpp>

namespace weir::detail {
namespace {

// A word is this, the subject, and the tensors of a forwarded call.
struct AgendaHeader {
  enum class Topic : std::uint8_t { call, forwarded_call, departure };

  std::uint64_t number = 0;  // The digest of a call's tensors, or the calls made before a departure.
  std::uint32_t subject_bytes = 0;
  Topic topic = Topic::call;
  Call::Kind kind = Call::Kind::submit;
  std::uint8_t format = 0;
  std::uint8_t unused = 0;
};

std::string word_of(const AgendaHeader& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

// Hosts may mount a folder in different places.
bool is_on_path(Call::Kind kind) {
  return kind == Call::Kind::save || kind == Call::Kind::save_async || kind == Call::Kind::load;
}

std::string describe_call(const Call& call) {
  constexpr std::array names{"submit", "get", "set", "save", "save_async", "load", "run_to_end", "bookmark"};
  return fmt::format("{}(\"{}\")", names.at(static_cast<std::size_t>(call.kind)), printable(call.subject));
}

}  // namespace

Agenda::Agenda(Links& links, const FirstCause& cause, Stop stop, bool compares_feeds)
    : links_(links),
      cause_(cause),
      stop_(std::move(stop)),
      compares_feeds_(compares_feeds),
      channel_(links.add(this)) {}

Agenda::~Agenda() = default;

void Agenda::serve(std::function<void(const Call&)> perform) {
  if (links_.rank() > 0)
    deputy_ = std::jthread([this, perform = std::move(perform)] { act_as_deputy(perform); });
}

void Agenda::act_as_deputy(const std::function<void(const Call&)>& perform) {
  pthread_setname_np(pthread_self(), "weir deputy");
  FirstCause::of_this_thread = &cause_;
  std::unique_lock lock(mutex_);
  deputy_id_ = std::this_thread::get_id();
  for (;;) {
    changed_.wait(lock,
                  [this] { return cause_.exists() || (!announced_.empty() && announced_[0].is_forwarded); });
    if (cause_.exists()) break;
    const Call call = std::move(announced_[0].call);
    lock.unlock();
    try {
      perform(call);
    } catch (const Error&) {
      // Rank 0 gets the same, and may go on. But it had checked the feeds, and has begun the step.
      if (call.kind == Call::Kind::submit) stop_(std::current_exception());
    } catch (...) {
      stop_(std::current_exception());
    }
    lock.lock();
    announced_.pop_front();
    changed_.notify_all();
  }
  deputy_id_ = {};
}

std::uint64_t Agenda::digest_of(const Call& call) const {
  std::uint64_t digest = compares_feeds_ ? 0 : refused_feeds_.load();
  const auto mix = [&](const auto& bytes) {
    digest = XXH3_64bits_withSeed(bytes.data(), bytes.size(), digest);
  };
  for (const auto& [name, tensor] : call.tensors) {
    mix(name);
    mix(to_string(tensor.shape()));
    if (compares_feeds_ && tensor.device().is_cpu()) mix(tensor.bytes());
  }
  return digest;
}

void Agenda::throw_if_stopped() const {
  if (cause_.exists()) std::rethrow_exception(cause_.get());
}

bool Agenda::is_made_alone() {
  const std::lock_guard lock(mutex_);
  return FirstCause::of_this_thread == &cause_ || leading_.contains(std::this_thread::get_id());
}

Agenda::Turn Agenda::take_turn(const Call& call) {
  if (const std::lock_guard lock(mutex_); deputy_id_ == std::this_thread::get_id()) return {nullptr, nullptr};
  const bool is_alone = is_made_alone();
  if (is_alone && links_.rank() > 0)
    fail("a stage in rank {} called {}, but only stages in rank 0 can; leave the stage unplaced",
         links_.rank(), describe_call(call));
  if (is_alone && (call.kind == Call::Kind::load || call.kind == Call::Kind::run_to_end))
    fail("{} must be called by every process, and so not by a stage or within lead", describe_call(call));
  return links_.rank() == 0 ? announce(call, is_alone) : follow(call);
}

Agenda::Turn Agenda::announce(const Call& call, bool is_forwarded) {
  using Topic = AgendaHeader::Topic;
  std::string word = word_of({.number = is_forwarded ? 0 : digest_of(call),
                              .subject_bytes = static_cast<std::uint32_t>(call.subject.size()),
                              .topic = is_forwarded ? Topic::forwarded_call : Topic::call,
                              .kind = call.kind,
                              .format = call.format}) +
                     call.subject;
  if (is_forwarded) word += to_wire(call.tensors);
  turns_.lock();
  Turn turn(this, [](Agenda* agenda) { agenda->turns_.unlock(); });
  if (!is_forwarded) count_call(call);
  throw_if_stopped();
  links_.post_to_others(channel_, std::move(word));
  return turn;
}

Agenda::Turn Agenda::follow(const Call& call) {
  const std::uint64_t digest = digest_of(call);
  std::unique_lock own_turn(turns_);
  count_call(call);
  std::unique_lock lock(mutex_);
  changed_.wait(lock,
                [this] { return cause_.exists() || (!announced_.empty() && !announced_[0].is_forwarded); });
  throw_if_stopped();

  const Announcement& first = announced_[0];
  std::string difference;
  if (first.call.kind != call.kind || first.call.format != call.format ||
      (first.call.subject != call.subject && !is_on_path(call.kind))) {
    difference = fmt::format(
        "call {} of the session is {} in rank 0, but {} in rank {}; every process must make the same calls, "
        "except within Session::lead",
        calls_, describe_call(first.call), describe_call(call), links_.rank());
  } else if (first.digest != digest) {
    difference = fmt::format("call {} of the session, {}, has other tensors in rank {} than in rank 0; {}",
                             calls_, describe_call(call), links_.rank(),
                             compares_feeds_
                                 ? "every process must give the same ones, so seed whatever is random"
                                 : "their shapes differ, or an earlier step was refused in only one of them");
  }
  if (!difference.empty()) stop_(std::make_exception_ptr(RunError(difference)));
  throw_if_stopped();
  own_turn.release();
  return {this, [](Agenda* agenda) { agenda->end_turn(); }};
}

void Agenda::end_turn() {
  const std::lock_guard lock(mutex_);
  announced_.pop_front();
  changed_.notify_all();
  turns_.unlock();
}

void Agenda::count_call(const Call& call) {
  const std::lock_guard lock(mutex_);
  ++calls_;
  last_call_ = describe_call(call);
  check_departures();
}

// With the lock held.
void Agenda::check_departures() {
  if (!earliest_ || earliest_->calls >= calls_) return;
  stop_(std::make_exception_ptr(RunError(fmt::format(
      "rank {} ended its session after {} calls, but rank {} went on to {}; every process must make the same "
      "calls, except within Session::lead",
      earliest_->rank, earliest_->calls, links_.rank(), last_call_))));
}

void Agenda::lead(const std::function<void()>& calls) {
  if (links_.rank() > 0) return;
  std::unique_lock lock(mutex_);
  const auto entry = leading_.insert(std::this_thread::get_id());
  lock.unlock();
  const std::shared_ptr<void> at_exit(nullptr, [&](void* /*nothing*/) {
    const std::lock_guard again(mutex_);
    leading_.erase(entry);
  });
  calls();
}

void Agenda::leave() {
  if (cause_.exists()) return;  // The others must hear the cause, and not that this process has left.
  std::unique_lock lock(mutex_);
  links_.post_to_others(channel_, word_of({.number = calls_, .topic = AgendaHeader::Topic::departure}));
  changed_.wait(lock, [this] { return cause_.exists() || departures_ + 1 == links_.size(); });
}

void Agenda::on_stopping() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void Agenda::dismiss_deputy() {
  if (deputy_.joinable()) deputy_.join();
}

void Agenda::on_word(int from, std::string word) {
  AgendaHeader header;
  if (word.size() < sizeof header) fail<RunError>("rank {} sent a call that is cut short", from);
  std::memcpy(&header, word.data(), sizeof header);
  const std::string_view rest = std::string_view(word).substr(sizeof header);
  Announcement next{{header.kind, std::string(rest.substr(0, header.subject_bytes)), header.format},
                    header.topic == AgendaHeader::Topic::forwarded_call,
                    header.number};
  if (next.is_forwarded) next.call.tensors = tensors_from_wire(rest.substr(header.subject_bytes));

  const std::lock_guard lock(mutex_);
  if (header.topic == AgendaHeader::Topic::departure) {
    ++departures_;
    if (!earliest_ || header.number < earliest_->calls) earliest_ = {from, header.number};
    check_departures();
  } else {
    announced_.push_back(std::move(next));
  }
  changed_.notify_all();
}

}  // namespace weir::detail
