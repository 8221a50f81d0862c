#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <weir/graph/plan/footprint.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>

namespace weir::detail {
namespace {

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string times(std::int64_t count) { return count == 1 ? "" : fmt::format(" x{}", count); }

std::string origin_of(const auto& part) {
  return part.range().empty() ? part.where() : part.where() + ", in " + part.range();
}

std::string describe_order(const proto::Plan& plan, const proto::Loop& loop) {
  if (loop.body().empty()) return plan.tasks(loop.task()).name() + times(loop.times());
  std::vector<std::string> parts;
  for (const proto::Loop& inner : loop.body()) parts.push_back(describe_order(plan, inner));
  const std::string body = fmt::format("{}", fmt::join(parts, ", "));
  return loop.times() == 1 ? body : fmt::format("({}){}", body, times(loop.times()));
}

std::string describe_operands(const proto::Plan& plan, const proto::Task& task,
                              const Repeated<proto::Operand>& operands) {
  std::vector<std::string> parts;
  for (const proto::Operand& operand : operands) {
    std::string text = to_string(decode(operand.type()));
    if (operand.has_input() || operand.has_output())
      text = plan.registers(port_of(task, operand).reg()).name();
    if (operand.has_temporary()) text = fmt::format("t{}", operand.temporary());
    for (const proto::Slice& slice : operand.slices()) text += fmt::format("[1/{}]", slice.cut().count());
    parts.push_back(std::move(text));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string describe_kernel(const proto::Plan& plan, const proto::Task& task, const proto::Kernel& kernel) {
  const std::string inputs = describe_operands(plan, task, kernel.inputs());
  if (kernel.has_result()) return fmt::format("output \"{}\"({})", plan.outputs(kernel.result()), inputs);
  if (kernel.has_conversion()) {
    return fmt::format("{} = {}: {}, {}", describe_operands(plan, task, kernel.outputs()), inputs,
                       to_string(conversion_of(plan, kernel)), describe_bytes(traffic_bytes(plan, kernel)));
  }
  return fmt::format("{} {} {}{}({})", describe_operands(plan, task, kernel.outputs()),
                     kernel.accumulates().empty() ? "=" : "+=", kernel.name(),
                     describe(decode(kernel.attributes())), inputs);
}

std::string describe_register(const proto::Register& reg) {
  constexpr std::array kinds{"", "", "feed, ", "variable, ", "constant, ", "history, "};
  const std::int64_t bytes = reg.kind() == proto::Register::VARIABLE ? reg.slot_bytes() : arena_bytes(reg);
  return fmt::format("{}: {}, {}depth {}, {}", reg.name(), to_string(decode(reg.type())),
                     kinds.at(reg.kind()), reg.depth(), describe_bytes(bytes));
}

std::string describe_tasks(const proto::Plan& plan) {
  std::string text;
  for (const proto::Stream& stream : plan.streams()) {
    text += fmt::format("\nstream {}: {}, arena of {}\n", name_of(placement_of(stream), stream.kind()),
                        counted(stream.threads(), "thread"), describe_bytes(stream.arena_bytes()));
    if (stream.has_order()) text += fmt::format("  order: {}\n", describe_order(plan, stream.order()));
  }
  for (const proto::Task& task : plan.tasks()) {
    const proto::Stream& stream = plan.streams(task.stream());
    text += fmt::format("\ntask {}{} on {}, {}\n", task.name(), times(task.firings()),
                        name_of(placement_of(stream), stream.kind()),
                        task.seconds() > 0 ? fmt::format("{:.3g} ms by measured costs", 1e3 * task.seconds())
                                           : fmt::format("{:.3g} operations", task.cost()));
    for (const proto::Kernel& kernel : task.kernels()) {
      text += fmt::format("  {}  # {}\n", describe_kernel(plan, task, kernel), origin_of(kernel));
    }
  }
  text += "\nregisters\n";
  for (const proto::Register& reg : plan.registers()) {
    if (reg.kind() != proto::Register::STEP) text += fmt::format("  {}\n", describe_register(reg));
  }
  return text;
}

std::string describe_stage(const proto::Plan& plan, const proto::Stage& stage) {
  std::vector<std::string_view> inputs;
  for (const int input : stage.inputs()) inputs.emplace_back(plan.stages(input).name());
  std::vector<std::string> facts;
  // A stage that takes in several phases gives in each of them, and the other way round.
  const std::int64_t takes = stage.take().tokens() * stage.give().phases();
  const std::int64_t gives = stage.give().tokens() * stage.take().phases();
  if (takes > 1 || gives > 1) facts.push_back(fmt::format("takes {} and gives {}", takes, gives));
  if (stage.kind() == proto::Stage::FLATTEN) facts.emplace_back("gives any number");
  if (stage.replicas() > 1) facts.push_back(counted(stage.replicas(), "replica"));
  if (stage.blocking()) facts.emplace_back("blocking");
  if (stage.has_device()) facts.push_back("on " + to_string(decode(stage.device())));
  if (stage.initial_tokens() > 0) facts.push_back(counted(stage.initial_tokens(), "initial item"));
  facts.push_back(stage.slot_bytes() == 0
                      ? "gives nothing"
                      : fmt::format("{}depth {}, {}", stage.depth_is_pinned() ? "pinned " : "", stage.depth(),
                                    describe_bytes(stage.depth() * stage.slot_bytes())));
  return fmt::format("  {}{}{}: {}  # {}\n", stage.name(), inputs.empty() ? "" : " <- ",
                     fmt::join(inputs, ", "), fmt::join(facts, ", "), origin_of(stage));
}

void list_buffers(const proto::Plan& plan, std::vector<std::pair<std::int64_t, std::string>>& buffers) {
  for (const proto::Stage& stage : plan.stages()) {
    if (stage.slot_bytes() == 0) continue;
    buffers.emplace_back(stage.depth() * stage.slot_bytes(),
                         fmt::format("\"{}\", {}", stage.name(), counted(stage.depth(), "slot")));
  }
  for (const proto::Register& reg : plan.registers()) {
    if (reg.slot_bytes() == 0) continue;
    buffers.emplace_back(std::max(arena_bytes(reg), reg.slot_bytes()),
                         fmt::format("\"{}\", {}", reg.name(), to_string(decode(reg.type()))));
  }
  for (const proto::Task& task : plan.tasks()) {
    for (const proto::Kernel& kernel : task.kernels()) {
      for (const proto::Operand& output : kernel.outputs()) {
        if (!output.has_temporary()) continue;
        buffers.emplace_back(
            task.temporaries(output.temporary()).bytes(),
            fmt::format("{} ({}), {}", kernel.name(), kernel.where(), to_string(decode(output.type()))));
      }
    }
  }
}

std::string describe_contents(const proto::Plan& plan) {
  std::vector<std::string> parts;
  if (!plan.stages().empty()) parts.push_back(counted(plan.stages_size(), "stage"));
  if (!plan.tasks().empty()) parts.push_back(counted(plan.tasks_size(), "task"));
  parts.push_back(describe_bytes(memory_bytes(plan)));
  if (!plan.tasks().empty()) parts.push_back(fmt::format("up to {} at once", counted(plan.window(), "step")));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace

std::string describe_bytes(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, units.at(unit));
}

std::string largest_buffers(const std::vector<const proto::Plan*>& plans) {
  constexpr std::size_t shown = 5;
  std::vector<std::pair<std::int64_t, std::string>> buffers;
  for (const proto::Plan* plan : plans) list_buffers(*plan, buffers);
  std::ranges::sort(buffers, std::greater());
  buffers.erase(std::ranges::unique(buffers).begin(), buffers.end());
  buffers.resize(std::min(buffers.size(), shown));
  std::string text;
  for (const auto& [bytes, name] : buffers) text += fmt::format("\n  {}: {}", describe_bytes(bytes), name);
  return text;
}

std::string to_string(const proto::Plan& plan) {
  std::string text =
      fmt::format("plan \"{}\", version {}: {}\n", plan.name(), plan.version(), describe_contents(plan));
  for (const std::string& note : plan.notes()) text += fmt::format("note: {}\n", note);
  if (!plan.feeds().exact_because().empty()) {
    text += fmt::format("note: the batch cannot be short: {}\n", plan.feeds().exact_because());
  }
  if (!plan.tasks().empty() || !plan.variables().empty()) text += describe_tasks(plan);
  if (!plan.stages().empty()) text += "\nstages\n";
  for (const proto::Stage& stage : plan.stages()) text += describe_stage(plan, stage);
  return text;
}

}  // namespace weir::detail
