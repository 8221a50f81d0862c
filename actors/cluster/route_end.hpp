#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>

#include <weir/actors/cluster/links.hpp>
#include <weir/actors/flow_register.hpp>
#include <weir/actors/network.hpp>
#include <weir/graph/plan/item_routes.hpp>

namespace weir::detail {

/// One process's end of an `ItemRoute`. The sender reads the producer's ring, and lets go of an item only
/// once the readers in all other processes have. Each receiver writes a ring of the same depth, which
/// therefore always has room. So the producer has the same bound as with local readers, and the proof holds
/// as it is.
///
/// The links' threads only queue what arrives. Serializers and destructors run in `advance`.
class RouteEnd : public Links::Receiver {
 public:
  struct Setting {
    const ItemRoute& route;
    FlowRegister& reg;
    Links& links;
    Network::Listener& listener;
    std::size_t task;  ///< Its own number for the listener.
    const std::atomic<bool>& stopping;
    std::string where;
    std::string stage;  ///< Such as `the stage "a" of the job "b"`.
  };

  /// Adds the route's channel, and gives null if the route does not touch this process.
  static std::unique_ptr<RouteEnd> make(Setting setting);

  /// Whether `advance` has something to do.
  virtual bool is_ready() const = 0;
  /// May block while regions go out. Throws `RunError`.
  virtual Network::Outcome advance() = 0;
  /// Says that one of the route's readers in `process` wants no more. Any thread may call it.
  virtual void on_reader_finished(int process) = 0;
};

}  // namespace weir::detail
