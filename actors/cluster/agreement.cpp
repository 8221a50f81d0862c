#include <fmt/format.h>
#include <google/protobuf/util/message_differencer.h>
#include <xxhash.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <sstream>
#include <utility>

#include <weir/actors/cluster/agreement.hpp>
#include <weir/formats/text.hpp>
#include <weir/graph/plan/message.hpp>
#include <weir/graph/plan/print.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

proto::Plan without_local_choices(proto::Plan plan) {
  plan.clear_notes();
  for (proto::Stream& stream : *plan.mutable_streams()) {
    stream.set_threads(1);
    stream.clear_arena_bytes();
  }
  for (proto::Register& reg : *plan.mutable_registers()) reg.clear_offset();
  for (proto::Stage& stage : *plan.mutable_stages()) stage.clear_where();
  for (proto::Task& task : *plan.mutable_tasks()) {
    task.clear_temporaries();
    for (proto::Kernel& kernel : *task.mutable_kernels()) {
      kernel.clear_where();
      kernel.clear_workspace();
      for (auto* operands : {kernel.mutable_inputs(), kernel.mutable_outputs()}) {
        for (proto::Operand& operand : *operands) {
          if (operand.has_temporary()) operand.clear_temporary();
        }
      }
    }
  }
  return plan;
}

// The first rank whose word is not rank 0's.
std::optional<std::size_t> dissenter(const std::vector<std::string>& words) {
  const auto found = std::ranges::find_if(words, std::bind_front(std::not_equal_to(), words[0]));
  return found == words.end() ? std::nullopt : std::optional(found - words.begin());
}

std::string first_difference(const std::string& first, const std::string& other, std::size_t rank) {
  std::istringstream first_lines(first);
  std::istringstream other_lines(other);
  std::string first_line;
  std::string other_line;
  while (first_line == other_line && (first_lines || other_lines)) {
    first_line = other_line = "(nothing)";
    std::getline(first_lines, first_line);
    std::getline(other_lines, other_line);
  }
  // An order may be a very long line.
  constexpr std::size_t context = 60;
  const std::size_t same = std::ranges::mismatch(first_line, other_line).in1 - first_line.begin();
  const std::size_t start = same > 2 * context ? same - context : 0;
  const auto shown = [&](const std::string& line) {
    return (start > 0 ? "..." : "") + printable(line.substr(start, 3 * context));
  };
  return fmt::format("\n  rank 0: {}\n  rank {}: {}", shown(first_line), rank, shown(other_line));
}

// A plan's text is what users read, but it leaves some fields out, and its heading only sums up.
std::string describe_difference(Links& links, const std::string& bytes, std::size_t rank) {
  const bool is_asked = links.rank() == 0 || std::cmp_equal(links.rank(), rank);
  const std::vector<std::string> messages = links.gather(is_asked ? bytes : "");
  proto::Plan first;
  proto::Plan other;
  if (!first.ParseFromString(messages[0]) || !other.ParseFromString(messages[rank])) return {};
  const auto body_of = [](const proto::Plan& plan) {
    const std::string text = to_string(plan);
    return text.substr(text.find('\n'));
  };
  if (body_of(first) != body_of(other)) return first_difference(body_of(first), body_of(other), rank);
  std::string report;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&report);
    differencer.Compare(first, other);
  }
  return "\n  " + printable(report.substr(0, report.find('\n')));
}

}  // namespace

void expect_same_plans(Links& links, const std::vector<Plan>& plans, const ClusterOptions& options) {
  std::string setting = fmt::format("devices_per_process is {}\ncompare_feeds is {}\nit has {} jobs\n",
                                    options.devices_per_process, options.compare_feeds, plans.size());
  for (const Plan& plan : plans) setting += fmt::format("it has the job \"{}\"\n", printable(plan.name()));
  const std::vector<std::string> settings = links.gather(setting);
  if (const std::optional<std::size_t> rank = dissenter(settings)) {
    fail<RunError>(
        "the sessions of ranks 0 and {} differ; every process must give the same plans and options{}", *rank,
        first_difference(settings[0], settings[*rank], *rank));
  }

  for (const Plan& plan : plans) {
    const std::string bytes = without_local_choices(proto_of(plan)).SerializeAsString();
    const std::optional<std::size_t> rank =
        dissenter(links.gather(std::to_string(XXH3_64bits(bytes.data(), bytes.size()))));
    if (!rank) continue;
    fail<RunError>(
        "the plans of the job \"{}\" differ between ranks 0 and {}; run the same program, with the same "
        "arguments, in every process{}",
        plan.name(), *rank, describe_difference(links, bytes, *rank));
  }
}

}  // namespace weir::detail
