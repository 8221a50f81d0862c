#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <weir/register/device.hpp>

namespace weir {

class Plan;

namespace detail {
struct Callables;
namespace proto {
class Plan;
}  // namespace proto

Plan make_plan(std::shared_ptr<const proto::Plan> message, std::shared_ptr<const Callables> callables);
const proto::Plan& proto_of(const Plan& plan);
const Callables& callables_of(const Plan& plan);
}  // namespace detail

struct Operator;

enum class PlanFormat : std::uint8_t { binary, text };

/// A compiled job, proved free of deadlock. Immutable, cheap to copy, and safe to share between threads
/// and sessions.
class Plan {
 public:
  /// Reads a saved plan of either format, gzipped or not, and verifies and proves it again. Throws
  /// `FormatError`, naming the file, if it cannot be read or fails a check. A session runs the plan only if
  /// it has no stages, and `operators` has all of its custom operators.
  static Plan load(const std::filesystem::path& path);
  static Plan load(const std::filesystem::path& path,
                   const std::map<std::string, Operator, std::less<>>& operators);

  /// Replaces the file all at once or not at all. Throws `Error` with the path and the cause.
  void save(const std::filesystem::path& path, PlanFormat format = PlanFormat::binary) const;

  /// The job's name.
  const std::string& name() const;

  /// All the tensor memory that a session needs for it: variables, optimizer state, registers and
  /// workspaces. Feeds and results belong to the caller and are not counted. For a flow it counts
  /// the slots, and not what the items in them point to.
  std::size_t memory_bytes() const;
  /// The part of it that is for the tensors of one device.
  std::size_t memory_bytes(Device device) const;
  /// The bytes that conversions move from one device to another, in a step of a full batch. Stages on lone
  /// CPUs read each other's registers, which is no conversion and does not count, even across processes.
  std::size_t traffic_bytes() const;

  /// The slots of a stage's output, or of a register by its name in the printed plan. Throws `Error` if there
  /// is none.
  int depth(std::string_view name) const;

 private:
  friend Plan detail::make_plan(std::shared_ptr<const detail::proto::Plan> message,
                                std::shared_ptr<const detail::Callables> callables);
  friend const detail::proto::Plan& detail::proto_of(const Plan& plan);
  friend const detail::Callables& detail::callables_of(const Plan& plan);

  Plan() = default;

  std::shared_ptr<const detail::proto::Plan> message_;
  std::shared_ptr<const detail::Callables> callables_;
};

/// The notes, the streams with their orders, the tasks with their kernels, and the registers.
std::string to_string(const Plan& plan);
std::ostream& operator<<(std::ostream& out, const Plan& plan);

}  // namespace weir
