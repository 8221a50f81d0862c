#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <weir/actors/cluster/flow_border.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/register/fail.hpp>
#include <weir/register/serializer.hpp>

namespace weir::detail {

FlowBorder::FlowBorder(FlowNetwork& flows, Listener& listener, const std::atomic<bool>& stopping,
                       Links& links)
    : flows_(flows), links_(links), channel_(links.add(this)) {
  for (const ItemRoute& route : flows.routes()) {
    const proto::Stage& stage = proto_of(flows.plan()).stages(route.stage);
    ends_.push_back(RouteEnd::make(
        {route, flows.output_of(route.stage), links, listener, flows.size() + ends_.size(), stopping,
         stage.where(),
         fmt::format(R"(the stage "{}" of the job "{}")", stage.name(), flows.plan().name())}));
  }
  flows.report_finished([this](int stage) { announce_finished(stage); });
}

// In the pool, an end would wait behind slow stages, and hold up those of other processes.
Home FlowBorder::home(std::size_t task) const {
  return {ends_[task] ? Home::Kind::thread : Home::Kind::elsewhere};
}

std::optional<Wait> FlowBorder::wait_of(std::size_t task) const {
  if (!flows_.has_started() || !ends_[task]) return Wait{Wait::Cause::start};
  if (ends_[task]->is_ready()) return std::nullopt;
  return Wait{Wait::Cause::input, flows_.routes()[task].stage};
}

Network::Outcome FlowBorder::advance(std::size_t task) {
  return wait_of(task) ? Outcome::waiting : ends_[task]->advance();
}

void FlowBorder::announce_finished(int stage) {
  ByteWriter word;
  word.write(stage);
  links_.post_to_others(channel_, std::move(word).bytes());
  tell_ends(stage, links_.rank());
}

void FlowBorder::on_word(int from, std::string word) {
  const int stage = ByteReader(word).read<int>();
  if (stage < 0 || stage >= proto_of(flows_.plan()).stages_size())
    fail("rank {} has finished a stage that the job \"{}\" does not have", from, flows_.plan().name());
  flows_.note_finished(stage);
  tell_ends(stage, from);
}

void FlowBorder::tell_ends(int stage, int process) {
  const std::vector<ItemRoute>& routes = flows_.routes();
  for (const int input : proto_of(flows_.plan()).stages(stage).inputs()) {
    const auto route = std::ranges::find(routes, input, &ItemRoute::stage);
    if (route == routes.end()) continue;
    if (RouteEnd* end = ends_[route - routes.begin()].get()) end->on_reader_finished(process);
  }
}

}  // namespace weir::detail
