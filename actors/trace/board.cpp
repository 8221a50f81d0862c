#include <algorithm>
#include <utility>

#include <weir/actors/trace/board.hpp>
#include <weir/actors/trace/processes.hpp>

namespace weir::detail::trace {

std::uint32_t Frontier::add(std::uint32_t actor) {
  actors_.push_back(actor);
  positions_.push_back(0);
  least_ = 0;
  return static_cast<std::uint32_t>(parties_at_least_++);
}

// Looking only when the last party leaves the least keeps a register with many readers cheap.
bool Frontier::move(std::uint32_t party, std::uint64_t position) {
  position = std::min(position, beyond);
  if (position <= positions_[party]) return false;
  if (std::exchange(positions_[party], position) != least_ || --parties_at_least_ > 0) return false;
  least_ = std::ranges::min(positions_);
  parties_at_least_ = std::ranges::count(positions_, least_);
  return true;
}

Board::Board(const Header& header) : rings(header.registers_size()) {
  for (std::uint32_t number = 0; const Node& node : header.nodes()) {
    for (std::uint32_t replica = 0; replica < node.replicas(); ++replica) {
      const auto self = static_cast<std::uint32_t>(actors.size());
      Actor& actor =
          actors.emplace_back(Actor{&node, number, replica, node.replicas(), process_of(header, node)});
      for (const Port& port : node.inputs())
        actor.inputs.push_back({port.reg(), rings[port.reg()].read.add(self), port.tokens(), port.phases()});
      for (const Port& port : node.outputs()) {
        actor.outputs.push_back({port.reg(), rings[port.reg()].written.add(self), port.tokens(),
                                 port.phases(),
                                 header.registers(static_cast<int>(port.reg())).initial_tokens()});
      }
    }
    ++number;
  }
  const auto is_unread = [&](const End& end) { return rings[end.reg].read.actors().empty(); };
  for (Actor& actor : actors) {
    actor.is_sink = !actor.inputs.empty() && std::ranges::all_of(actor.outputs, is_unread);
    for (const auto* ends : {&actor.inputs, &actor.outputs}) {
      for (const End& end : *ends)
        rings[end.reg].crosses |= header.registers(static_cast<int>(end.reg)).process() != actor.process;
    }
  }
}

}  // namespace weir::detail::trace
