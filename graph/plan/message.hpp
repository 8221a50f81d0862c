#pragma once

#include <optional>
#include <vector>

#include <weir/boxing/conversion.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/plan/net.hpp>
#include <weir/graph/plan/plan.pb.h>
#include <weir/graph/type.hpp>
#include <weir/kernels/kernel.hpp>
#include <weir/register/device.hpp>

/// The plan's protobuf message, and conversions between its parts and the library's own types.
namespace weir::detail {

inline constexpr std::uint32_t plan_version = 1;
/// The register of kind `STEP`, which is also every task's first input.
inline constexpr int step_register = 0;

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::vector<const proto::Plan*> protos_of(const std::vector<Plan>& plans);

proto::Cut encode(const Cut& cut);
proto::Type encode(const Type& type);
Repeated<proto::Attribute> encode(const Attributes& attributes);

Cut decode(const proto::Cut& message);
Type decode(const proto::Type& message);
Attributes decode(const Repeated<proto::Attribute>& message);
proto::Device encode(Device device);
Device decode(const proto::Device& message);
Repeated<proto::Layout> encode(const std::vector<Layout>& layouts);
std::vector<Layout> decode(const Repeated<proto::Layout>& message);
void set_placement(proto::Stream& stream, const Placement& placement);
Placement placement_of(const proto::Stream& stream);
/// The number of its devices.
inline std::size_t width_of(const proto::Stream& stream) {
  return stream.has_mesh() ? stream.mesh().devices_size() : 1;
}
/// Its first device.
Device device_of(const proto::Stream& stream);
/// Such as "cpu:0-3" or "cuda:1 copy-in".
std::string name_of(const Placement& placement, proto::Stream::Kind kind);
Distribution distribution_of(const proto::Plan& plan, const proto::Variable& variable);
Conversion conversion_of(const proto::Plan& plan, const proto::Kernel& kernel);
KernelSpec kernel_spec(const proto::Kernel& kernel, int threads, Device device);

/// The port of an operand that is one of its task's inputs or outputs.
inline const proto::Port& port_of(const proto::Task& task, const proto::Operand& operand) {
  return operand.has_input() ? task.inputs(operand.input()) : task.outputs(operand.output());
}

/// Whether it is a bucket of conversions between devices.
bool is_exchange(const proto::Plan& plan, const proto::Task& task);
/// Whether it is such a bucket that all its devices enqueue together, through NCCL.
bool is_gang(const proto::Plan& plan, const proto::Task& task);

/// Rounds up to `memory_alignment`.
std::int64_t aligned(std::int64_t bytes);
/// The memory that a register has in its stream's arena.
std::int64_t arena_bytes(const proto::Register& reg);

struct Wiring {
  std::optional<Endpoint> producer;  ///< None where the session produces the tokens.
  std::vector<Endpoint> consumers;
};

/// For each register.
std::vector<Wiring> wiring_of(const proto::Plan& plan);

}  // namespace weir::detail
