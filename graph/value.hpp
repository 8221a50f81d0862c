#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <source_location>
#include <utility>

#include <weir/register/dtype.hpp>
#include <weir/register/shape.hpp>

namespace weir {

/// The place in the user's program that errors point to. Leave such a parameter at its default.
using Where = std::source_location;

namespace detail {

class Graph;

/// One output of one node of a graph.
struct Ref {
  std::uint32_t node = 0;
  std::uint32_t output = 0;

  auto operator<=>(const Ref&) const = default;
};

struct Handle {
  std::shared_ptr<Graph> graph;
  Ref ref;
};

/// What a value, a flow or an outlet refers to.
template <class T>
const auto& handle_of(const T& owner) {
  return owner.handle_;
}

}  // namespace detail

/// A tensor that a job computes in each step: a cheap handle, without data. A function of values adds to
/// their job, on the placement that is current there, and throws `CompileError` if they do not fit.
class Value {
 public:
  /// No value, which is an error to use.
  Value() = default;
  explicit Value(detail::Handle handle) : handle_(std::move(handle)) {}

  explicit operator bool() const { return handle_.graph != nullptr; }

  /// The largest shape: a short batch or an uneven piece has fewer rows.
  Shape shape() const;
  DType dtype() const;
  /// How many times it is computed in a step. Only `repeat`, `unpack`, `acc` and `pack` change that.
  std::int64_t rate() const;

 private:
  template <class Owner>
  friend const auto& detail::handle_of(const Owner& owner);

  detail::Handle handle_;
};

}  // namespace weir
