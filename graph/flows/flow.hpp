#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include <weir/graph/value.hpp>
#include <weir/register/device.hpp>

namespace weir {

struct StageOptions {
  /// Pins the slots of the stage's output register. 0 leaves them to the compiler.
  int depth = 0;
  /// Copies of the function that take the firings in turn, in parallel. The results keep their order.
  int replicas = 1;
  /// Runs the stage on that device's thread, and not in the pool that unplaced stages share.
  std::optional<Placement> placement{};
  /// For a function that waits, on I/O or on a lock: it gets a thread of its own, and each item is passed
  /// on as soon as it is made.
  bool blocking = false;
};

namespace detail {

class FlowGraph;

struct StageHandle {
  std::shared_ptr<FlowGraph> graph;
  std::uint32_t stage = 0;
};

void close_loop(const StageHandle& feedback, const StageHandle& flow, const Where& where);

}  // namespace detail

/// A stream of items that a stage of a job gives: a cheap handle. Any number of stages may read it, and each
/// sees every item, in order.
template <class T>
class Flow {
 public:
  using Item = T;

  /// No flow, which is an error to use.
  Flow() = default;
  explicit Flow(detail::StageHandle handle) : handle_(std::move(handle)) {}

 private:
  template <class Owner>
  friend const auto& detail::handle_of(const Owner& owner);

  detail::StageHandle handle_;
};

/// A flow of tuples that remembers its parts, so that a function of several items reads them where they are.
template <class... Ts>
class Zip : public Flow<std::tuple<Ts...>> {
 public:
  Zip(const Flow<std::tuple<Ts...>>& tuples, const Flow<Ts>&... parts)
      : Flow<std::tuple<Ts...>>(tuples), parts_(parts...) {}

  const std::tuple<Flow<Ts>...>& parts() const { return parts_; }

 private:
  std::tuple<Flow<Ts>...> parts_;
};

/// A flow that is read before the stage that gives it exists, which makes a loop.
template <class T>
class Feedback {
 public:
  explicit Feedback(detail::StageHandle handle) : flow_(std::move(handle)) {}

  /// The initial items, and then those of the flow given to `close`.
  const Flow<T>& flow() const { return flow_; }
  /// Must be called once before the job is compiled.
  void close(const Flow<T>& flow, Where where = Where::current()) const {
    detail::close_loop(detail::handle_of(flow_), detail::handle_of(flow), where);
  }

 private:
  Flow<T> flow_;
};

/// A flow whose items the program gives, with `Session::push`.
template <class T>
class Inlet : public Flow<T> {
 public:
  using Flow<T>::Flow;
};

/// Where the program takes a flow's items, with `Session::pull`.
template <class T>
class Outlet {
 public:
  Outlet() = default;
  explicit Outlet(detail::StageHandle handle) : handle_(std::move(handle)) {}

 private:
  template <class Owner>
  friend const auto& detail::handle_of(const Owner& owner);

  detail::StageHandle handle_;
};

}  // namespace weir
