#include <fmt/format.h>

#include <algorithm>

#include <weir/actors/cluster/gpus.hpp>
#include <weir/actors/resources.hpp>
#include <weir/graph/plan/footprint.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

void expect_agreement(const std::vector<Plan>& plans) {
  std::map<std::string_view, std::pair<const Plan*, Type>> first_declared;
  for (const Plan& plan : plans) {
    for (const proto::Variable& variable : proto_of(plan).variables()) {
      const Type type = decode(variable.type());
      const auto& [first, first_type] =
          first_declared.try_emplace(variable.name(), &plan, type).first->second;
      if (first_type == type) continue;
      fail(R"(the variable "{}" is {} in the job "{}", but {} in "{}"; make them agree, or rename one)",
           variable.name(), to_string(first_type), first->name(), to_string(type), plan.name());
    }
  }
}

}  // namespace

const proto::Variable* variable_in(const proto::Plan& plan, const Deployment::Ring& ring) {
  const proto::Register& reg = plan.registers(ring.reg);
  const bool is_state = reg.kind() == proto::Register::VARIABLE || reg.kind() == proto::Register::HISTORY;
  return is_state && ring.kind == Deployment::Ring::Kind::planned ? &plan.variables(reg.source()) : nullptr;
}

Resources::Resources(const std::vector<Plan>& plans, std::unique_ptr<Backend> cpu, const Sites& sites,
                     Links* links)
    : devices_(std::move(cpu)), membership_{sites} {
  expect_agreement(plans);
  if (links) claim_gpus(*links, gpu_runs(plans, sites), devices_);
  std::map<std::string, Attributes> initializers;
  std::int64_t extra_bytes = 0;
  for (const Plan& plan : plans) {
    const Deployment deployment(proto_of(plan), sites);
    declare(proto_of(plan), deployment, initializers);
    for (const Deployment::Ring& ring : deployment.rings)
      extra_bytes += deployment.extra_bytes(proto_of(plan), ring, sites.rank());
  }
  expect_room(plans, extra_bytes);
  for (auto& [name, variable] : variables_) variable.initialize(initializers.at(name));
}

void Resources::declare(const proto::Plan& plan, const Deployment& deployment,
                        std::map<std::string, Attributes>& initializers) {
  for (const proto::Variable& message : plan.variables()) {
    if (variables_.try_emplace(message.name(), decode(message.type()), devices_, membership_).second)
      initializers[message.name()] = decode(message.attributes());
  }
  const std::vector<bool> is_pinned = read_by_gpus(plan);
  for (const Deployment::Ring& ring : deployment.rings) {
    if (ring.rank > 0 || variable_in(plan, ring) == nullptr) continue;
    const bool pins = is_pinned[ring.reg] && plan.registers(ring.reg).kind() == proto::Register::VARIABLE;
    copy_behind(plan, ring, ring.process).is_pinned |= pins;
    for (const int process : ring.other_processes) copy_behind(plan, ring, process).is_pinned |= pins;
  }
}

Variable::Copy& Resources::copy_behind(const proto::Plan& plan, const Deployment::Ring& ring, int process) {
  const proto::Variable& message = *variable_in(plan, ring);
  return variable(message.name()).copy(distribution_of(plan, message), process);
}

void Resources::expect_room(const std::vector<Plan>& plans, std::int64_t extra_bytes) {
  std::map<Device, std::int64_t> by_device{{Device{}, extra_bytes}};
  for (const auto& entry : variables_) entry.second.count_memory(by_device);
  for (const Plan& plan : plans) {
    for (const proto::Stage& stage : proto_of(plan).stages())
      by_device[{}] += stage.depth() * stage.slot_bytes();
    for (const proto::Stream& stream : proto_of(plan).streams()) {
      const Placement placement = placement_of(stream);
      for (const Device device : placement.devices()) {
        if (sites().is_here(device)) by_device[arena_device(stream, device)] += stream.arena_bytes();
      }
    }
  }
  std::map<Device, std::int64_t> by_memory;
  for (const auto& [device, bytes] : by_device) by_memory[device.is_cpu() ? Device{} : device] += bytes;
  for (const auto& [device, bytes] : by_memory) {
    memory_bytes_ += bytes;
    const auto capacity = static_cast<std::int64_t>(devices_.backend(device).capacity_bytes(device));
    if (bytes <= capacity) continue;
    fail<RunError>(
        "the session needs {} of memory, but {} has {}{}; use more micro-batches, a smaller batch or a "
        "smaller model. The largest buffers are:{}",
        describe_bytes(bytes), device.is_cpu() ? "this machine" : devices_.gpus().name_of(device),
        describe_bytes(capacity), device.is_cpu() ? "" : " free", largest_buffers(protos_of(plans)));
  }
}

Variable& Resources::variable(std::string_view name) {
  const auto found = variables_.find(name);
  if (found != variables_.end()) return found->second;
  constexpr std::size_t shown = 12;
  std::vector<std::string> names = variable_names();
  if (names.empty()) fail("there is no variable \"{}\"; the session has none", name);
  const bool has_more = names.size() > shown;
  names.resize(std::min(names.size(), shown));
  fail(R"(there is no variable "{}"; the session has "{}"{})", name, fmt::join(names, "\", \""),
       has_more ? " and more" : "");
}

std::vector<std::string> Resources::variable_names() const {
  std::vector<std::string> names;
  names.reserve(variables_.size());
  for (const auto& entry : variables_) names.push_back(entry.first);
  return names;
}

void Resources::expect_fit(std::string_view name, const Tensor& value) {
  const Variable& to = variable(name);
  const Type given = Type::fixed(value.dtype(), value.shape());
  if (given != to.type())
    fail("the variable \"{}\" is {}, and cannot be set to {}", name, to_string(to.type()), to_string(given));
  if (!value.device().is_cpu())
    fail("the variable \"{}\" can be set only from the host, not from {}", name, to_string(value.device()));
}

}  // namespace weir::detail
