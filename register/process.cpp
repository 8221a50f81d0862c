#include <weir/register/launcher.hpp>
#include <weir/register/process.hpp>

namespace weir {

Process this_process() { return detail::find_job_start().process; }

}  // namespace weir
