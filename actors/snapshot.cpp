#include <fmt/core.h>

#include <array>
#include <ostream>

#include <weir/actors/snapshot.hpp>
#include <weir/actors/trace/wording.hpp>
#include <weir/formats/text.hpp>

namespace weir {

std::string_view to_string(WaitCause cause) {
  constexpr std::array names{"input", "room", "order", "stream", "program", "finished", "unrecorded", "link"};
  return names.at(static_cast<std::size_t>(cause));
}

std::string to_string(const Snapshot& snapshot) {
  std::string text;
  for (const Snapshot::Actor& actor : snapshot.actors) {
    std::string state = actor.is_stuck ? "STUCK in a firing" : "firing";
    if (actor.waits_for) state = detail::trace::describe_wait(*actor.waits_for, actor.waits_on);
    text += detail::printable(fmt::format(
        "\"{}\"{}: {}; {} fired{}", actor.name, actor.replica > 0 ? fmt::format(" #{}", actor.replica) : "",
        state, actor.firings, actor.is_stuck && !actor.where.empty() ? "; see " + actor.where : ""));
    text += '\n';
  }
  return text;
}

std::ostream& operator<<(std::ostream& out, const Snapshot& snapshot) { return out << to_string(snapshot); }

}  // namespace weir
