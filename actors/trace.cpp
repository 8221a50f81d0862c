#include <weir/actors/trace.hpp>
#include <weir/actors/trace/analysis.hpp>
#include <weir/actors/trace/pieces.hpp>
#include <weir/actors/trace/predictor.hpp>
#include <weir/actors/trace/report/report.hpp>
#include <weir/actors/trace/writer.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/register/fail.hpp>

namespace weir {
namespace {

void expect_other_file(const detail::trace::Recording& recording, const std::filesystem::path& path,
                       std::string_view what) {
  for (const std::filesystem::path& source : recording.paths) {
    if (std::error_code missing; std::filesystem::equivalent(path, source, missing))
      detail::fail("{}: cannot write {}: that is the trace itself", path.string(), what);
  }
}

}  // namespace

Trace::Trace(std::shared_ptr<const detail::trace::Recording> recording) : recording_(std::move(recording)) {}

Trace Trace::load(const std::filesystem::path& path) {
  return Trace(std::make_shared<const detail::trace::Recording>(detail::trace::read_with_siblings(path)));
}

Trace Trace::merge(const std::vector<std::filesystem::path>& paths) {
  return Trace(std::make_shared<const detail::trace::Recording>(detail::trace::read_pieces(paths)));
}

TraceSummary Trace::summary() const {
  detail::trace::Analysis analysis = measure(*recording_);
  advise(*recording_, analysis);
  return std::move(analysis.summary);
}

Prediction Trace::whatif(const WhatIf& change) const {
  const std::optional<Prediction> prediction = detail::trace::Predictor(*recording_).predict(change);
  if (!prediction) detail::fail("with that change the run would deadlock; try deeper registers");
  return *prediction;
}

Costs Trace::costs() const { return costs_of(*recording_); }

std::vector<Plan> Trace::plans() const { return plans_of(*recording_); }

void Trace::save(const std::filesystem::path& path) const {
  expect_other_file(*recording_, path, "the copy");
  write_recording(*recording_, path);
}

void Trace::write_report(const std::filesystem::path& path) const {
  expect_other_file(*recording_, path, "the report");
  const std::string page = report_html(*recording_);
  detail::replace_file(path, [&](const detail::RawFile& file) { file.write(0, page); });
}

}  // namespace weir
