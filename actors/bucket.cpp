#include <fmt/core.h>

#include <weir/actors/bound_conversion.hpp>
#include <weir/boxing/shard_block.hpp>

namespace weir::detail {
namespace {

// Finds the shards of all of a task's conversions.
class ExchangeWork : public Work {
 public:
  explicit ExchangeWork(const Setting& setting)
      : task(proto_of(setting.plan).tasks(setting.task)),
        parties(setting.parties),
        pieces(setting.pieces),
        exchanges(task.kernels_size()) {
    for (const proto::Kernel& kernel : task.kernels()) conversions_.emplace_back(setting, kernel);
  }

  std::string describe_current() const override {
    return fmt::format("{} ({})", task.kernels(0).name(), task.kernels(0).where());
  }

 protected:
  void bind(const HeldSlots& slots, const Step& step, std::int64_t firing) {
    for (std::size_t i = 0; i < exchanges.size(); ++i)
      conversions_[i].bind(exchanges[i], slots, {step.batch_rows, firing, task.firings()});
  }

  const proto::Task& task;
  std::vector<Party> parties;
  std::span<const Deployment::Piece> pieces;
  std::vector<Exchange> exchanges;

 private:
  std::vector<BoundConversion> conversions_;
};

class ConversionBucket final : public ExchangeWork {
 public:
  ConversionBucket(const Setting& setting, Communicator* gang)
      : ExchangeWork(setting),
        direct_(gang == nullptr ? make_direct_communicator() : nullptr),
        communicator_(gang == nullptr ? *direct_ : *gang) {}

  void run(const HeldSlots& slots, Step& step, std::int64_t firing, Stopwatch* stopwatch) override {
    bind(slots, step, firing);
    for (const Deployment::Piece& piece : pieces) {
      Exchange& exchange = exchanges[piece.kernel];
      exchange.sources[piece.source] = slots.back()[piece.parcel] + piece.offset;
      exchange.is_cropped.resize(exchange.sources.size());
      exchange.is_cropped[piece.source] = true;
    }
    communicator_.run(exchanges, parties);
    // They ran as one, so the first gets all the time.
    for (std::size_t i = 0; stopwatch && i < exchanges.size(); ++i) stopwatch->lap();
  }

 private:
  std::unique_ptr<Communicator> direct_;
  Communicator& communicator_;
};

class ParcelPacker final : public ExchangeWork {
 public:
  explicit ParcelPacker(const Setting& setting) : ExchangeWork(setting), target_(setting.rank) {}

  void run(const HeldSlots& slots, Step& step, std::int64_t firing, Stopwatch* /*stopwatch*/) override {
    bind(slots, step, firing);
    for (const Deployment::Piece& piece : pieces) {
      const Exchange& exchange = exchanges[piece.kernel];
      const Box shard = exchange.conversion->from().box(exchange.whole, piece.source);
      const Box box = intersection(shard, exchange.conversion->to().box(exchange.whole, target_));
      if (box.is_empty()) continue;
      const Block from = block_in(exchange.sources[piece.source], shard, box, exchange.dtype);
      parties[0].stream->sum(
          {exchange.dtype, box.size, {slots.back()[0] + piece.offset, box.size}, {&from, 1}});
    }
  }

 private:
  std::size_t target_;
};

}  // namespace

std::unique_ptr<Work> make_bucket(const Work::Setting& setting, Communicator* gang) {
  return std::make_unique<ConversionBucket>(setting, gang);
}

std::unique_ptr<Work> make_pack(const Work::Setting& setting) {
  return std::make_unique<ParcelPacker>(setting);
}

}  // namespace weir::detail
