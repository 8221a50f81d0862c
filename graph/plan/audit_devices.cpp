#include <algorithm>

#include <weir/boxing/route.hpp>
#include <weir/graph/plan/audit.hpp>
#include <weir/graph/transfer.hpp>

namespace weir::detail {
namespace {

class DeviceAudit {
 public:
  DeviceAudit(const proto::Plan& plan, const proto::Task& task)
      : plan_(plan),
        task_(task),
        stream_(plan.streams(task.stream())),
        here_(placement_of(stream_)),
        is_exchange_(is_exchange(plan, task)) {}

  void run() const {
    expect(is_exchange_ || stream_.kind() == proto::Stream::COMPUTE,
           "only conversions between devices can run on its stream");
    for (const proto::Kernel& kernel : task_.kernels())
      checking("the kernel", kernel.name(), [&] { audit(kernel); });
  }

 private:
  void audit(const proto::Kernel& kernel) const {
    if (kernel.has_conversion()) {
      audit_conversion(kernel);
      return;
    }
    expect(!is_exchange_, "it shares a task with a conversion between devices");
    expect(!kernel.has_result() || (here_.size() == 1 && kernel.on_device() != is_on_cpu(here_)),
           "a result must come from one device");
    for (const proto::Operand& operand : kernel.inputs()) expect_on(operand, here_);
    for (const proto::Operand& operand : kernel.outputs()) expect_on(operand, here_);
  }

  void audit_conversion(const proto::Kernel& kernel) const {
    expect(kernel.inputs_size() == 1 && kernel.outputs_size() == 1 && !kernel.has_result() &&
               !kernel.is_custom(),
           "a conversion takes one operand and gives one");
    const proto::Operand& source = kernel.inputs(0);
    const proto::Operand& target = kernel.outputs(0);
    const Conversion conversion = conversion_of(plan_, kernel);
    const Type whole = decode(kernel.conversion().whole());
    for (const Extent& extent : whole.axes) {
      expect(std::ranges::none_of(extent.cuts, [](const Cut& cut) { return cut.mesh_axis.has_value(); }),
             "its whole is a shard");
    }
    expect(decode(source.type()) == shard_of(whole, conversion.from()) &&
               decode(target.type()) == shard_of(whole, conversion.to()),
           "its operands are not the shards of {}", to_string(whole));
    expect(source.place_case() != proto::Operand::PLACE_NOT_SET, "its source has no buffer");
    expect(!source.has_temporary() || !target.has_temporary() || source.temporary() != target.temporary(),
           "it cannot work in place");
    expect(!source.has_output() || !target.has_output() || source.output() != target.output(),
           "it cannot work in place");
    expect((conversion.collective() != Collective::local) == is_exchange_,
           "it shares a task with another kind of work");
    expect(!is_exchange_ ||
               (source.has_input() && target.has_output() && task_.outputs(target.output()).phases() == 1 &&
                register_of(target).initial_tokens() == 0),
           "it must go from one register to another");
    expect_on(source, conversion.from().placement);
    expect_on(target, conversion.to().placement);
    expect_possible(conversion, whole);
  }

  void expect_possible(const Conversion& conversion, const Type& whole) const {
    const Placement& from = conversion.from().placement;
    const Placement& to = conversion.to().placement;
    const bool leaves_gpu = !is_on_cpu(from) && is_on_cpu(to);
    const bool copies_in = stream_.kind() == proto::Stream::COPY_IN;
    expect(here_ == (leaves_gpu ? from : to) && leaves_gpu == (stream_.kind() == proto::Stream::COPY_OUT) &&
               (copies_in ? from != to : is_on_cpu(to) || !is_on_cpu(from)),
           "it is on the wrong stream");
    expect((is_on_cpu(from) && is_on_cpu(to)) ||
               route(conversion.from(), conversion.to(), whole.largest()).size() == 1,
           "GPUs cannot do it in one step");
  }

  const proto::Register& register_of(const proto::Operand& operand) const {
    return plan_.registers(port_of(task_, operand).reg());
  }

  // Any CPU device can read what is in the host's memory.
  void expect_on(const proto::Operand& operand, const Placement& placement) const {
    if (!operand.has_input() && !operand.has_output()) return;
    const proto::Register& reg = register_of(operand);
    const proto::Stream& stream = plan_.streams(reg.stream());
    const Placement home =
        stream.kind() == proto::Stream::COPY_OUT ? Placement(Device{}) : placement_of(stream);
    const bool is_shared = is_host(home) && (operand.has_input() ? is_on_cpu(placement) : is_host(placement));
    expect(home == placement || is_shared, "\"{}\" is on {}, and not on {}", reg.name(), to_string(home),
           to_string(placement));
  }

  const proto::Plan& plan_;
  const proto::Task& task_;
  const proto::Stream& stream_;
  Placement here_;
  bool is_exchange_;
};

}  // namespace

void audit_devices(const proto::Plan& plan) {
  for (const proto::Task& task : plan.tasks())
    checking("the task", task.name(), [&] { DeviceAudit(plan, task).run(); });
}

}  // namespace weir::detail
