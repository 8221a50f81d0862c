#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include <weir/formats/checkpoint_io.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/kernels/cores.hpp>

#include "command.hpp"

namespace weir::tool {
namespace {

// In the order of `CheckpointFormat`.
constexpr std::array<std::string_view, 4> checkpoint_formats{"weir", "safetensors", "oneflow",
                                                             "oneflow-legacy"};

std::string_view name_of(CheckpointFormat format) {
  return checkpoint_formats.at(static_cast<std::size_t>(format));
}

std::string amount_of(std::size_t tensors, std::uint64_t bytes) {
  return fmt::format("{} tensor{}, {}", tensors, tensors == 1 ? "" : "s",
                     detail::describe_bytes(static_cast<std::int64_t>(bytes)));
}

std::string show_checkpoint(const Arguments& arguments) {
  const detail::StoredCheckpoint checkpoint = detail::open_checkpoint(arguments.files[0]);
  constexpr std::size_t widest_column = 60;
  std::uint64_t bytes = 0;
  std::size_t width = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    bytes += tensor.tiling.bytes();
    width = std::clamp(detail::printable(name).size(), width, widest_column);
  }
  const bool has_checksums = checkpoint.format == CheckpointFormat::weir;
  detail::verify_checksums(checkpoint, available_cores());

  std::string text =
      fmt::format("{}: {} format, {}{}\n", detail::printable(arguments.files[0]), name_of(checkpoint.format),
                  amount_of(checkpoint.tensors.size(), bytes), has_checksums ? "; the checksums match" : "");
  for (const auto& [name, job] : checkpoint.jobs) {
    text += fmt::format("job \"{}\": after step {}\n", detail::printable(name), job.bookmark.steps);
    for (const auto& [reader, position] : job.bookmark.positions)
      text += fmt::format("  reader \"{}\" at [{}]\n", detail::printable(reader), fmt::join(position, ", "));
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    text += fmt::format("{:<{}}  {}{}\n", detail::printable(name), width, tensor.describe(),
                        tensor.parts.size() > 1 ? fmt::format(" in {} parts", tensor.parts.size()) : "");
  }
  return text;
}

CheckpointFormat format_to_write(const Arguments& arguments) {
  const auto given = arguments.last("--format");
  if (!given) {
    std::string extension = std::filesystem::path(arguments.files[1]).extension();
    std::ranges::transform(extension, extension.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    return extension == ".safetensors" ? CheckpointFormat::safetensors : CheckpointFormat::weir;
  }
  const auto* const found = std::ranges::find(checkpoint_formats, *given);
  if (found == checkpoint_formats.end())
    throw UsageError(
        fmt::format("--format must be one of {}, not \"{}\"", fmt::join(checkpoint_formats, ", "), *given));
  return static_cast<CheckpointFormat>(found - checkpoint_formats.begin());
}

void take_types_from(const Plan& plan, detail::StoredCheckpoint& checkpoint) {
  for (const detail::proto::Variable& variable : detail::proto_of(plan).variables()) {
    const auto found = checkpoint.tensors.find(variable.name());
    if (found == checkpoint.tensors.end()) continue;
    const Type type = detail::decode(variable.type());
    if (!found->second.fits(type.dtype, type.largest())) {
      detail::fail("\"{}\" is stored as {}, but the plan's variable is {}", variable.name(),
                   found->second.describe(), to_string(type));
    }
    found->second.assume_type(type.dtype, type.largest());
  }
}

std::string convert_checkpoint(const Arguments& arguments) {
  const CheckpointFormat format = format_to_write(arguments);
  detail::StoredCheckpoint from = detail::open_checkpoint(arguments.files[0]);
  for (auto [plan, end] = arguments.options.equal_range("--plan"); plan != end; ++plan)
    take_types_from(Plan::load(plan->second), from);

  detail::OutgoingCheckpoint to;
  if (format == CheckpointFormat::weir) to.jobs = from.jobs;
  const std::set<std::string> variables = from.variables();
  std::uint64_t bytes = 0;
  for (const auto& [name, tensor] : from.tensors) {
    if (format != CheckpointFormat::weir && !variables.contains(name)) continue;
    if (!tensor.has_type) {
      detail::fail(
          "{}: \"{}\" has no meta file to give its shape and type; pass --plan with a plan that has it",
          arguments.files[0], name);
    }
    const detail::Fetch fetch = [stored = &tensor](std::uint64_t first, std::span<std::byte> block) {
      stored->read(first, block);
      return block;
    };
    to.tensors[name] = {detail::Tiling(tensor.tiling.dtype(), tensor.tiling.shape()), {{.fetch = fetch}}};
    bytes += tensor.tiling.bytes();
  }
  detail::verify_checksums(from, available_cores());
  detail::write_checkpoint(arguments.files[1], format, to, available_cores());
  return fmt::format("{}: {} format, {}\n", detail::printable(arguments.files[1]), name_of(format),
                     amount_of(to.tensors.size(), bytes));
}

constexpr std::array convert_options{
    Option{"--format", "NAME", "weir, safetensors, oneflow or oneflow-legacy"},
    Option{"--plan", "FILE", "a saved plan, which gives a legacy checkpoint its shapes and types"},
};

constexpr std::array checkpoint_commands{
    Command{.name = "show",
            .summary = "Lists a checkpoint's tensors and bookmarks, and checks its checksums",
            .details = "Only weir's own format has bookmarks and checksums.",
            .operand = "CHECKPOINT",
            .run = show_checkpoint},
    Command{
        .name = "convert",
        .summary = "Copies a checkpoint into another format",
        .details =
            "Without --format, TO gets safetensors if its name ends so, and otherwise weir's own format.\n"
            "The other formats keep only the variables. OneFlow's need a new or empty folder.",
        .files = 2,
        .operand = "FROM TO",
        .options = convert_options,
        .run = convert_checkpoint},
};

}  // namespace

Command checkpoint_command() {
  return {
      .name = "checkpoint",
      .summary = "Shows or converts a checkpoint",
      .details = "Each reads a folder from Session::save, OneFlow or Hugging Face, or a safetensors file.",
      .commands = checkpoint_commands};
}

}  // namespace weir::tool
