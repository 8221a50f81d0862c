#include <fmt/format.h>

#include <cmath>
#include <concepts>

#include <weir/actors/trace.hpp>
#include <weir/formats/text.hpp>

namespace weir {
namespace {

using Summary = TraceSummary;

// A value, as its JSON text.
struct Json {
  using Members = std::initializer_list<std::pair<std::string_view, Json>>;

  static std::string object(Members members) {
    std::vector<std::string> parts;
    for (const auto& [name, value] : members) parts.push_back(fmt::format("\"{}\": {}", name, value.text));
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
  }

  Json(const std::string& value) : text(detail::json_string(value)) {}
  Json(std::string_view value) : text(detail::json_string(value)) {}
  Json(std::integral auto value) : text(std::to_string(value)) {}
  Json(double value) : text(std::isfinite(value) ? fmt::format("{:.12g}", value) : "null") {}

  template <class T>
  Json(const std::vector<T>& values) {
    for (const T& value : values) text += (text.empty() ? "" : ", ") + Json(value).text;
    text = "[" + text + "]";
  }

  template <class T>
  Json(const std::map<std::string, T>& values) {
    for (const auto& [name, value] : values)
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", Json(name).text, Json(value).text);
    text = "{" + text + "}";
  }

  Json(const Summary::Spread& of)
      : text(
            object({{"mean", of.mean}, {"p50", of.p50}, {"p90", of.p90}, {"p99", of.p99}, {"max", of.max}})) {
  }
  Json(const Summary::Wait& of)
      : text(object({{"cause", to_string(of.cause)}, {"on", of.on}, {"seconds", of.seconds}})) {}
  Json(const Summary::Actor& of)
      : text(object({{"name", of.name},
                     {"where", of.where},
                     {"stream", of.stream},
                     {"replicas", of.replicas},
                     {"firings", of.firings},
                     {"busy_seconds", of.busy_seconds},
                     {"transfer_seconds", of.transfer_seconds},
                     {"firing", of.firing},
                     {"waits", of.waits}})) {}
  Json(const Summary::Stream& of)
      : text(object({{"name", of.name},
                     {"threads", of.threads},
                     {"busy_seconds", of.busy_seconds},
                     {"transfer_seconds", of.transfer_seconds},
                     {"bubble", of.bubble}})) {}
  Json(const Summary::Register& of)
      : text(object({{"name", of.name},
                     {"depth", of.depth},
                     {"mean_occupancy", of.mean_occupancy},
                     {"peak_occupancy", of.peak_occupancy}})) {}
  Json(const Summary::Latency& of) : text(object({{"name", of.name}, {"seconds", of.seconds}})) {}
  Json(const Summary::Share& of)
      : text(object({{"name", of.name}, {"count", of.count}, {"seconds", of.seconds}})) {}
  Json(const Summary::CriticalPath& of)
      : text(
            object({{"actors", of.actors}, {"handover_seconds", of.handover_seconds}, {"links", of.links}})) {
  }
  Json(const WhatIf& of)
      : text(object({{"depths", of.depths},
                     {"replicas", of.replicas},
                     {"speedups", of.speedups},
                     {"cores", of.cores},
                     {"processes", of.processes},
                     {"bandwidth", of.bandwidth},
                     {"latency", of.latency.value_or(NAN)},
                     {"item_bytes", of.item_bytes}})) {}
  Json(const Prediction& of)
      : text(object(
            {{"seconds", of.seconds}, {"speedup", of.speedup}, {"replayed_share", of.replayed_share}})) {}
  Json(const Summary::Advice& of)
      : text(object({{"text", of.text}, {"change", of.change}, {"prediction", of.prediction}})) {}

  std::string text;
};

}  // namespace

std::string to_json(const TraceSummary& summary) {
  return Json::object({{"wall_seconds", summary.wall_seconds},
                       {"firings", summary.firings},
                       {"dropped_firings", summary.dropped_firings},
                       {"defect", summary.defect},
                       {"caveat", summary.caveat},
                       {"replayed_share", summary.replayed_share},
                       {"bottleneck", summary.bottleneck},
                       {"limit", to_string(summary.limit)},
                       {"verdict", summary.verdict},
                       {"advice", summary.advice},
                       {"actors", summary.actors},
                       {"streams", summary.streams},
                       {"registers", summary.registers},
                       {"latencies", summary.latencies},
                       {"critical_path", summary.critical_path},
                       {"ranges", summary.ranges},
                       {"kernels", summary.kernels}});
}

}  // namespace weir
