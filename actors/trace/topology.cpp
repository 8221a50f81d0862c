#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <weir/actors/trace/topology.hpp>
#include <weir/actors/trace/trace.pb.h>
#include <weir/graph/plan/costs.hpp>
#include <weir/graph/plan/deployment.hpp>
#include <weir/graph/plan/message.hpp>

namespace weir::detail::trace {
namespace {

void connect(Repeated<Port>* ports, std::uint32_t reg, std::int64_t tokens = 1, std::int64_t phases = 1) {
  Port& port = *ports->Add();
  port.set_reg(reg);
  port.set_tokens(tokens);
  port.set_phases(phases);
}

Node::Kind kind_of(const proto::Stage& stage) {
  if (stage.inputs().empty()) return Node::SOURCE;
  if (stage.give().phases() > 1) return Node::GATHER;
  return stage.kind() == proto::Stage::FUNCTION ? Node::FUNCTION : Node::STAGE;
}

Node::Kind kind_of(const proto::Task& task) {
  if (task.kind() == proto::Task::FORWARD) return Node::FORWARD;
  const bool is_backward =
      task.kind() == proto::Task::BACKWARD || task.kind() == proto::Task::WEIGHT_GRADIENT;
  return is_backward ? Node::BACKWARD : Node::TASK;
}

Register::Kind kind_of(const proto::Register& reg) {
  if (reg.kind() == proto::Register::STEP) return Register::STEPS;
  if (reg.kind() == proto::Register::FEED) return Register::FEED;
  return reg.kind() == proto::Register::DATA ? Register::TENSORS : Register::STATE;
}

class Surveyor {
 public:
  Surveyor(int cores, const Sites& sites) : sites_(sites) { header_.set_cores(cores); }

  void add(const Plan& plan, bool names_job) {
    plan_ = &plan.message();
    prefix_ = names_job ? plan.name() + "/" : "";
    header_.add_jobs()->set_name(plan.name());
    const bool has_steps = !plan_->tasks().empty();
    if (has_steps) add_tasks();
    const int first_stage = header_.nodes_size();
    add_stages();
    if (!has_steps) return;
    if (const std::optional<StepStages> stages = step_stages(plan)) {
      join_steps(*header_.mutable_nodes(first_stage + stages->submit),
                 *header_.mutable_nodes(first_stage + stages->await));
    } else {
      const auto ends_step = [](const proto::Stage& stage) { return stage.kind() == proto::Stage::END_STEP; };
      header_.mutable_jobs()->rbegin()->set_has_unlinked_steps(
          std::ranges::any_of(plan_->stages(), ends_step));
      Node& submit = add_caller("submit");
      join_steps(submit, add_caller("results"));
    }
  }

  Header take() { return std::move(header_); }

 private:
  std::uint32_t host(Host::Kind kind, const std::string& name, std::uint32_t threads = 1) {
    const auto [entry, is_new] = hosts_.try_emplace({kind, name}, header_.hosts_size());
    Host& host = is_new ? *header_.add_hosts() : *header_.mutable_hosts(entry->second);
    host.set_kind(kind);
    host.set_name(name);
    host.set_threads(kind == Host::POOL ? std::min(host.threads() + threads, header_.cores()) : threads);
    return entry->second;
  }

  std::uint32_t host_of(const proto::Stage& stage) {
    if (stage.kind() == proto::Stage::INLET || stage.kind() == proto::Stage::OUTLET)
      return host(Host::PROGRAM, "program");
    if (stage.has_device()) return host(Host::DEVICE, to_string(decode(stage.device())));
    return stage.blocking() ? host(Host::OWN_THREADS, prefix_ + stage.name(), stage.replicas())
                            : host(Host::POOL, "pool", stage.replicas());
  }

  Node& add_node(const std::string& name, std::uint32_t host) {
    Node& node = *header_.add_nodes();
    node.set_name(prefix_ + name);
    node.set_job(header_.jobs_size() - 1);
    node.set_host(host);
    node.set_replicas(1);
    return node;
  }

  // A stage may have the name already.
  Node& add_caller(std::string name) {
    while (std::ranges::count(header_.nodes(), prefix_ + name, &Node::name) > 0) name.insert(0, 1, '%');
    return add_node(name, host(Host::PROGRAM, "program"));
  }

  Register& add_register(const std::string& name, Register::Kind kind, std::int64_t depth,
                         std::int64_t initial_tokens) {
    Register& reg = *header_.add_registers();
    reg.set_name(prefix_ + name);
    reg.set_kind(kind);
    reg.set_depth(depth);
    reg.set_initial_tokens(initial_tokens);
    return reg;
  }

  void add_tasks() {
    const std::uint32_t first = header_.registers_size();
    submitted_.clear();
    const Deployment deployment(*plan_, sites_);
    for (const Deployment::Ring& ring : deployment.rings) {
      const proto::Register& from = plan_->registers(ring.reg);
      if (ring.is_supplied) submitted_.push_back(header_.registers_size());
      Register& reg = add_register(ring.name, kind_of(from), ring.depth, ring.initial_tokens);
      const bool shares_memory =
          from.kind() == proto::Register::VARIABLE || from.kind() == proto::Register::CONSTANT;
      reg.set_slot_bytes(shares_memory ? 0 : ring.slot_bytes);
    }
    results_ = header_.registers_size();
    add_register("%results", Register::RESULTS, 0, 0);

    for (const Deployment::Actor& actor : deployment.actors) {
      const proto::Task& task = plan_->tasks(actor.task);
      Node& node =
          add_node(actor.name, host(Host::DEVICE, thread_name(*plan_, deployment.lanes[actor.lanes[0]])));
      node.set_kind(is_exchange(*plan_, task) || !actor.runs_kernels() ? Node::TASK : kind_of(task));
      node.set_firings_per_step(actor.firings);
      node.set_is_ordered(plan_->streams(task.stream()).has_order() &&
                          !deployment.lanes[actor.lanes[0]].link_to);
      for (const Deployment::Port& port : actor.inputs)
        connect(node.mutable_inputs(), first + port.ring, 1, port.phases);
      for (const Deployment::Port& port : actor.outputs)
        connect(node.mutable_outputs(), first + port.ring, 1, port.phases);
      connect(node.mutable_outputs(), results_, 1, actor.firings);
      if (!actor.runs_kernels()) continue;
      for (const proto::Kernel& from : task.kernels()) {
        Kernel& kernel = *node.add_kernels();
        kernel.set_signature(signature_of(from));
        kernel.set_where(from.where());
        kernel.set_range(from.range());
        kernel.set_is_transfer(from.is_transfer());
        kernel.set_operations(from.cost());
      }
    }
  }

  void add_stages() {
    std::vector<std::uint32_t> registers;
    for (const proto::Stage& stage : plan_->stages()) {
      registers.push_back(header_.registers_size());
      if (stage.slot_bytes() == 0) continue;
      Register& reg = add_register(stage.name(), Register::ITEMS, stage.depth(), stage.initial_tokens());
      reg.set_depth_is_pinned(stage.depth_is_pinned());
      reg.set_slot_bytes(stage.slot_bytes());
    }
    for (std::size_t index = 0; const proto::Stage& stage : plan_->stages()) {
      Node& node = add_node(stage.name(), host_of(stage));
      node.set_kind(kind_of(stage));
      node.set_where(stage.where());
      node.set_range(stage.range());
      node.set_replicas(stage.replicas());
      for (const int input : stage.inputs())
        connect(node.mutable_inputs(), registers[input], stage.take().tokens());
      if (stage.slot_bytes() > 0) connect(node.mutable_outputs(), registers[index], stage.give().tokens());
      ++index;
    }
  }

  void join_steps(Node& submit, Node& await) const {
    submit.set_kind(Node::SUBMIT);
    await.set_kind(Node::AWAIT);
    for (Node* node : {&submit, &await}) node->set_firings_per_step(1);
    for (const std::uint32_t reg : submitted_) connect(submit.mutable_outputs(), reg);
    connect(await.mutable_inputs(), results_);
  }

  Sites sites_;
  Header header_;
  std::map<std::pair<Host::Kind, std::string>, int> hosts_;

  // Of the job that is being added.
  const proto::Plan* plan_ = nullptr;
  std::string prefix_;
  std::vector<std::uint32_t> submitted_;
  std::uint32_t results_ = 0;
};

}  // namespace

std::optional<StepStages> step_stages(const Plan& plan) {
  std::optional<StepStages> found;
  for (int index = 0; index < plan.message().stages_size(); ++index) {
    const proto::Stage& stage = plan.message().stages(index);
    if (stage.kind() != proto::Stage::END_STEP) continue;
    if (found) return std::nullopt;
    found = {stage.inputs(0), index};
  }
  return plan.message().tasks().empty() ? std::nullopt : found;
}

Header topology_of(const std::vector<Plan>& plans, int cores, const Sites& sites) {
  Surveyor surveyor(cores, sites);
  for (const Plan& plan : plans) surveyor.add(plan, /*names_job=*/plans.size() > 1);
  return surveyor.take();
}

}  // namespace weir::detail::trace
