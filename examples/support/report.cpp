#include "support/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>

#include "support/utf8.hpp"

namespace example {
namespace {

// getrusage would also count the peak of the program that started this one.
std::size_t status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":")) return std::stoul(line.substr(field.size() + 1)) * 1024;
  }
  return 0;
}

double mib(std::size_t bytes) { return static_cast<double>(bytes) / (1024 * 1024); }

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{:.6g}", value) : "null"; }

std::string json_text(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : printable(bytes)) {
    if (byte == '\n' || byte == '\t') {
      text += byte == '\n' ? "\\n" : "\\t";
      continue;
    }
    if (byte == '"' || byte == '\\') text += '\\';
    text += byte;
  }
  return text + '"';
}

}  // namespace

std::size_t private_bytes() { return status_bytes("RssAnon"); }

std::size_t private_bytes_since(std::size_t before) { return std::max(private_bytes(), before) - before; }

void print(const Report& report, bool json) {
  const double peak = mib(status_bytes("VmHWM"));
  if (report.accuracy) fmt::print("test accuracy  {:.2f}%\n", 100 * *report.accuracy);
  if (report.ms_per_step > 0)
    fmt::print("speed          {:.2f} ms a step, {:.0f} samples a second\n", report.ms_per_step,
               1000 * static_cast<double>(report.batch) / report.ms_per_step);
  fmt::print(
      "memory         {:.1f} MiB planned, {:.1f} MiB taken; {:.1f} MiB at the peak, with code and data\n",
      mib(report.planned_bytes), mib(report.session_bytes), peak);
  if (!json) return;
  fmt::print(
      R"({{"ms_per_step": {}, "loss": {}, "planned_mib": {}, "session_mib": {}, "peak_rss_mib": {}{}{}}})"
      "\n",
      json_number(report.ms_per_step), json_number(report.loss), json_number(mib(report.planned_bytes)),
      json_number(mib(report.session_bytes)), json_number(peak),
      report.accuracy ? ", \"accuracy\": " + json_number(*report.accuracy) : "",
      report.sample ? ", \"sample\": " + json_text(*report.sample) : "");
}

}  // namespace example
