#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <weir/actors/bound_conversion.hpp>
#include <weir/graph/plan/callables.hpp>
#include <weir/kernels/cuda/gpu_backend.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

// Enough for every slot and micro-batch of a task in steady state. Other firings are launched one by one.
constexpr std::size_t most_recordings = 256;

std::unique_ptr<Kernel> kernel_for(const Work::Setting& setting, int number) {
  const Plan& plan = setting.plan;
  const proto::Task& owner = proto_of(plan).tasks(setting.task);
  const proto::Kernel& message = owner.kernels(number);
  const KernelSpec spec =
      kernel_spec(message, proto_of(plan).streams(owner.stream()).threads(), setting.parties[0].device);
  if (!message.is_custom()) return setting.backend.make_kernel(spec);
  const auto factory = callables_of(plan).kernels.find({setting.task, number});
  if (factory != callables_of(plan).kernels.end()) return factory->second(spec);
  fail(R"(the plan "{}" has only the name of the operator "{}", and not its kernel)", plan.name(),
       message.name());
}

class KernelList final : public Work {
 public:
  explicit KernelList(const Setting& setting)
      : task_(proto_of(setting.plan).tasks(setting.task)),
        backend_(setting.backend),
        party_(setting.parties[0]),
        rank_(setting.rank),
        coordinates_(coordinates_of(placement_of(proto_of(setting.plan).streams(task_.stream())), rank_)) {
    for (int number = 0; number < task_.kernels_size(); ++number) add_entry(setting, number);
    // The user's code may count its calls, and a result is new memory each time.
    const auto must_be_called = [](const proto::Kernel& kernel) {
      return kernel.is_custom() || kernel.has_result();
    };
    const bool is_one_copy = entries_.size() == 1 && entries_[0].conversion;
    records_ = !party_.device.is_cpu() && !proto_of(setting.plan).avoids_graphs() && !is_one_copy &&
               task_.kind() != proto::Task::CONSTANTS &&
               std::ranges::none_of(task_.kernels(), must_be_called);
  }

  void run(const HeldSlots& slots, Step& step, std::int64_t firing, Stopwatch* stopwatch) override {
    const Moment moment{step.batch_rows, firing, task_.firings(), coordinates_};
    for (Entry& entry : entries_) bind(entry, slots, moment);
    if (Recording* recording = records_ && !stopwatch ? recording_for(step) : nullptr) {
      current_ = nullptr;
      recording->replay();
    } else {
      launch_all(step, stopwatch);
    }
  }

  std::string describe_current() const override {
    if (current_ == nullptr) return "its start";
    return fmt::format("{} ({})", current_->has_result() ? "output" : current_->name(), current_->where());
  }

 private:
  struct Entry {
    const proto::Kernel* message = nullptr;
    std::unique_ptr<Kernel> kernel;
    std::vector<BoundOperand> operands;  // The inputs, then the outputs.
    std::vector<Cut> accumulates;
    std::byte* workspace = nullptr;
    std::unique_ptr<BoundConversion> conversion;  // One that needs no other device.

    // Of the current firing.
    std::vector<Region> regions;
    bool adds = false;
    Exchange exchange;
  };

  void add_entry(const Setting& setting, int number) {
    const proto::Kernel& message = task_.kernels(number);
    std::byte* const arena = setting.arenas[0];
    Entry& entry = entries_.emplace_back(Entry{.message = &message});
    if (message.has_conversion()) {
      entry.conversion = std::make_unique<BoundConversion>(setting, message);
    } else if (!message.has_result()) {
      entry.kernel = kernel_for(setting, number);
    }
    for (const auto* operands : {&message.inputs(), &message.outputs()}) {
      for (const proto::Operand& operand : *operands) {
        const Type& type = entry.operands.emplace_back(operand, task_, arena).type();
        entry.regions.push_back({.shape = type.largest(), .dtype = type.dtype});
      }
    }
    for (const proto::Cut& cut : message.accumulates()) entry.accumulates.push_back(decode(cut));
    if (message.has_workspace()) entry.workspace = arena + task_.temporaries(message.workspace()).offset();
  }

  void bind(Entry& entry, const HeldSlots& slots, const Moment& moment) const {
    for (std::size_t i = 0; i < entry.operands.size(); ++i) {
      const BoundOperand& operand = entry.operands[i];
      entry.regions[i].data = operand.address(slots, rank_, moment);
      if (!operand.type().is_fixed()) entry.regions[i].shape = shape_at(operand.type(), moment);
    }
    entry.adds =
        std::ranges::any_of(entry.accumulates, [&](const Cut& cut) { return index_at(cut, moment) > 0; });
    if (entry.conversion) entry.conversion->bind(entry.exchange, slots, moment);
  }

  // A firing is captured the second time that it comes with the same memory and shapes.
  Recording* recording_for(Step& step) {
    key_.clear();
    for (const Entry& entry : entries_) {
      key_.push_back(entry.adds ? 1 : 0);
      key_.insert(key_.end(), entry.exchange.whole.shape.begin(), entry.exchange.whole.shape.end());
      for (const Region& region : entry.regions) {
        key_.push_back(reinterpret_cast<std::intptr_t>(region.data));
        key_.insert(key_.end(), region.shape.begin(), region.shape.end());
      }
    }
    const auto known = recordings_.find(key_);
    if (known == recordings_.end()) {
      if (recordings_.size() < most_recordings) recordings_[key_];
      return nullptr;
    }
    if (!known->second) known->second = party_.stream->capture([&] { launch_all(step, nullptr); });
    return known->second.get();
  }

  void launch_all(Step& step, Stopwatch* stopwatch) {
    Stream& stream = *party_.stream;
    for (Entry& entry : entries_) {
      current_ = entry.message;
      const ProfilerRange range(stream, entry.message->range());
      if (entry.kernel) {
        const std::span<const Region> regions = entry.regions;
        const auto inputs = static_cast<std::size_t>(entry.message->inputs_size());
        stream.launch(*entry.kernel,
                      {regions.first(inputs), regions.subspan(inputs), entry.workspace, entry.adds});
      } else if (entry.conversion) {
        communicator_->run({&entry.exchange, 1}, {&party_, 1});
      } else {
        step.results[entry.message->result()] = result_from(entry.regions[0]);
      }
      if (stopwatch) stopwatch->lap();
    }
  }

  // A tensor's number is for the user's own CUDA calls, and for DLPack.
  Device as_cuda_numbers_it() const {
    return {Device::Kind::cuda, dynamic_cast<GpuBackend&>(backend_).ordinal_of(party_.device)};
  }

  Tensor result_from(const Region& from) const {
    const std::shared_ptr<std::byte> memory =
        party_.device.is_cpu() ? nullptr : backend_.allocate(party_.device, from.bytes());
    Tensor result = party_.device.is_cpu()
                        ? Tensor(from.shape, from.dtype)
                        : Tensor::adopt(memory.get(), from.shape, from.dtype, memory, as_cuda_numbers_it());
    party_.stream->copy(region_of(result).data, from.data, from.bytes());
    party_.stream->synchronize();
    return result;
  }

  const proto::Task& task_;
  Backend& backend_;
  Party party_;
  std::size_t rank_;
  Coordinates coordinates_;
  std::vector<Entry> entries_;
  std::unique_ptr<Communicator> communicator_ = make_direct_communicator();
  const proto::Kernel* current_ = nullptr;

  bool records_ = false;
  std::vector<std::int64_t> key_;
  std::map<std::vector<std::int64_t>, std::unique_ptr<Recording>> recordings_;
};

}  // namespace

std::unique_ptr<Work> make_kernel_list(const Work::Setting& setting) {
  return std::make_unique<KernelList>(setting);
}

}  // namespace weir::detail
