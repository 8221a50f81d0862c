#include <weir/actors/operand.hpp>
#include <weir/boxing/balance.hpp>

namespace weir::detail {

BoundOperand::BoundOperand(const proto::Operand& message, const proto::Task& task, std::byte* arena)
    : type_(decode(message.type())) {
  if (message.has_input()) port_ = message.input();
  if (message.has_output()) port_ = task.inputs_size() + message.output();
  if (message.has_temporary()) temporary_ = arena + task.temporaries(message.temporary()).offset();
  for (const proto::Slice& from : message.slices()) {
    Slice& slice = slices_.emplace_back(Slice{.cut = decode(from.cut()), .piece = decode(from.piece())});
    Extent rows = slice.piece.axes[0];
    if (rows.cuts.empty() || rows.cuts.back() != slice.cut) continue;
    rows.cuts.pop_back();
    rows.unit = 1;
    slice.uneven_whole = rows;
  }
}

std::byte* BoundOperand::address(const HeldSlots& slots, std::size_t rank, const Moment& moment) const {
  std::byte* data = temporary_;
  if (port_) data = slots[*port_][slots[*port_].size() == 1 ? 0 : rank];
  if (data == nullptr) return nullptr;
  for (const Slice& slice : slices_) data += offset_of(slice, moment);
  return data;
}

std::int64_t BoundOperand::offset_of(const Slice& slice, const Moment& moment) {
  Shape before = shape_at(slice.piece, moment);
  const std::int64_t index = index_at(slice.cut, moment);
  before[0] = slice.uneven_whole
                  ? slice.piece.axes[0].unit *
                        balanced_piece(size_at(*slice.uneven_whole, moment), slice.cut.count, index).first
                  : index * before[0];
  return before.elements() * static_cast<std::int64_t>(size_of(slice.piece.dtype));
}

}  // namespace weir::detail
