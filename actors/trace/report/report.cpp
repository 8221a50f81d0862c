#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/report/blank_page.hpp>
#include <weir/actors/trace/report/history.hpp>
#include <weir/actors/trace/report/report.hpp>
#include <weir/formats/text.hpp>

namespace weir::detail::trace {
namespace {

template <class Items, class ToJson>
std::string json_array(const Items& items, ToJson item_json) {
  std::string text = "[";
  for (const auto& item : items) {
    if (text.size() > 1) text += ',';
    text += item_json(item);
  }
  return text + ']';
}

std::string job_json(const Job& job) { return json_string(job.name()); }

std::string host_json(const Host& host) {
  return fmt::format(R"({{"name":{},"kind":"{}","threads":{}}})", json_string(host.name()),
                     Host::Kind_Name(host.kind()), host.threads());
}

std::string register_json(const Register& reg) {
  return fmt::format(R"({{"name":{},"kind":"{}","depth":{},"is_pinned":{},"slot_bytes":{}}})",
                     json_string(reg.name()), Register::Kind_Name(reg.kind()), reg.depth(),
                     reg.depth_is_pinned(), reg.slot_bytes());
}

std::string port_json(const Port& port) { return std::to_string(port.reg()); }

std::string kernel_json(const Kernel& kernel) { return json_string(kernel.signature()); }

std::string node_json(const Node& node) {
  return fmt::format(
      R"({{"kind":"{}","job":{},"host":{},"firings_per_step":{},"inputs":{},"outputs":{},"kernels":{}}})",
      Node::Kind_Name(node.kind()), node.job(), node.host(), node.firings_per_step(),
      json_array(node.inputs(), port_json), json_array(node.outputs(), port_json),
      json_array(node.kernels(), kernel_json));
}

std::string network_json(const Header& header) {
  return fmt::format(R"({{"jobs":{},"hosts":{},"registers":{},"nodes":{},"planned_bytes":{}}})",
                     json_array(header.jobs(), job_json), json_array(header.hosts(), host_json),
                     json_array(header.registers(), register_json), json_array(header.nodes(), node_json),
                     header.planned_bytes());
}

std::uint64_t peak_resident_bytes(const Recording& recording) {
  if (recording.memory.empty()) return 0;
  return std::ranges::max(recording.memory, {}, &Recording::MemorySample::resident_bytes).resident_bytes;
}

}  // namespace

std::string report_html(const Recording& recording) {
  Analysis analysis = measure(recording);
  advise(recording, analysis);

  // Names reach the page only in this JSON, whose strings hold no '<' that could end its element.
  constexpr std::string_view gap = "@data@";
  const std::string_view page = blank_page();
  const std::size_t at = page.find(gap);
  return fmt::format(R"({}{{"file":{},"peak_resident_bytes":{},"summary":{},"network":{},"history":{}}}{})",
                     page.substr(0, at), json_string(printable(recording.path().filename().string())),
                     peak_resident_bytes(recording), to_json(analysis.summary),
                     network_json(recording.header), history_json(recording, analysis),
                     page.substr(at + gap.size()));
}

}  // namespace weir::detail::trace
