#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include <weir/actors/meter.hpp>

namespace weir::detail {

/// Why a task cannot fire.
struct Wait {
  enum class Cause : std::uint8_t { input, room, order, start };

  Cause cause = Cause::input;
  int subject = 0;  ///< The register, or for `order` the task whose turn it is.
};

/// What runs a task.
struct Home {
  enum class Kind : std::uint8_t {
    device,     ///< The thread of this name, which is a device's or one of its streams'.
    pool,       ///< Any thread of the pool.
    thread,     ///< A thread of its own.
    program,    ///< The user's threads, as they push or pull.
    link,       ///< The thread of this name, which sends to another process.
    elsewhere,  ///< Another process. Here it never fires.
  };

  Kind kind = Kind::device;
  std::string thread{};
};

/// Tasks, the rings between them, and the firing rule: a task fires when its inputs hold data, its outputs
/// have room, and its stream's order, if there is one, has come to it. A network knows nothing of CAF or of
/// threads. Different tasks may be driven at the same time, unless they share a stream.
class Network {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;

    /// Something that the task may have been waiting for has happened.
    virtual void wake(std::size_t task) = 0;
  };

  enum class Outcome : std::uint8_t { fired, waiting, finished };

  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual std::size_t size() const = 0;
  virtual Home home(std::size_t task) const = 0;
  virtual Meter& meter(std::size_t task) = 0;

  /// Nothing if `advance` would do something.
  virtual std::optional<Wait> wait_of(std::size_t task) const = 0;
  /// Fires the task if it can. It must not be called again once the task has finished. Throws a `RunError`
  /// that names the task and nests the cause.
  virtual Outcome advance(std::size_t task) = 0;
};

}  // namespace weir::detail
