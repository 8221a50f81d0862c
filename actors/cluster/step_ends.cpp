#include <utility>

#include <weir/actors/cluster/step_ends.hpp>
#include <weir/register/wire.hpp>

namespace weir::detail {

StepEnds::StepEnds(Links& links, OnFinished on_finished)
    : links_(links),
      on_finished_(std::move(on_finished)),
      channel_(links.add(this)),
      finished_(links.size()) {}

void StepEnds::finish_here(Tensors results, const Tensors& on_host) {
  links_.post_to_others(channel_, to_wire(on_host));
  finish(links_.rank(), std::move(results));
}

void StepEnds::on_word(int from, std::string word) { finish(from, tensors_from_wire(word)); }

void StepEnds::finish(int process, Tensors results) {
  const std::lock_guard lock(mutex_);
  const auto ahead = static_cast<std::size_t>(finished_[process]++ - ended_);
  if (ahead == pending_.size()) pending_.emplace_back();
  Pending& step = pending_[ahead];
  step.results.merge(results);
  if (++step.processes < links_.size()) return;
  on_finished_(ended_++, std::move(step.results));
  pending_.pop_front();
}

}  // namespace weir::detail
