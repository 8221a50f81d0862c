#include <weir/actors/job_names.hpp>
#include <weir/actors/keeper.hpp>
#include <weir/actors/session.hpp>
#include <weir/register/fail.hpp>

namespace weir {

Session::Session(const Plan& plan, const SessionOptions& options) : Session(std::vector{plan}, options) {}

Session::Session(const std::vector<Plan>& plans, const SessionOptions& options)
    : keeper_(std::make_unique<detail::Keeper>(plans, options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

detail::Keeper& Session::keeper() const {
  if (!keeper_) detail::fail("a session was used after it was moved from");
  return *keeper_;
}

std::string_view Session::only_job() const {
  const std::vector<Plan>& plans = keeper().plans();
  if (plans.size() > 1)
    detail::fail("the session has several jobs, so name one of {}", detail::job_names(plans));
  return plans.front().name();
}

std::future<Tensors> Session::submit_to(std::string_view job, const Tensors& feeds) {
  return keeper().engine()->submit(job, feeds);
}

Tensors Session::run_step(std::string_view job, const Tensors& feeds) {
  return keeper().engine()->run(job, feeds);
}

void Session::start_trace(const TraceOptions& options) { keeper().engine()->monitor().start_trace(options); }
TraceOutcome Session::stop_trace() { return keeper().engine()->monitor().stop_trace(); }
Snapshot Session::snapshot() const { return keeper().engine()->monitor().snapshot(); }

void Session::start(std::string_view job) { keeper().engine()->start(job); }
void Session::run_to_end(std::string_view job) { keeper().engine()->run_to_end(job); }
bool Session::exchange(const detail::StageHandle& handle, void* parcel) {
  return keeper().engine()->doorway(handle).exchange(parcel);
}
void Session::close_inlet(const detail::StageHandle& handle) { keeper().engine()->doorway(handle).close(); }

Tensor Session::get(std::string_view variable) { return keeper().engine()->get(variable); }
void Session::set(std::string_view variable, const Tensor& value) { keeper().engine()->set(variable, value); }
std::vector<std::string> Session::variables() const { return keeper().resources().variable_names(); }
Bookmark Session::bookmark(std::string_view job) { return keeper().engine()->bookmark(job); }

void Session::save(const std::filesystem::path& path, const SaveOptions& options) {
  keeper().save(path, options);
}
std::future<void> Session::save_async(const std::filesystem::path& path, const SaveOptions& options) {
  return keeper().save_async(path, options);
}
LoadReport Session::load(const std::filesystem::path& path, const LoadOptions& options) {
  return keeper().load(path, options);
}

void Session::lead(const std::function<void()>& calls) {
  if (keeper().resources().sites().processes() == 1) {
    calls();
  } else {
    keeper().engine()->lead(calls);
  }
}

void Session::cancel() {
  if (const detail::Keeper::Lease engine = keeper().engine()) engine->cancel();
}
std::size_t Session::memory_bytes() const { return keeper().resources().memory_bytes(); }

}  // namespace weir
