#pragma once

#include <weir/graph/graph.hpp>

namespace weir::detail {

namespace op {

const Operator& repeat();
const Operator& acc();
const Operator& unpack();
const Operator& pack();
const Operator& ssp();
const Operator& assign();

}  // namespace op

/// Like `unpack`, but keeps each `group` of rows together.
Value unpack_groups(const Value& x, std::int64_t count, std::int64_t group);

/// The division of time that a spreading node makes, or that a gathering node undoes.
Cut cut_of(const Node& node);

/// The value that `ref` is a repetition of, or else `ref`.
Ref unrepeated(const Graph& graph, Ref ref);

}  // namespace weir::detail
