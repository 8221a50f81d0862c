#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <sys/random.h>

#include <array>
#include <string_view>
#include <system_error>
#include <utility>

#include <weir/actors/cluster/transport/door.hpp>
#include <weir/register/error.hpp>

namespace weir::detail::transport {
namespace {

constexpr std::string_view greeting = "weirdoor";
constexpr std::size_t nonce_bytes = 32;
constexpr std::size_t proof_bytes = 32;
constexpr std::size_t statement_bytes = nonce_bytes + claim_bytes;

std::string proof_of(std::string_view role, const std::string& secret, const std::string& exchange) {
  const std::string text = std::string(role) + exchange;
  std::string proof(proof_bytes, '\0');
  if (!HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
            reinterpret_cast<const unsigned char*>(text.data()), text.size(),
            reinterpret_cast<unsigned char*>(proof.data()), nullptr))
    throw RunError("OpenSSL cannot compute HMAC-SHA256; check its configuration");
  return proof;
}

bool is_same_proof(std::string_view a, std::string_view b) {
  return CRYPTO_memcmp(a.data(), b.data(), proof_bytes) == 0;
}

}  // namespace

std::string make_nonce() {
  std::array<unsigned char, nonce_bytes / 2> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) throw RunError("the system gives no random bytes");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Door::Door(Socket listener, std::string secret, std::size_t expected)
    : listener_(std::move(listener)), secret_(std::move(secret)), max_visitors_(expected + 64) {}

std::optional<Door::Caller> Door::admit(Deadline deadline, std::span<const Socket> others) {
  while (true) {
    std::vector<const Socket*> sockets;
    sockets.reserve(visitors_.size() + 1 + others.size());
    for (const Visitor& visitor : visitors_) sockets.push_back(&visitor.socket);
    const std::size_t listener = sockets.size();
    sockets.push_back(&listener_);
    for (const Socket& other : others) sockets.push_back(&other);

    std::optional<Caller> caller;
    bool has_new_visitor = false;
    bool is_interrupted = false;
    for (const std::size_t position : readable(sockets, deadline)) {
      if (position < listener && !caller) caller = hear(visitors_[position]);
      has_new_visitor |= position == listener;
      is_interrupted |= position > listener;
    }
    std::erase_if(visitors_, [](const Visitor& visitor) { return !visitor.socket; });
    if (has_new_visitor) greet();
    if (caller || is_interrupted || Clock::now() >= deadline) return caller;
  }
}

void Door::greet() {
  Visitor visitor{listener_.accept(), make_nonce()};
  if (!visitor.socket) return;
  try {
    visitor.socket.write(std::string(greeting) + visitor.nonce, Clock::now());
  } catch (const std::system_error&) {
    ++turned_away_;
    return;
  }
  visitors_.push_back(std::move(visitor));
  // Idle connections must not use up the descriptors. A rightful caller that is pushed out calls again.
  if (visitors_.size() > max_visitors_) {
    visitors_.pop_front();
    ++turned_away_;
  }
}

// Leaves the visitor without a socket once it has been let in or turned away.
std::optional<Door::Caller> Door::hear(Visitor& visitor) {
  try {
    if (!visitor.socket.read_toward(visitor.answer, statement_bytes + proof_bytes)) return std::nullopt;
    const std::string exchange = visitor.nonce + visitor.answer.substr(0, statement_bytes);
    if (is_same_proof(visitor.answer.substr(statement_bytes), proof_of("caller", secret_, exchange))) {
      visitor.socket.write(proof_of("door", secret_, exchange), Clock::now());
      return Caller{std::move(visitor.socket), visitor.answer.substr(nonce_bytes, claim_bytes)};
    }
    ++wrong_secrets_;
    visitor.socket.write(std::string(proof_bytes, '\0'), Clock::now());
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it has gone, which is as good.
  }
  visitor.socket = {};
  ++turned_away_;
  return std::nullopt;
}

Reception knock(const Socket& socket, const std::string& secret, std::string claim, Deadline deadline) {
  if (socket.read(greeting.size(), deadline) != greeting) return Reception::no_door;
  claim.resize(claim_bytes, ' ');
  const std::string statement = make_nonce() + claim;
  const std::string exchange = socket.read(nonce_bytes, deadline) + statement;
  socket.write(statement + proof_of("caller", secret, exchange), deadline);
  return is_same_proof(socket.read(proof_bytes, deadline), proof_of("door", secret, exchange))
             ? Reception::admitted
             : Reception::wrong_secret;
}

}  // namespace weir::detail::transport
