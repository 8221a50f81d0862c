#pragma once

#include <weir/boxing/conversion.hpp>
#include <weir/graph/extents.hpp>
#include <weir/graph/type.hpp>

namespace weir::detail {

/// The type of the shards of a tensor. One type describes all of them, however uneven.
Type shard_of(Type whole, const Distribution& distribution);
/// The shape that a tensor has at a moment, for `Distribution::box` to find those same shards in.
Whole whole_at(const Type& whole, const Moment& moment);
Whole largest_whole(const Type& whole);

/// What a `convert` node does.
struct Transfer {
  enum class Timing : std::uint8_t {
    early,       ///< As soon as it can.
    late,        ///< Just before its reader, so that its result does not last.
    overlapped,  ///< A gradient's: in a bucket, while the backward pass goes on.
    prompt,      ///< A gradient's: in a bucket, before the backward pass goes on, so that its source does not
                 ///< last.
  };

  Conversion conversion;
  Type whole;
  std::size_t from_stage = 0;
  std::size_t to_stage = 0;
  Timing timing = Timing::early;

  bool is_local() const { return conversion.collective() == Collective::local; }
};

}  // namespace weir::detail
