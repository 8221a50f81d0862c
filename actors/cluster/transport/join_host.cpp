#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <system_error>
#include <utility>

#include <weir/actors/cluster/transport/clock.hpp>
#include <weir/actors/cluster/transport/join_protocol.hpp>
#include <weir/register/error.hpp>

namespace weir::detail::transport {
namespace {

class Host {
 public:
  Host(const ClusterOptions& options, const std::string& version)
      : options_(options),
        version_(version),
        guests_(static_cast<std::size_t>(options.processes)),
        addresses_(guests_.size(), same_door),
        is_ready_(guests_.size()) {}

  Mesh join() {
    try {
      door_ = open_door(options_, options_.address, options_.port);
      std::optional<Door> own_door;
      if (!options_.own_address.empty()) {
        own_door = open_door(options_, options_.own_address, 0);
        addresses_[0] = whereabouts(*own_door);
      }
      await_guests();
      if (own_door) door_ = std::move(own_door);
      Mesh mesh = connect_guests();
      door_.reset();
      tell_all({Note::Kind::go});
      return mesh;
    } catch (const std::exception& error) {
      door_.reset();
      tell_all({Note::Kind::failure, error.what()});
      throw RunError(error.what());
    }
  }

 private:
  void await_guests() {
    const Deadline deadline = Clock::now() + options_.start_timeout;
    std::string told;
    while (!absent().empty()) {
      if (Clock::now() >= deadline)
        throw RunError(fmt::format("the job did not start within {}: {}", in_seconds(options_.start_timeout),
                                   who_is_missing()));
      std::optional<Door::Caller> caller =
          door_->admit(std::min(deadline, Clock::now() + std::chrono::milliseconds(100)), guests_);
      serve_guests();
      if (caller) {
        welcome(std::move(*caller));
      } else if (std::string missing = who_is_missing(); missing != told) {
        // A guest that started earlier gives up earlier, and should be able to say why.
        told = std::move(missing);
        tell_all({Note::Kind::missing, told});
      }
    }
  }

  void welcome(Door::Caller caller) {
    const Claim claim = Claim::parse(caller.claim);
    if (claim.version == version_ && claim.purpose != Claim::Purpose::join) return;
    if (const std::string objection = objection_to(claim); !objection.empty()) {
      guests_.push_back(std::move(caller.socket));  // So that it hears why.
      throw RunError(objection);
    }
    const auto rank = static_cast<std::size_t>(claim.rank);
    guests_[rank] = std::move(caller.socket);
    addresses_[rank] = claim.detail;
    tell(guests_[rank], {Note::Kind::missing, who_is_missing()});
  }

  std::string objection_to(const Claim& claim) const {
    if (claim.version != version_)
      return fmt::format(
          "the processes' versions of weir and its protocol differ: rank {} has {}, but rank 0 has {}; run "
          "the same build everywhere",
          claim.rank, claim.version, version_);
    if (claim.processes != options_.processes || claim.rank < 1 || claim.rank >= options_.processes)
      return fmt::format("rank {} was started as one of {} processes, but rank 0 as one of {}", claim.rank,
                         claim.processes, options_.processes);
    if (guests_[static_cast<std::size_t>(claim.rank)])
      return fmt::format("two processes have rank {}; give each its own, and each job its own port",
                         claim.rank);
    return {};
  }

  Mesh connect_guests() {
    const std::string ticket = make_nonce();
    tell_all(
        {Note::Kind::roster, fmt::format("{} {} {}", ticket, clock_identity(), fmt::join(addresses_, " "))});
    // Later than the guests' deadlines, since they know more about what is wrong.
    const Deadline deadline = Clock::now() + 3 * patience(options_);
    Mesh mesh = empty_mesh(options_);
    while (!awaited(mesh, 0).empty() || !unready().empty()) {
      if (Clock::now() >= deadline)
        throw RunError(fmt::format("{} fell silent while the job was starting",
                                   name_ranks(unready().empty() ? awaited(mesh, 0) : unready())));
      if (std::optional<Door::Caller> caller = door_->admit(deadline, guests_))
        connect_caller(mesh, std::move(*caller), ticket);
      serve_guests();
    }
    return mesh;
  }

  void serve_guests() {
    for (const std::size_t rank : readable(guests_, Clock::now())) {
      const Note note = hear(rank);
      if (note.kind == Note::Kind::failure) throw RunError(note.text);
      if (note.kind == Note::Kind::ready) is_ready_[rank] = true;
      if (note.kind == Note::Kind::time) {
        const std::chrono::nanoseconds now = Clock::now().time_since_epoch();
        tell(guests_[rank], {Note::Kind::time, std::to_string(now.count())});
      }
    }
  }

  Note hear(std::size_t rank) const {
    try {
      return Note::read(guests_[rank], Clock::now() + patience(options_));
    } catch (const std::system_error& error) {
      throw RunError(fmt::format("rank {} was lost while the job was starting: {}", rank, error.what()));
    }
  }

  static void tell(const Socket& guest, const Note& note) {
    try {
      if (guest) note.write(guest);
    } catch (const std::system_error&) {
      guest.shut_down();  // The next read reports it, after whatever the guest had said.
    }
  }

  void tell_all(const Note& note) const {
    for (const Socket& guest : guests_) tell(guest, note);
  }

  template <class Predicate>
  std::vector<int> guests_that(Predicate predicate) const {
    std::vector<int> ranks;
    for (int rank = 1; rank < options_.processes; ++rank)
      if (predicate(static_cast<std::size_t>(rank))) ranks.push_back(rank);
    return ranks;
  }

  std::vector<int> absent() const {
    return guests_that([this](std::size_t rank) { return !guests_[rank]; });
  }

  std::vector<int> unready() const {
    return guests_that([this](std::size_t rank) { return !is_ready_[rank]; });
  }

  std::string who_is_missing() const {
    if (absent().empty()) return "rank 0 fell silent";
    const Endpoint endpoint = door_->endpoint();
    std::string text = fmt::format("{} did not reach rank 0 at {}", name_ranks(absent()), endpoint.text());
    if (endpoint.is_loopback()) text += ", which only its own host can";
    if (door_->turned_away() > 0)
      text += fmt::format("; callers turned away: {}, of which {} for a wrong secret", door_->turned_away(),
                          door_->wrong_secrets());
    return text;
  }

  const ClusterOptions& options_;
  const std::string& version_;
  std::optional<Door> door_;
  // By rank.
  std::vector<Socket> guests_;
  std::vector<std::string> addresses_;
  std::vector<bool> is_ready_;
};

}  // namespace

Mesh join_as_host(const ClusterOptions& options, const std::string& version) {
  return Host(options, version).join();
}

}  // namespace weir::detail::transport
