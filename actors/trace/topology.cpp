#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include <weir/actors/trace/processes.hpp>
#include <weir/actors/trace/topology.hpp>
#include <weir/graph/plan/costs.hpp>
#include <weir/graph/plan/deployment.hpp>
#include <weir/graph/plan/limits.hpp>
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

Node::Kind kind_of(const proto::Plan& plan, const Deployment::Actor& actor) {
  const proto::Task& task = plan.tasks(actor.task);
  if (actor.part == Deployment::Actor::Part::send) return Node::SEND;
  if (actor.part == Deployment::Actor::Part::pack) return Node::PACK;
  if (is_exchange(plan, task) || !actor.runs_kernels()) return Node::TASK;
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

bool spans_processes(const proto::Plan& plan, const Deployment& deployment, const Deployment::Actor& actor) {
  const auto is_far = [&](const Deployment::Lane& lane) {
    return lane.stream == plan.tasks(actor.task).stream() && !lane.link_to && lane.process != actor.process;
  };
  return actor.part == Deployment::Actor::Part::gang && std::ranges::any_of(deployment.lanes, is_far);
}

std::int64_t feed_bytes(const proto::Plan& plan) {
  std::int64_t bytes = 0;
  for (const proto::Input& input : plan.feeds().inputs()) {
    const Type type = decode(input.type());
    bytes += type.largest().elements() * static_cast<std::int64_t>(size_of(type.dtype));
  }
  return bytes;
}

std::string in_rank(const std::string& name, int rank) {
  return rank == 0 ? name : fmt::format("{}@rank{}", name, rank);
}

class Surveyor {
 public:
  Surveyor(int cores, const Sites& sites) : sites_(sites) {
    header_.set_cores(cores);
    for (int rank = 0; is_spread() && rank < sites.processes(); ++rank) header_.add_processes();
  }

  void add(const Plan& plan, bool names_job) {
    plan_ = &proto_of(plan);
    prefix_ = names_job ? plan.name() + "/" : "";
    header_.add_jobs()->set_name(plan.name());
    const bool has_steps = !plan_->tasks().empty();
    if (has_steps) add_tasks();
    const int first_stage = header_.nodes_size();
    add_stages();
    if (has_steps) add_program(plan, first_stage);
  }

  Header take() { return std::move(header_); }

 private:
  bool is_spread() const { return sites_.processes() > 1; }

  std::uint32_t host(Host::Kind kind, const std::string& name, int process = 0, std::uint32_t threads = 1) {
    const auto [entry, is_new] = hosts_.try_emplace({kind, name, process}, header_.hosts_size());
    Host& host = is_new ? *header_.add_hosts() : *header_.mutable_hosts(entry->second);
    host.set_kind(kind);
    host.set_name(name);
    host.set_process(process);
    host.set_threads(kind == Host::POOL ? std::min(host.threads() + threads, header_.cores()) : threads);
    return entry->second;
  }

  std::uint32_t host_of(const proto::Stage& stage) {
    if (stage.kind() == proto::Stage::INLET || stage.kind() == proto::Stage::OUTLET)
      return host(Host::PROGRAM, "program");
    if (stage.has_device())
      return host(Host::DEVICE, to_string(decode(stage.device())), sites_.process_of(stage));
    return stage.blocking() ? host(Host::OWN_THREADS, prefix_ + stage.name(), 0, stage.replicas())
                            : host(Host::POOL, "pool", 0, stage.replicas());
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
  Node& add_caller(std::string name, int rank, bool is_deputy = false) {
    name = in_rank(name, rank);
    while (std::ranges::count(header_.nodes(), prefix_ + name, &Node::name) > 0) name.insert(0, 1, '%');
    return add_node(name, host(is_deputy ? Host::OWN_THREADS : Host::PROGRAM,
                               in_rank(is_deputy ? "deputy" : "program", rank), rank));
  }

  Register& add_register(const std::string& name, Register::Kind kind, std::int64_t depth,
                         std::int64_t initial_tokens = 0, int process = 0) {
    Register& reg = *header_.add_registers();
    reg.set_name(prefix_ + name);
    reg.set_kind(kind);
    reg.set_depth(depth);
    reg.set_initial_tokens(initial_tokens);
    reg.set_process(process);
    return reg;
  }

  // What several processes supply for themselves is a register in each.
  void add_ring(const Deployment::Ring& ring, std::size_t number, int process) {
    const proto::Register& from = plan_->registers(ring.reg);
    rings_[{number, process}] = header_.registers_size();
    if (ring.is_supplied) submitted_[process].push_back(header_.registers_size());
    Register& reg =
        add_register(ring.other_processes.empty() ? ring.name : in_rank(ring.name, process),
                     ring.kind == Deployment::Ring::Kind::parcel ? Register::PARCEL : kind_of(from),
                     ring.depth, ring.initial_tokens, process);
    const bool shares_memory =
        from.kind() == proto::Register::VARIABLE || from.kind() == proto::Register::CONSTANT;
    reg.set_slot_bytes(shares_memory ? 0 : ring.slot_bytes);
  }

  void add_tasks() {
    const Deployment deployment(*plan_, sites_);
    rings_.clear();
    submitted_.assign(sites_.processes(), {});
    for (std::size_t number = 0; const Deployment::Ring& ring : deployment.rings) {
      add_ring(ring, number, ring.process);
      for (const int process : ring.other_processes) add_ring(ring, number, process);
      ++number;
    }
    results_ = header_.registers_size();
    add_register("%results", Register::RESULTS, 0);
    window_ = header_.registers_size();
    if (is_spread()) add_register("%window", Register::WINDOW, plan_->window());

    const int first = header_.nodes_size();
    for (const Deployment::Actor& actor : deployment.actors) add_task(deployment, actor);
    for (int number = first; const Deployment::Actor& actor : deployment.actors) {
      Node& node = *header_.mutable_nodes(number++);
      if (node.kind() == Node::SEND) add_receive(node, deployment.rings[actor.outputs[0].ring]);
    }
  }

  void add_task(const Deployment& deployment, const Deployment::Actor& actor) {
    const proto::Task& task = plan_->tasks(actor.task);
    const Deployment::Lane& lane = deployment.lanes[actor.lanes[0]];
    Node& node = add_node(
        actor.name, host(lane.link_to ? Host::LINK : Host::DEVICE, thread_name(*plan_, lane), actor.process));
    node.set_kind(kind_of(*plan_, actor));
    node.set_firings_per_step(actor.firings);
    node.set_stream(task.stream());
    node.set_is_ordered(plan_->streams(task.stream()).has_order() && !lane.link_to);
    node.set_spans_processes(spans_processes(*plan_, deployment, actor));
    const auto register_of = [&](const Deployment::Port& port) {
      const Deployment::Ring& ring = deployment.rings[port.ring];
      return rings_.at({port.ring, ring.is_in(actor.process) ? actor.process : ring.process});
    };
    for (const Deployment::Port& port : actor.inputs)
      connect(node.mutable_inputs(), register_of(port), 1, port.phases);
    for (const Deployment::Port& port : actor.outputs)
      connect(node.mutable_outputs(), register_of(port), 1, port.phases);
    if (is_spread()) connect(node.mutable_inputs(), window_, 1, actor.firings);
    connect(node.mutable_outputs(), results_, 1, actor.firings);
    if (!actor.runs_kernels()) return;
    for (const proto::Kernel& from : task.kernels()) {
      Kernel& kernel = *node.add_kernels();
      kernel.set_signature(signature_of(from));
      kernel.set_where(from.where());
      kernel.set_range(from.range());
      kernel.set_is_transfer(from.is_transfer());
      kernel.set_operations(from.cost());
    }
  }

  void add_receive(Node& send, const Deployment::Ring& ring) {
    const std::uint32_t original = send.inputs(1).reg();
    const std::uint32_t copy = send.outputs(0).reg();
    const std::uint32_t wire = header_.registers_size();
    Register& mirror = *header_.mutable_registers(static_cast<int>(copy));
    mirror.set_kind(header_.registers(static_cast<int>(original)).kind());
    mirror.set_original(original);
    Register& in_flight =
        add_register(ring.name + ", in flight", Register::WIRE, ring.depth, 0, ring.process);
    in_flight.set_original(original);
    in_flight.set_slot_bytes(ring.is_constant ? 0
                                              : ring.slot_bytes);  // Constants cross only when they change.
    send.mutable_outputs(0)->set_reg(wire);
    connect(send.mutable_outputs(), copy);
    send.mutable_outputs()->SwapElements(1, send.outputs_size() - 1);

    const std::string link = header_.hosts(static_cast<int>(send.host())).name();
    Node& receive = add_node("receive " + ring.name, host(Host::LINK, link + ", in flight", ring.process));
    receive.set_kind(Node::RECEIVE);
    receive.set_firings_per_step(send.firings_per_step());
    connect(receive.mutable_inputs(), wire);
    connect(receive.mutable_outputs(), copy);
  }

  void add_stages() {
    std::vector<std::uint32_t> registers;
    for (const proto::Stage& stage : plan_->stages()) {
      registers.push_back(header_.registers_size());
      if (stage.slot_bytes() == 0) continue;
      Register& reg = add_register(stage.name(), Register::ITEMS, stage.depth(), stage.initial_tokens(),
                                   sites_.process_of(stage));
      reg.set_items_hold_resources(stage.items_hold_resources());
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

  void add_program(const Plan& plan, int first_stage) {
    const std::optional<StepStages> stages = step_stages(plan);
    const bool has_deputies = has_steps_in_flows(plan);
    header_.mutable_jobs()->rbegin()->set_has_unlinked_steps(has_deputies && !stages);
    Node& first = stages ? *header_.mutable_nodes(first_stage + stages->submit) : add_caller("submit", 0);
    join_submit(first, 0);
    join_await(stages ? *header_.mutable_nodes(first_stage + stages->await) : add_caller("results", 0));
    if (!is_spread()) return;

    const std::uint32_t calls = header_.registers_size();
    add_register("%calls", Register::CALLS, max_rate).set_slot_bytes(has_deputies ? feed_bytes(*plan_) : 0);
    connect(first.mutable_outputs(), calls);
    for (int rank = 1; rank < sites_.processes(); ++rank) {
      Node& submit = add_caller("submit", rank, has_deputies);
      connect(submit.mutable_inputs(), calls);
      join_submit(submit, rank);
      if (!has_deputies) join_await(add_caller("results", rank));
    }
  }

  void join_submit(Node& submit, int rank) const {
    submit.set_kind(Node::SUBMIT);
    submit.set_firings_per_step(1);
    for (const std::uint32_t reg : submitted_[rank]) connect(submit.mutable_outputs(), reg);
    if (is_spread()) connect(submit.mutable_outputs(), window_);
  }

  void join_await(Node& await) const {
    await.set_kind(Node::AWAIT);
    await.set_firings_per_step(1);
    connect(await.mutable_inputs(), results_);
  }

  Sites sites_;
  Header header_;
  std::map<std::tuple<Host::Kind, std::string, int>, int> hosts_;

  // Of the job that is being added.
  const proto::Plan* plan_ = nullptr;
  std::string prefix_;
  std::map<std::pair<std::size_t, int>, std::uint32_t> rings_;  // Their registers, by process.
  std::vector<std::vector<std::uint32_t>> submitted_;           // By process.
  std::uint32_t results_ = 0;
  std::uint32_t window_ = 0;
};

}  // namespace

std::optional<StepStages> step_stages(const Plan& plan) {
  std::optional<StepStages> found;
  for (int index = 0; index < proto_of(plan).stages_size(); ++index) {
    const proto::Stage& stage = proto_of(plan).stages(index);
    if (stage.kind() != proto::Stage::END_STEP) continue;
    if (found) return std::nullopt;
    found = {stage.inputs(0), index};
  }
  return proto_of(plan).tasks().empty() ? std::nullopt : found;
}

bool has_steps_in_flows(const Plan& plan) {
  return std::ranges::count(proto_of(plan).stages(), proto::Stage::END_STEP, &proto::Stage::kind) > 0;
}

Header topology_of(const std::vector<Plan>& plans, int cores, const Sites& sites) {
  Surveyor surveyor(cores, sites);
  for (const Plan& plan : plans) surveyor.add(plan, /*names_job=*/plans.size() > 1);
  return surveyor.take();
}

}  // namespace weir::detail::trace
