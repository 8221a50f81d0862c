#pragma once

#include <weir/weir.hpp>

namespace support {

/// Each step adds 1 to every element of "w", and gives as "stale" what they were two steps before. In
/// quarters, four devices have two blocks of rows and two of columns.
inline weir::Plan tally_plan(std::int64_t rows = 2, bool in_quarters = false) {
  weir::Job job("tally");
  std::vector<weir::Sbp> layout;
  if (in_quarters) {
    job.on(weir::cpu({0, 1, 2, 3}).mesh({2, 2}));
    layout = {weir::sbp::split(0), weir::sbp::split(1)};
  }
  const weir::Ssp w = weir::ssp(job.variable("w", {rows, 3}, weir::init::constant(0), {.sbp = layout}), 3);
  weir::assign(w.ref, w.ref + 1.0);
  job.output("stale", weir::max(w.value));
  return weir::compile(job);
}

/// After step n, counted from 1, the reader "read" is at {10 n, -1}.
inline float tally_step(weir::Session& session) {
  weir::Tensors feeds;
  weir::set_position(feeds, "read", {10 * (session.bookmark().steps + 1), -1});
  return session.run(feeds).at("stale").item<float>();
}

}  // namespace support
