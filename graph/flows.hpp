#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <weir/graph/flows/stage.hpp>

/// Stages on flows of any movable type. Each adds to the job of its input, and throws `CompileError` for
/// settings that cannot work. A function may take an item by reference or by value; by value, the item is
/// moved if no other stage reads the flow. Each session and each replica has its own copy of the function.
namespace weir {

/// What one firing of a `stage` takes and gives.
struct Rates {
  int take = 1;
  int give = 1;
};

namespace detail {

template <class Out, class F, class... Ts>
StageHandle add_map(Stage stage, F function, const Flow<Ts>&... inputs) {
  stage.owns_items = !Reads<F, Ts...>;
  stage.code = code_of<Out, is_copyable<F>>(MapBody<F, Out, Ts...>(std::move(function)));
  return add_stage(std::move(stage), {detail::handle_of(inputs)...});
}

/// Calls `build(function, flows...)` with the function and the flows in forms that fit each other, if any do.
template <class T, class F, class Build>
auto fitted(const Flow<T>& flow, F function, Build build) {
  return build(taking(std::type_identity<T>{}, std::move(function)), flow);
}
template <class... Ts, class F, class Build>
  requires(!Accepts<F, std::tuple<Ts...>>)
auto fitted(const Zip<Ts...>& flows, F function, Build build) {
  // Not by std::apply, whose insides would bury the error for a wrong function.
  return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
    return build(std::move(function), std::get<Index>(flows.parts())...);
  }(std::index_sequence_for<Ts...>{});
}

template <class F>
concept AnyFlow = std::derived_from<F, Flow<typename F::Item>>;

/// Adds a stage that makes a group of each firing, and one that gives the groups' items.
template <class Group, class F, class... Ts>
auto add_flattened(const std::string& name, F make_group, const StageOptions& options, const Where& where,
                   const Flow<Ts>&... inputs) {
  using T = typename Group::value_type;
  StageOptions inner = options;
  inner.depth = std::min(options.depth, 1) * options.replicas;
  const StageHandle groups =
      add_map<Group>({name + ".call", StageKind::function, inner, where}, std::move(make_group), inputs...);
  Stage flatten(name, StageKind::flatten, {.depth = options.depth, .placement = options.placement}, where);
  flatten.code = code_of<T, true>(FlattenBody<Group, T>(std::nullopt));
  return Flow<T>(add_stage(std::move(flatten), {groups}));
}

template <class F, class T>
struct Keeping {
  std::optional<T> operator()(const T& item)
    requires is_copyable<T>
  {
    return std::invoke(predicate, item) ? std::optional<T>(std::in_place, item) : std::nullopt;
  }
  std::optional<T> operator()(T&& item) {
    return std::invoke(predicate, std::as_const(item)) ? std::optional<T>(std::in_place, std::move(item))
                                                       : std::nullopt;
  }

  F predicate;
};

template <class F, class... Ts>
concept GivesRange = std::ranges::input_range<ResultOf<F, Ts...>>;

template <class Range>
auto as_vector(Range range) {
  using T = std::ranges::range_value_t<Range>;
  if constexpr (std::same_as<Range, std::vector<T>>) {
    return range;
  } else {
    std::vector<T> items;
    for (auto&& item : range) {
      // Only a container is known to own its items.
      if constexpr (requires { typename Range::allocator_type; } ||
                    (!is_copyable<T> && !std::ranges::view<Range>)) {
        items.push_back(std::move(item));
      } else {
        items.push_back(std::forward<decltype(item)>(item));
      }
    }
    return items;
  }
}

template <class F, class... Ts>
struct Collecting {
  auto operator()(const Ts&... items)
    requires Reads<F, Ts...>
  {
    return as_vector(std::invoke(function, items...));
  }
  auto operator()(Ts&&... items) { return as_vector(call_owning(function, items...)); }

  F function;
};

template <class F, class Total, class T>
concept FoldsInPlace =
    !std::invocable<F&, Total&&, T&&> && std::is_void_v<std::invoke_result_t<F&, Total&, T&&>>;

template <class Total, class T, class Fold>
Flow<Total> add_gather(Stage stage, const Flow<T>& flow, int count, Fold fold) {
  stage.give.phases = count;
  stage.owns_items = true;
  stage.code = code_of<Total, is_copyable<Fold>>(GatherBody<Fold, Total, T>(std::move(fold), count));
  return Flow<Total>(add_stage(std::move(stage), {detail::handle_of(flow)}));
}

inline Stage primitive(const std::string& name, int count, const StageOptions& options, const Where& where) {
  return {name + "(" + std::to_string(count) + ")", StageKind::primitive, options, where};
}

}  // namespace detail

/// Gives `function(item)` for each item. On a flow of tuples, the function may take their parts instead.
template <detail::AnyFlow Input, class F>
auto map(const std::string& name, const Input& flow, F function, const StageOptions& options = {},
         Where where = Where::current()) {
  return detail::fitted(
      flow, std::move(function), [&]<class G, class... Ts>(G fit, const Flow<Ts>&... inputs) {
        constexpr bool fits = detail::Accepts<G, Ts...>;
        static_assert(fits, "weir::map: the function cannot be called with the flow's items");
        if constexpr (fits) {
          using Out = detail::ResultOf<G, Ts...>;
          static_assert(!std::is_void_v<Out>, "weir::map: the function returns nothing; use weir::sink");
          static_assert(!(detail::ViewOf<Out, Ts> || ...),
                        "weir::map: a view would outlive the item that it points into; return a copy");
          return Flow<Out>(detail::add_map<Out>({name, detail::StageKind::function, options, where},
                                                std::move(fit), inputs...));
        }
      });
}

/// Calls `function(item)` for each item. With replicas, the calls are in no particular order.
template <detail::AnyFlow Input, class F>
void sink(const std::string& name, const Input& flow, F function, const StageOptions& options = {},
          Where where = Where::current()) {
  detail::fitted(flow, std::move(function), [&]<class G, class... Ts>(G fit, const Flow<Ts>&... inputs) {
    constexpr bool fits = detail::Accepts<G, Ts...>;
    static_assert(fits, "weir::sink: the function cannot be called with the flow's items");
    if constexpr (fits) {
      detail::add_map<void>({name, detail::StageKind::function, options, where}, std::move(fit), inputs...);
    }
  });
}

/// Gives one item of each flow together, until the shortest ends.
template <class... Ts>
  requires(sizeof...(Ts) >= 2)
Zip<Ts...> zip(const Flow<Ts>&... flows) {
  using Tuple = std::tuple<Ts...>;
  const auto together = [](Ts&&... items) { return Tuple(std::move(items)...); };
  // A list of flows leaves no room for the caller's line, so errors give that of the last flow.
  const detail::Stage stage("zip", detail::StageKind::primitive, {}, Where());
  return {Flow<Tuple>(detail::add_map<Tuple>(stage, together, flows...)), flows...};
}

/// Gives the items for which `predicate(item)` holds. How many that is depends on the data, so the result
/// cannot be joined with a flow from before it, or be part of a loop.
template <class T, class F>
Flow<T> filter(const std::string& name, const Flow<T>& flow, F predicate, const StageOptions& options = {},
               Where where = Where::current()) {
  auto fit = detail::taking(std::type_identity<T>{}, std::move(predicate));
  constexpr bool fits = requires(const T& item) { static_cast<bool>(std::invoke(fit, item)); };
  static_assert(
      fits, "weir::filter: the function must take the flow's item, without changing it, and return a bool");
  if constexpr (fits) {
    return detail::add_flattened<std::optional<T>>(name, detail::Keeping<decltype(fit), T>{std::move(fit)},
                                                   options, where, flow);
  } else {
    return {};
  }
}

/// Gives the elements of the range that `function(item)` returns, under the same rule as `filter`.
template <detail::AnyFlow Input, class F>
auto flat_map(const std::string& name, const Input& flow, F function, const StageOptions& options = {},
              Where where = Where::current()) {
  return detail::fitted(
      flow, std::move(function), [&]<class G, class... Ts>(G fit, const Flow<Ts>&... inputs) {
        constexpr bool fits = detail::GivesRange<G, Ts...>;
        static_assert(
            fits,
            "weir::flat_map: the function must take the flow's items and return a range, such as a vector");
        if constexpr (fits) {
          using Group = std::vector<std::ranges::range_value_t<detail::ResultOf<G, Ts...>>>;
          static_assert(!(detail::ViewOf<typename Group::value_type, Ts> || ...),
                        "weir::flat_map: views would outlive the item that they point into; return copies");
          return detail::add_flattened<Group>(name, detail::Collecting<G, Ts...>{std::move(fit)}, options,
                                              where, inputs...);
        }
      });
}

/// Calls `function(in, out)` with a `Window` of `rates.take` items to read, and one of `rates.give`
/// value-initialized items to write. At the end of the stream, a short `in` gets an `out` that is short in
/// proportion, rounded up.
template <class Out, class In, class F>
Flow<Out> stage(const std::string& name, const Flow<In>& flow, Rates rates, F function,
                const StageOptions& options = {}, Where where = Where::current()) {
  constexpr bool fits =
      std::default_initializable<Out> && std::invocable<F&, Window<const In>&, Window<Out>&>;
  static_assert(fits,
                "weir::stage<Out>: the function must take (Window<const In>, Window<Out>), and Out needs a "
                "default constructor");
  if constexpr (fits) {
    detail::Stage stage(name, detail::StageKind::function, options, where);
    stage.take.tokens = rates.take;
    stage.give.tokens = rates.give;
    stage.code =
        detail::code_of<Out, detail::is_copyable<F>>(detail::WindowBody<F, Out, In>(std::move(function)));
    return Flow<Out>(detail::add_stage(std::move(stage), {detail::handle_of(flow)}));
  } else {
    return {};
  }
}

/// Lets the program take the flow's items with `Session::pull`. It must, or the flow comes to a halt.
template <class T>
Outlet<T> outlet(const std::string& name, const Flow<T>& flow, Where where = Where::current()) {
  detail::Stage stage(name, detail::StageKind::outlet, {}, where);
  stage.owns_items = true;
  stage.code = detail::code_of<void, true>(detail::OutletBody<T>());
  return Outlet<T>(detail::add_stage(std::move(stage), {detail::handle_of(flow)}));
}

/// Gives each item `count` times, as copies.
template <class T>
Flow<T> repeat(const Flow<T>& flow, int count, const StageOptions& options = {},
               Where where = Where::current()) {
  static_assert(detail::is_copyable<T>,
                "weir::repeat: the items cannot be copied; repeat a std::shared_ptr to them");
  if constexpr (detail::is_copyable<T>) {
    detail::Stage stage = detail::primitive("repeat", count, options, where);
    stage.take.phases = count;
    stage.code = detail::code_of<T, true>(detail::RepeatBody<T>(count));
    return Flow<T>(detail::add_stage(std::move(stage), {detail::handle_of(flow)}));
  } else {
    return {};
  }
}

/// Gives each `count` items as a vector. The last may be shorter.
template <class T>
Flow<std::vector<T>> pack(const Flow<T>& flow, int count, const StageOptions& options = {},
                          Where where = Where::current()) {
  const auto append = [count](std::optional<std::vector<T>>& group, const detail::Slots<T>& input,
                              bool is_first) {
    constexpr int most_reserved = 4096;  // A large count often means "all of them".
    if (is_first) group.emplace().reserve(std::min(count, most_reserved));
    group->push_back(input.take());
  };
  return detail::add_gather<std::vector<T>>(detail::primitive("pack", count, options, where), flow, count,
                                            append);
}

/// Gives the items of vectors that have `count` each. Only the last may be shorter; for any other sizes, use
/// `flat_map`.
template <class T>
Flow<T> unpack(const Flow<std::vector<T>>& flow, int count, const StageOptions& options = {},
               Where where = Where::current()) {
  detail::Stage stage = detail::primitive("unpack", count, options, where);
  stage.take.phases = count;
  stage.owns_items = true;
  stage.code = detail::code_of<T, true>(detail::FlattenBody<std::vector<T>, T>(count));
  return Flow<T>(detail::add_stage(std::move(stage), {detail::handle_of(flow)}));
}

/// Folds each `count` items into one: `total = function(std::move(total), item)`, from a copy of `initial`.
/// A function that takes a `Total&` and returns nothing changes it in place. The last group may be shorter.
template <class T, class Total, class F>
Flow<Total> acc(const std::string& name, const Flow<T>& flow, int count, Total initial, F function,
                const StageOptions& options = {}, Where where = Where::current()) {
  constexpr bool gives_total = std::is_invocable_r_v<Total, F&, Total&&, T&&>;
  constexpr bool fits = detail::is_copyable<Total> && (gives_total || detail::FoldsInPlace<F, Total, T>);
  static_assert(
      fits,
      "weir::acc: the function must take (total, item) and return the new total, which must be copyable");
  if constexpr (fits) {
    auto fold = [initial = std::move(initial), function = std::move(function)](
                    std::optional<Total>& total, const detail::Slots<T>& input, bool is_first) mutable {
      if (is_first) total.emplace(initial);
      if constexpr (gives_total) {
        Total next(function(std::move(*total), input.take()));
        total.emplace(std::move(next));
      } else {
        function(*total, input.take());
      }
    };
    return detail::add_gather<Total>({name, detail::StageKind::function, options, where}, flow, count,
                                     std::move(fold));
  } else {
    return {};
  }
}

/// Gives the sum, by `+=`, of each `count` items.
template <class T>
Flow<T> acc(const Flow<T>& flow, int count, const StageOptions& options = {},
            Where where = Where::current()) {
  constexpr bool fits = requires(T& total, T item) { total += std::move(item); };
  static_assert(fits, "weir::acc: the items have no +=; give it a name, an initial total and a function");
  if constexpr (fits) {
    const auto add = [](std::optional<T>& total, const detail::Slots<T>& input, bool is_first) {
      if (is_first) {
        total.emplace(input.take());
      } else {
        *total += input.take();
      }
    };
    return detail::add_gather<T>(detail::primitive("acc", count, options, where), flow, count, add);
  } else {
    return {};
  }
}

}  // namespace weir
