#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <weir/actors/devices.hpp>
#include <weir/actors/variable.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/deployment.hpp>

namespace weir::detail {

/// The variable that a ring holds, or whose past versions it does, or else null.
const proto::Variable* variable_in(const proto::Plan& plan, const Deployment::Ring& ring);

/// What the jobs of a session share: the devices, and the variables.
class Resources {
 public:
  /// Throws `RunError` if the plans would not fit in memory, before it allocates any. Among several processes
  /// it needs `links`, to find out which GPUs are its own.
  Resources(const std::vector<Plan>& plans, std::unique_ptr<Backend> cpu, const Sites& sites = {},
            Links* links = nullptr);

  Devices& devices() { return devices_; }
  const Sites& sites() const { return membership_.sites; }
  /// Those of the current engine. Null in a lone process.
  Links* links() const { return membership_.links; }
  void set_links(Links* links) { membership_.links = links; }
  /// In this process.
  std::size_t memory_bytes() const { return memory_bytes_; }

  /// Throws `Error` for an unknown name.
  Variable& variable(std::string_view name);
  /// What a ring of a variable, or of its history, is filled from in one process.
  Variable::Copy& copy_behind(const proto::Plan& plan, const Deployment::Ring& ring, int process);
  std::vector<std::string> variable_names() const;

  /// Throws `Error` unless the variable can be set to the value.
  void expect_fit(std::string_view name, const Tensor& value);

 private:
  void declare(const proto::Plan& plan, const Deployment& deployment,
               std::map<std::string, Attributes>& initializers);
  void expect_room(const std::vector<Plan>& plans, std::int64_t extra_bytes);

  Devices devices_;
  Membership membership_;
  std::map<std::string, Variable, std::less<>> variables_;
  std::size_t memory_bytes_ = 0;
};

}  // namespace weir::detail
