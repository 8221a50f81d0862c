#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <weir/actors/cluster/transport/socket.hpp>

// The handshake in which both ends of a new connection prove that they know the secret:
//
//   door:    "weirdoor", a nonce
//   caller:  a nonce, its claim, HMAC(secret, "caller" + both nonces + the claim)
//   door:    HMAC(secret, "door" + both nonces + the claim), or zeros to refuse
//
// Every part has a fixed size, so a stranger decides nothing. It must stay the same in all versions, since
// the claim is how they find out that they differ.

namespace weir::detail::transport {

/// The most that a caller can say about itself. Spaces fill the rest.
constexpr std::size_t claim_bytes = 256;

/// 32 characters that nobody can guess.
std::string make_nonce();

/// A listening socket that lets in only those who know the secret. No caller can hold up another.
class Door {
 public:
  struct Caller {
    Socket socket;
    std::string claim;
  };

  /// `expected` is how many may rightly call at once.
  Door(Socket listener, std::string secret, std::size_t expected);

  Endpoint endpoint() const { return listener_.local(); }

  /// Gives the next caller who has proved itself, or nothing once the deadline has passed or one of `others`
  /// is readable.
  std::optional<Caller> admit(Deadline deadline, std::span<const Socket> others);

  /// How many callers have gone without proving themselves, and how many of those gave a wrong proof.
  std::size_t turned_away() const { return turned_away_; }
  std::size_t wrong_secrets() const { return wrong_secrets_; }

 private:
  struct Visitor {
    Socket socket;
    std::string nonce;
    std::string answer{};
  };

  void greet();
  std::optional<Caller> hear(Visitor& visitor);

  Socket listener_;
  std::string secret_;
  std::size_t max_visitors_;
  std::deque<Visitor> visitors_;  // The oldest first.
  std::size_t turned_away_ = 0;
  std::size_t wrong_secrets_ = 0;
};

enum class Reception { admitted, wrong_secret, no_door };

/// The caller's side of the handshake. Throws as `Socket` does.
Reception knock(const Socket& socket, const std::string& secret, std::string claim, Deadline deadline);

}  // namespace weir::detail::transport
