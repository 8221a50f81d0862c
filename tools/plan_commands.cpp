#include <fmt/core.h>

#include <array>

#include <weir/formats/text.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>

#include "command.hpp"
#include "dot.hpp"

namespace weir::tool {
namespace {

namespace protobuf = google::protobuf;

// By reflection, so that no name is missed, and a line break in one cannot pass for the plan's own.
void make_printable(protobuf::Message& message) {
  if (message.GetDescriptor() == detail::proto::Attribute::Tensor::descriptor()) return;
  const protobuf::Reflection& access = *message.GetReflection();
  std::vector<const protobuf::FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const protobuf::FieldDescriptor* field : fields) {
    const bool is_text = field->cpp_type() == protobuf::FieldDescriptor::CPPTYPE_STRING;
    if (!field->is_repeated()) {
      if (is_text) access.SetString(&message, field, detail::printable(access.GetString(message, field)));
      if (field->message_type()) make_printable(*access.MutableMessage(&message, field));
      continue;
    }
    for (int index = 0; index < access.FieldSize(message, field); ++index) {
      if (is_text)
        access.SetRepeatedString(&message, field, index,
                                 detail::printable(access.GetRepeatedString(message, field, index)));
      if (field->message_type()) make_printable(*access.MutableRepeatedMessage(&message, field, index));
    }
  }
}

detail::proto::Plan printable_plan(const Plan& from) {
  detail::proto::Plan plan = detail::proto_of(from);
  make_printable(plan);
  return plan;
}

std::string show_file(const Arguments& arguments) { return show(Plan::load(arguments.files[0])); }

std::string dot(const Arguments& arguments) { return to_dot(printable_plan(Plan::load(arguments.files[0]))); }

std::string check(const Arguments& arguments) {
  const std::string& file = arguments.files[0];
  const Plan plan = Plan::load(file);
  const auto bytes = static_cast<std::int64_t>(plan.memory_bytes());
  return fmt::format("{}: the plan \"{}\" is consistent, cannot deadlock, and needs {} of memory\n",
                     detail::printable(file), detail::printable(plan.name()), detail::describe_bytes(bytes));
}

constexpr std::array plan_commands{
    Command{.name = "show",
            .summary = "Prints a plan's streams, tasks, kernels, registers and stages",
            .details = "Control characters in names, and bytes that are not UTF-8, are shown as \\xNN.",
            .run = show_file},
    Command{
        .name = "check",
        .summary = "Verifies a plan, proves it free of deadlock, and prints its memory",
        .details = "The memory is for this machine. Of a custom operator, only the buffers can be checked.",
        .run = check},
    Command{.name = "dot",
            .summary = "Prints a plan as a graph for Graphviz",
            .details =
                "Tasks and stages are nodes, grouped by device, and registers are edges. For a picture:\n"
                "  weir plan dot FILE | dot -Tpng -o plan.png",
            .run = dot},
};

}  // namespace

std::string show(const Plan& plan) { return detail::to_string(printable_plan(plan)); }

Command plan_command() {
  return {.name = "plan",
          .summary = "Shows, checks or draws a saved plan",
          .details =
              "Each reads a file from Plan::save, binary or text, gzipped or not, and refuses a damaged one.",
          .commands = plan_commands};
}

}  // namespace weir::tool
