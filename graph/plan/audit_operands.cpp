#include <algorithm>
#include <set>

#include <weir/graph/plan/audit.hpp>

namespace weir::detail {
namespace {

// A number of elements, as a product that a reshape leaves as it is. Equal volumes are equal at every moment,
// which comparing the largest sizes would not show for short batches and uneven pieces.
class Volume {
 public:
  explicit Volume(const Type& type, std::int64_t times = 1) : dtype_(type.dtype), factor_(times) {
    for (const Extent& extent : type.axes) {
      const std::int64_t constant = extent.is_fixed() ? extent.largest() : extent.unit;
      expect(!__builtin_mul_overflow(factor_, constant, &factor_), "an operand is too large");
      if (extent.is_fixed()) continue;
      std::vector<std::int64_t> rows{extent.batch ? -1 : extent.rows};
      for (const Cut& cut : extent.cuts)
        rows.insert(rows.end(),
                    {cut.mesh_axis ? -static_cast<std::int64_t>(*cut.mesh_axis) : cut.outer, cut.count});
      varying_.insert(std::move(rows));
    }
    if (factor_ == 0) varying_.clear();
  }

  bool operator==(const Volume&) const = default;

 private:
  DType dtype_;
  std::int64_t factor_;
  std::multiset<std::vector<std::int64_t>> varying_;
};

// All the pieces together, as the runtime lays them side by side.
Volume whole_of(const proto::Slice& slice) {
  Type piece = decode(slice.piece());
  std::vector<Cut>& cuts = piece.axes[0].cuts;
  if (cuts.empty() || cuts.back() != decode(slice.cut())) return Volume(piece, slice.cut().count());
  cuts.pop_back();
  return Volume(piece);
}

// Follows what a task's buffers hold from kernel to kernel.
class OperandAudit {
 public:
  OperandAudit(const proto::Plan& plan, const proto::Task& task)
      : plan_(plan), task_(task), temporaries_(task.temporaries_size()) {}

  void run() {
    for (const proto::Kernel& kernel : task_.kernels())
      checking("the kernel", kernel.name(), [&] { audit(kernel); });
    expect(std::ssize(written_ports_) == task_.outputs_size(), "it leaves an output unwritten");
    for (const int workspace : workspaces_)
      expect(!temporaries_[workspace], "a workspace is also an operand");
  }

 private:
  void audit(const proto::Kernel& kernel) {
    for (const proto::Operand& operand : kernel.inputs()) read(operand);
    for (const proto::Operand& operand : kernel.outputs()) write(operand);
    for (const proto::Cut& cut : kernel.accumulates()) {
      expect_divides(cut);
      expect(!kernel.outputs().empty() && kernel.outputs(0).has_output(), "it can only add to a register");
    }
    if (!kernel.has_workspace()) return;
    expect(
        within(kernel.workspace(), task_.temporaries_size()) && workspaces_.insert(kernel.workspace()).second,
        "its workspace is not a temporary of its own");
  }

  void read(const proto::Operand& operand) const {
    expect_cuts_divide(operand);
    if (operand.has_temporary()) {
      expect(temporaries_[operand.temporary()].has_value(), "it reads a temporary before that is written");
      expect_fills(operand, *temporaries_[operand.temporary()]);
    } else if (operand.has_input() || operand.has_output()) {
      const proto::Register& reg = register_of(operand);
      expect(operand.has_input() || reg.kind() == proto::Register::VARIABLE ||
                 written_ports_.contains(operand.output()),
             "it reads \"{}\" before that is written", reg.name());
      expect_fills(operand, Volume(decode(reg.type())));
    } else {
      expect(operand.slices().empty(), "it slices a mere shape");
    }
  }

  void write(const proto::Operand& operand) {
    expect_cuts_divide(operand);
    if (operand.has_temporary()) {
      expect(operand.slices().empty(), "it writes only a slice of a temporary");
      temporaries_[operand.temporary()].emplace(decode(operand.type()));
    } else {
      expect_fills(operand, Volume(decode(register_of(operand).type())));
      written_ports_.insert(operand.output());
    }
  }

  const proto::Register& register_of(const proto::Operand& operand) const {
    const proto::Port& port = port_of(task_, operand);
    expect(port.reg() != step_register, "the register of the steps has no memory");
    return plan_.registers(port.reg());
  }

  static void expect_fills(const proto::Operand& operand, Volume room) {
    for (const proto::Slice& slice : operand.slices()) {
      expect(whole_of(slice) == room, "its slices do not add up to their buffer");
      room = Volume(decode(slice.piece()));
    }
    const Type type = decode(operand.type());
    if (Volume(type) != room)
      fail<CompileError>("the operand {} is not what its buffer holds", to_string(type));
  }

  void expect_divides(const proto::Cut& cut) const {
    expect(cut.has_mesh_axis() || task_.firings() % (cut.outer() * cut.count()) == 0,
           "{} x {} pieces do not divide {} firings", cut.outer(), cut.count(), task_.firings());
  }

  void expect_cuts_divide(const proto::Type& type) const {
    for (const proto::Extent& axis : type.axes()) {
      for (const proto::Cut& cut : axis.cuts()) expect_divides(cut);
    }
  }

  void expect_cuts_divide(const proto::Operand& operand) const {
    expect_cuts_divide(operand.type());
    for (const proto::Slice& slice : operand.slices()) {
      expect_divides(slice.cut());
      expect_cuts_divide(slice.piece());
    }
  }

  const proto::Plan& plan_;
  const proto::Task& task_;
  std::vector<std::optional<Volume>> temporaries_;
  std::set<int> written_ports_;
  std::set<int> workspaces_;
};

}  // namespace

void audit_operands(const proto::Plan& plan) {
  for (const proto::Task& task : plan.tasks())
    checking("the task", task.name(), [&] { OperandAudit(plan, task).run(); });
}

}  // namespace weir::detail
