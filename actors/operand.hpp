#pragma once

#include <optional>
#include <vector>

#include <weir/graph/extents.hpp>
#include <weir/graph/plan/message.hpp>

namespace weir::detail {

/// The slots that an actor holds: for each of its task's inputs and then outputs, one for each rank of the
/// register. Those of ranks that the actor does not touch are null. Last come those of its own ports, which
/// the task does not have.
using HeldSlots = std::vector<std::vector<std::byte*>>;

/// Finds an operand's memory in a firing.
class BoundOperand {
 public:
  BoundOperand(const proto::Operand& message, const proto::Task& task, std::byte* arena);

  const Type& type() const { return type_; }
  /// For the device of `rank`, which `moment` has the coordinates of.
  std::byte* address(const HeldSlots& slots, std::size_t rank, const Moment& moment) const;

 private:
  struct Slice {
    Cut cut;
    Type piece;
    std::optional<Extent> uneven_whole;  // The rows that are shared out, if the pieces differ.
  };

  static std::int64_t offset_of(const Slice& slice, const Moment& moment);

  Type type_;
  std::optional<std::size_t> port_;
  std::byte* temporary_ = nullptr;
  std::vector<Slice> slices_;
};

}  // namespace weir::detail
