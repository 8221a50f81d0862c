#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <system_error>
#include <thread>
#include <utility>

#include <weir/actors/cluster/transport/clock.hpp>
#include <weir/actors/cluster/transport/join_protocol.hpp>
#include <weir/register/error.hpp>

namespace weir::detail::transport {
namespace {

// Short at first, since the processes of a job mostly get here together.
void pause_after(Clock::time_point first_attempt) {
  std::this_thread::sleep_for(std::clamp<Clock::duration>(
      (Clock::now() - first_attempt) / 8, std::chrono::microseconds(200), std::chrono::milliseconds(200)));
}

class Guest {
 public:
  Guest(const ClusterOptions& options, const std::string& version)
      : options_(options), version_(version), start_deadline_(Clock::now() + options.start_timeout) {}

  Mesh join() {
    if (!options_.own_address.empty()) door_ = open_door(options_, options_.own_address, 0);
    const Note welcome = find_host();
    try {
      Mesh mesh = connect_all(await_roster(welcome));
      tell({Note::Kind::ready});
      hear(Clock::now() + 4 * patience(options_));
      return mesh;
    } catch (const std::exception& error) {
      throw RunError(verdict_ ? *verdict_ : first_failure(error.what()));
    }
  }

 private:
  Note find_host() {
    std::string obstacle;
    for (const Clock::time_point start = Clock::now();;) {
      std::vector<Endpoint> endpoints;
      try {
        endpoints = Endpoint::look_up(options_.address, options_.port);
      } catch (const RunError& error) {
        obstacle = error.what();  // A scheduler may register the name only once rank 0 runs.
      }
      require_secret(options_, endpoints);
      for (const Endpoint& endpoint : endpoints)
        if (std::optional<Note> welcome = call_host(endpoint, obstacle)) return *welcome;
      pause_after(start);
      if (Clock::now() >= start_deadline_)
        throw RunError(fmt::format(
            "the job did not start within {}: rank {} did not find rank 0 at {}, port {} ({})",
            in_seconds(options_.start_timeout), options_.rank, options_.address, options_.port, obstacle));
    }
  }

  std::optional<Note> call_host(const Endpoint& endpoint, std::string& obstacle) {
    host_ = {};
    try {
      // An address that swallows packets must leave time for the name's others.
      host_ = Socket::connect(endpoint, std::min(start_deadline_, Clock::now() + std::chrono::seconds(4)));
      host_endpoint_ = endpoint;
      if (!door_) door_ = open_door(options_, host_.local().host(), 0);
      if (is_admitted(host_, 0, Claim::Purpose::join, whereabouts(*door_), start_deadline_))
        return Note::read(host_, start_deadline_);
      obstacle = "another program has that port";
    } catch (const std::system_error& error) {
      const bool is_mute = host_ && error.code() == std::errc::timed_out;
      obstacle = is_mute ? "something has that port, but does not answer as weir does" : error.what();
    }
    return std::nullopt;
  }

  bool is_admitted(const Socket& socket, int rank, Claim::Purpose purpose, const std::string& detail,
                   Deadline deadline) const {
    const Claim claim{version_, options_.rank, options_.processes, purpose, detail};
    const Reception reception = knock(socket, options_.secret, claim.text(), deadline);
    if (reception == Reception::wrong_secret)
      throw RunError(fmt::format(
          "rank {} and rank {} have different secrets; give every process the same one, and each job its own "
          "port",
          options_.rank, rank));
    return reception == Reception::admitted;
  }

  std::string await_roster(Note note) {
    heed(note);
    while (note.kind != Note::Kind::roster) {
      if (readable({&host_, 1}, start_deadline_).empty())
        throw RunError(fmt::format("the job did not start within {}: {}", in_seconds(options_.start_timeout),
                                   note.text));
      note = hear(Clock::now() + patience(options_));
    }
    return note.text;
  }

  Mesh connect_all(const std::string& roster_text) {
    std::istringstream roster(roster_text);
    std::string ticket;
    std::string host_clock;
    roster >> ticket >> host_clock;

    Mesh mesh = empty_mesh(options_);
    const Deadline deadline = Clock::now() + patience(options_);
    for (int rank = 0; rank < options_.rank; ++rank) {
      std::string host;
      int port = 0;
      roster >> host >> port;
      const Endpoint endpoint = port == 0 ? host_endpoint_ : Endpoint::look_up(host, port).front();
      const auto place = static_cast<std::size_t>(rank);
      mesh.words[place] = call(rank, endpoint, Claim::Purpose::words, ticket, deadline);
      mesh.regions[place] = call(rank, endpoint, Claim::Purpose::regions, ticket, deadline);
    }
    admit_higher_ranks(mesh, ticket, deadline + patience(options_));
    if (host_clock != clock_identity())
      mesh.clock_offset = estimate_clock_offset([this] {
        tell({Note::Kind::time});
        return std::chrono::nanoseconds(std::stoll(hear(Clock::now() + patience(options_)).text));
      });
    return mesh;
  }

  Socket call(int rank, const Endpoint& endpoint, Claim::Purpose purpose, const std::string& ticket,
              Deadline deadline) const {
    std::string obstacle = "another program answers";
    for (const Clock::time_point start = Clock::now();; pause_after(start)) {
      try {
        Socket socket = Socket::connect(endpoint, deadline);
        if (is_admitted(socket, rank, purpose, ticket, deadline)) return socket;
      } catch (const std::system_error& error) {
        // That is how a crowd at the door shows.
        const bool was_pushed_out =
            error.code() == std::errc::connection_reset || error.code() == std::errc::broken_pipe;
        if (was_pushed_out && Clock::now() < deadline) continue;
        obstacle = error.what();
      }
      throw RunError(fmt::format(
          "rank {} cannot reach rank {} at {} ({}); check the firewall, or give that process another address "
          "of its own",
          options_.rank, rank, endpoint.text(), obstacle));
    }
  }

  void admit_higher_ranks(Mesh& mesh, const std::string& ticket, Deadline deadline) {
    while (!awaited(mesh, options_.rank).empty()) {
      if (std::optional<Door::Caller> caller = door_->admit(deadline, {&host_, 1}))
        connect_caller(mesh, std::move(*caller), ticket);
      else if (Clock::now() < deadline)
        hear(deadline);
      else
        throw RunError(fmt::format("{} did not reach rank {} at {}", name_ranks(awaited(mesh, options_.rank)),
                                   options_.rank, door_->endpoint().text()));
    }
    door_.reset();
  }

  [[noreturn]] static void throw_host_lost(const std::system_error& error) {
    throw RunError(fmt::format("rank 0 was lost while the job was starting: {}", error.what()));
  }

  void tell(const Note& note) const {
    try {
      note.write(host_);
    } catch (const std::system_error& error) {
      throw_host_lost(error);
    }
  }

  Note hear(Deadline deadline) {
    try {
      Note note = Note::read(host_, deadline);
      heed(note);
      return note;
    } catch (const std::system_error& error) {
      throw_host_lost(error);
    }
  }

  void heed(const Note& note) {
    if (note.kind == Note::Kind::failure) throw RunError(verdict_.emplace(note.text));
  }

  // What went wrong here may only follow from another's failure, and the host knows which came first.
  std::string first_failure(const std::string& own) const {
    try {
      Note{Note::Kind::failure, own}.write(host_);
    } catch (const std::system_error&) {
      host_.shut_down(SHUT_WR);
    }
    try {
      const Deadline deadline = Clock::now() + std::chrono::seconds(1);
      while (true)
        if (Note note = Note::read(host_, deadline); note.kind == Note::Kind::failure) return note.text;
    } catch (const std::system_error&) {
      return own;
    }
  }

  const ClusterOptions& options_;
  const std::string& version_;
  Deadline start_deadline_;
  std::optional<Door> door_;
  Socket host_;
  Endpoint host_endpoint_;
  std::optional<std::string> verdict_;  // The failure that the host has announced.
};

}  // namespace

Mesh join_as_guest(const ClusterOptions& options, const std::string& version) {
  return Guest(options, version).join();
}

}  // namespace weir::detail::transport
