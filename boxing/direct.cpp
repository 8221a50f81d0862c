#include <algorithm>
#include <map>

#include <weir/boxing/communicator.hpp>
#include <weir/boxing/shard_block.hpp>

namespace weir::detail {
namespace {

class DirectCommunicator final : public Communicator {
 public:
  void run(std::span<const Exchange> exchanges, std::span<const Party> parties) override {
    for (const Exchange& exchange : exchanges) {
      const std::vector<Device>& targets = exchange.conversion->to().placement.devices();
      for (const Party& party : parties) {
        // A lone target may be the host, for which the source's stream does the copy.
        const auto target = targets.size() == 1 ? targets.begin() : std::ranges::find(targets, party.device);
        pull(exchange, target - targets.begin(), *party.stream);
      }
    }
  }

 private:
  struct Known {
    Shape shape;
    std::vector<Move> moves;
  };

  void pull(const Exchange& exchange, std::size_t target, Stream& stream) {
    const Conversion& conversion = *exchange.conversion;
    const auto [entry, is_new] = known_.try_emplace({&conversion, target});
    Known& known = entry->second;
    if (is_new || known.shape != exchange.whole.shape)
      known = {exchange.whole.shape, conversion.moves(exchange.whole, target)};

    const Box own = conversion.to().box(exchange.whole, target);
    for (const Move& move : known.moves) {
      terms_.clear();
      for (const std::size_t source : move.sources) {
        Box held = conversion.from().box(exchange.whole, source);
        if (!exchange.is_cropped.empty() && exchange.is_cropped[source]) held = intersection(held, own);
        terms_.push_back(block_in(exchange.sources[source], held, move.box, exchange.dtype));
      }
      stream.sum({exchange.dtype, move.box.size,
                  block_in(exchange.targets[target], own, move.box, exchange.dtype), terms_,
                  exchange.threads});
    }
  }

  std::map<std::pair<const Conversion*, std::size_t>, Known> known_;  // For the last shape.
  std::vector<Block> terms_;
};

}  // namespace

std::unique_ptr<Communicator> make_direct_communicator() { return std::make_unique<DirectCommunicator>(); }

}  // namespace weir::detail
