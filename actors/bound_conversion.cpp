#include <weir/actors/bound_conversion.hpp>
#include <weir/graph/transfer.hpp>

namespace weir::detail {

BoundConversion::BoundConversion(const Work::Setting& setting, const proto::Kernel& kernel)
    : conversion_(conversion_of(proto_of(setting.plan), kernel)),
      whole_(decode(kernel.conversion().whole())),
      source_(kernel.inputs(0), proto_of(setting.plan).tasks(setting.task), setting.arenas[0]),
      target_(kernel.outputs(0), proto_of(setting.plan).tasks(setting.task), setting.arenas[0]),
      threads_(proto_of(setting.plan).streams(kernel.conversion().to_stream()).threads()) {
  const proto::Task& task = proto_of(setting.plan).tasks(setting.task);
  for (std::byte* arena : setting.arenas)
    workspaces_.push_back(
        kernel.has_workspace() && arena ? arena + task.temporaries(kernel.workspace()).offset() : nullptr);
}

void BoundConversion::bind(Exchange& exchange, const HeldSlots& slots, Moment moment) const {
  const auto find = [&](const BoundOperand& operand, const Placement& placement,
                        std::vector<std::byte*>& shards) {
    shards.resize(placement.size());
    for (std::size_t rank = 0; rank < shards.size(); ++rank) {
      moment.coordinates = coordinates_of(placement, rank);
      shards[rank] = operand.address(slots, rank, moment);
    }
  };
  exchange.conversion = &conversion_;
  exchange.whole = whole_at(whole_, moment);
  exchange.dtype = whole_.dtype;
  find(source_, conversion_.from().placement, exchange.sources);
  find(target_, conversion_.to().placement, exchange.targets);
  exchange.workspaces = workspaces_;
  exchange.threads = threads_;
}

}  // namespace weir::detail
