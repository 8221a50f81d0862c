#include <ostream>

#include <weir/graph/plan.hpp>
#include <weir/graph/plan/footprint.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/register/fail.hpp>

namespace weir {

Plan detail::make_plan(std::shared_ptr<const proto::Plan> message,
                       std::shared_ptr<const Callables> callables) {
  weir::Plan plan;
  plan.message_ = std::move(message);
  plan.callables_ = std::move(callables);
  return plan;
}

const detail::proto::Plan& detail::proto_of(const Plan& plan) { return *plan.message_; }

std::vector<const detail::proto::Plan*> detail::protos_of(const std::vector<Plan>& plans) {
  std::vector<const proto::Plan*> messages;
  messages.reserve(plans.size());
  for (const Plan& plan : plans) messages.push_back(&proto_of(plan));
  return messages;
}

const detail::Callables& detail::callables_of(const Plan& plan) { return *plan.callables_; }

const std::string& Plan::name() const { return message_->name(); }

std::size_t Plan::memory_bytes() const { return static_cast<std::size_t>(detail::memory_bytes(*message_)); }

std::size_t Plan::memory_bytes(Device device) const {
  return static_cast<std::size_t>(detail::memory_by_device(*message_)[device]);
}

std::size_t Plan::traffic_bytes() const { return static_cast<std::size_t>(detail::traffic_bytes(*message_)); }

int Plan::depth(std::string_view name) const {
  for (const detail::proto::Stage& stage : message_->stages()) {
    if (stage.name() == name && stage.slot_bytes() > 0) return static_cast<int>(stage.depth());
  }
  for (const detail::proto::Register& reg : message_->registers()) {
    if (reg.name() == name) return static_cast<int>(reg.depth());
  }
  detail::fail(R"(the plan "{}" has no register "{}")", message_->name(), name);
}

std::string to_string(const Plan& plan) { return detail::to_string(detail::proto_of(plan)); }

std::ostream& operator<<(std::ostream& out, const Plan& plan) { return out << to_string(plan); }

}  // namespace weir
