#include <algorithm>
#include <cstring>
#include <map>

#include <weir/boxing/nccl/cliques.hpp>
#include <weir/boxing/nccl/nccl.hpp>
#include <weir/boxing/nccl/recipe.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

ncclDataType_t nccl_type_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return ncclFloat64;
    case DType::f32: return ncclFloat32;
    case DType::f16: return ncclFloat16;
    case DType::bf16: return ncclBfloat16;
    case DType::i64: return ncclInt64;
    case DType::i32: return ncclInt32;
    case DType::i8: return ncclInt8;
    case DType::u8:
    case DType::boolean: break;
  }
  return ncclUint8;
}

class NcclCommunicator final : public GpuCommunicator {
 public:
  NcclCommunicator(Backend& backend, std::vector<Device> devices)
      : cliques_(Cliques::of(backend)), devices_(std::move(devices)) {
    check_placement(Placement(devices_));
    // Now, so that a machine where NCCL cannot work is found out before anything runs.
    if (devices_.size() > 1 && !spans_processes(devices_)) clique_of(devices_);
  }

  ~NcclCommunicator() override {
    for (const auto& [devices, clique] : opened_) cliques_->close(*clique);
  }

  NcclCommunicator(const NcclCommunicator&) = delete;
  NcclCommunicator& operator=(const NcclCommunicator&) = delete;

  std::string make_clique_id() override {
    const ncclUniqueId id = cliques_->make_id();
    return {id.internal, sizeof(id.internal)};
  }

  void join(const std::vector<Device>& clique, const std::string& id,
            const std::function<void()>& check) override {
    ncclUniqueId unique{};
    if (id.size() != sizeof(unique.internal))
      fail<RunError>("the id of a communicator has {} bytes; give every process the same NCCL", id.size());
    std::memcpy(unique.internal, id.data(), id.size());
    const std::scoped_lock lock(mutex_);
    opened_.emplace(clique, &cliques_->open(clique, unique, check));
  }

  void check_health() override { cliques_->check_health(); }
  void abort(const std::string& cause) noexcept override { cliques_->abort(cause); }

  void run(std::span<const Exchange> exchanges, std::span<const Party> parties) override {
    const std::scoped_lock lock(mutex_);
    parties_ = parties;
    shares_.clear();
    for (const Exchange& exchange : exchanges) shares_.push_back({&exchange, prepare(exchange)});

    add_up(&Recipe::before);
    cliques_->enqueue([&] {
      // NCCL launches a group's communicators in the order of their first calls. A process sees only some of
      // the calls, so in the recipes' order two processes could cross them over.
      for (const auto& [devices, clique] : opened_) make_calls(*clique);
    });
    add_up(&Recipe::after);
  }

 private:
  struct Prepared {
    Conversion conversion;
    Whole whole;
    DType dtype;
    Recipe recipe;                         // Only the share of this process.
    std::vector<const Clique*> cliques{};  // For each call.

    bool fits(const Exchange& exchange) const {
      return whole.shape == exchange.whole.shape && whole.groups == exchange.whole.groups &&
             dtype == exchange.dtype && conversion.from() == exchange.conversion->from() &&
             conversion.to() == exchange.conversion->to();
    }
  };

  struct Share {
    const Exchange* exchange;
    std::shared_ptr<const Prepared> prepared;
  };

  bool is_elsewhere(Device device) const { return cliques_->backend().is_elsewhere(device); }
  bool spans_processes(const std::vector<Device>& devices) const {
    return std::ranges::any_of(devices, [this](Device device) { return is_elsewhere(device); });
  }

  const Clique* clique_of(const std::vector<Device>& devices) {
    if (const auto known = opened_.find(devices); known != opened_.end()) return known->second;
    if (spans_processes(devices))
      fail<RunError>("the processes of {} have not joined", to_string(Placement(devices)));
    return opened_.emplace(devices, &cliques_->open(devices, cliques_->make_id())).first->second;
  }

  Recipe own_share(Recipe recipe) const {
    const auto is_others = [this](const auto& work) { return is_elsewhere(work.device); };
    std::erase_if(recipe.before, is_others);
    std::erase_if(recipe.calls, is_others);
    std::erase_if(recipe.after, is_others);
    return recipe;
  }

  // Refuses bad input before any part of the group is enqueued.
  std::shared_ptr<const Prepared> prepare(const Exchange& exchange) {
    const Conversion& conversion = *exchange.conversion;
    for (const Distribution* side : {&conversion.from(), &conversion.to()}) {
      for (const Device device : side->placement.devices()) {
        if (std::ranges::count(devices_, device) == 0 ||
            (!is_elsewhere(device) && std::ranges::count(parties_, device, &Party::device) == 0))
          fail<RunError>("the {} needs {}, which takes no part in it", to_string(conversion),
                         to_string(device));
      }
    }
    std::shared_ptr<const Prepared>& known = prepared_[&conversion];
    if (!known || !known->fits(exchange)) {
      Prepared made{conversion, exchange.whole, exchange.dtype,
                    own_share(make_recipe(conversion, exchange.whole, exchange.dtype))};
      for (const Recipe::Call& call : made.recipe.calls)
        made.cliques.push_back(clique_of(call.team ? made.recipe.teams[*call.team] : devices_));
      known = std::make_shared<const Prepared>(std::move(made));
    }
    return known;
  }

  static std::byte* address_of(const std::optional<Recipe::Place>& place, const Exchange& exchange) {
    if (!place) return nullptr;
    using enum Recipe::Place::Memory;
    if (place->memory == workspace) return exchange.workspaces.at(place->rank) + place->offset;
    return (place->memory == source ? exchange.sources : exchange.targets).at(place->rank) + place->offset;
  }

  Stream& stream_of(Device device) const {
    return *std::ranges::find(parties_, device, &Party::device)->stream;
  }

  void add_up(std::vector<Recipe::Sum> Recipe::* sums) {
    for (const Share& share : shares_) {
      const Exchange& exchange = *share.exchange;
      const auto block_of = [&](const Recipe::Part& part) {
        return Block{address_of(part.place, exchange), part.array};
      };
      for (const Recipe::Sum& sum : share.prepared->recipe.*sums) {
        terms_.clear();
        for (const Recipe::Part& term : sum.from) terms_.push_back(block_of(term));
        stream_of(sum.device).sum({exchange.dtype, sum.size, block_of(sum.to), terms_});
      }
    }
  }

  void make_calls(const Clique& clique) const {
    for (const auto& [exchange, prepared] : shares_) {
      for (std::size_t index = 0; const Recipe::Call& call : prepared->recipe.calls) {
        if (prepared->cliques[index++] != &clique) continue;
        if (const ncclResult_t status = make_call(call, clique, *exchange); status != ncclSuccess)
          check_nccl(status, "start an exchange, on " + cliques_->backend().name_of(call.device));
      }
    }
  }

  ncclResult_t make_call(const Recipe::Call& call, const Clique& clique, const Exchange& exchange) const {
    const auto rank_of = [&](Device device) {
      return static_cast<int>(std::ranges::find(clique.devices, device) - clique.devices.begin());
    };
    ncclComm_t own = clique.ranks[rank_of(call.device)];
    const int peer = rank_of(call.peer);
    const std::byte* from = address_of(call.from, exchange);
    std::byte* to = address_of(call.to, exchange);
    const ncclDataType_t type = nccl_type_of(exchange.dtype);
    auto* const stream = static_cast<cudaStream_t>(stream_of(call.device).handle());
    using Kind = Recipe::Call::Kind;
    switch (call.kind) {
      case Kind::send: return ncclSend(from, call.count, type, peer, own, stream);
      case Kind::receive: return ncclRecv(to, call.count, type, peer, own, stream);
      case Kind::broadcast: return ncclBroadcast(from, to, call.count, type, peer, own, stream);
      case Kind::all_gather: return ncclAllGather(from, to, call.count, type, own, stream);
      case Kind::all_reduce: return ncclAllReduce(from, to, call.count, type, ncclSum, own, stream);
      case Kind::reduce: return ncclReduce(from, to, call.count, type, ncclSum, peer, own, stream);
      case Kind::reduce_scatter: break;
    }
    return ncclReduceScatter(from, to, call.count, type, ncclSum, own, stream);
  }

  std::shared_ptr<Cliques> cliques_;
  std::vector<Device> devices_;
  std::mutex mutex_;
  std::map<std::vector<Device>, const Clique*>
      opened_;  // A team within this process gets one when first needed.
  std::map<const Conversion*, std::shared_ptr<const Prepared>> prepared_;  // For the last shape.
  // Of the current call.
  std::span<const Party> parties_;
  std::vector<Share> shares_;
  std::vector<Block> terms_;
};

}  // namespace
}  // namespace weir::detail

weir::detail::GpuCommunicator* weir_cuda_make_communicator(weir::detail::Backend& backend,
                                                           const std::vector<weir::Device>& devices) {
  return new weir::detail::NcclCommunicator(backend, devices);
}
