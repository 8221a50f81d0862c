#include <algorithm>
#include <utility>

#include <weir/actors/step_sources.hpp>
#include <weir/graph/plan/feeds.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

StepSources::StepSources(const proto::Plan& plan, const Deployment& deployment, std::deque<TensorRing>& rings,
                         Resources& resources)
    : plan_(plan), devices_(resources.devices()) {
  const int here = resources.sites().rank();
  for (std::size_t index = 0; const Deployment::Ring& place : deployment.rings) {
    const proto::Register& reg = plan.registers(place.reg);
    TensorRing& ring = rings[index++];
    if (reg.kind() == proto::Register::FEED && place.is_supplied && place.is_in(here)) {
      Feed& feed = feeds_.emplace_back(Feed{&reg, &ring});
      for (const TensorRing::End& end : ring.consumers())
        (end.party.device.is_cpu() ? feed.is_read_by_cpu : feed.is_read_by_gpu) = true;
    } else if (const proto::Variable* message = variable_in(plan, place)) {
      const auto add = [&](int process) {
        states_.push_back({&reg, process == here ? &ring : nullptr, place.is_supplied,
                           &resources.variable(message->name()), &resources.copy_behind(plan, place, process),
                           place.rank, deployment.lanes[place.lane].device});
      };
      add(place.process);
      std::ranges::for_each(place.other_processes, add);
    }
  }
}

std::int64_t StepSources::check(const Tensors& feeds) const {
  const std::int64_t rows = check_feeds(plan_.feeds(), feeds);
  for (const Feed& feed : feeds_) {
    const Device device = feeds.find(feed.reg->name())->second.device();
    if (!device.is_cpu() && feed.is_read_by_cpu)
      fail("the feed \"{}\" is on {}, but the job reads it on the CPU; feed it from the host",
           feed.reg->name(), to_string(device));
  }
  return rows;
}

void StepSources::supply(const Tensors& feeds, Step& step) {
  for (const Feed& feed : feeds_) {
    const Tensor& tensor = feeds.find(feed.reg->name())->second;
    // A GPU would block its thread to read pageable memory, so it gets the slot's own, which is pinned.
    const bool is_shared =
        tensor.lifetime() == Lifetime::lasting && !(feed.is_read_by_gpu && tensor.device().is_cpu());
    std::byte* own =
        feed.ring->begin_feed(is_shared ? region_of(step.feeds.emplace_back(tensor)).data : nullptr);
    if (!is_shared) std::ranges::copy(tensor.bytes(), own);
    feed.ring->counts.publish();
  }
  // All of these before any update is noted, since a history may be filled from a copy of its own.
  for (State& state : states_) {
    if (is_history(state)) {
      restart_history(state);
    } else {
      state.variable->refresh(*state.copy);
    }
  }
  for (State& state : states_) {
    Variable& variable = *state.variable;
    if (state.is_supplied) {
      step.refresh_constants |= std::exchange(state.seen, variable.version()) != variable.version();
      if (state.ring) state.ring->counts.publish();
    } else if (!is_history(state)) {
      variable.note_update(*state.copy);
    }
  }
}

void StepSources::restart_history(State& state) {
  if (std::exchange(state.seen, state.variable->resets()) == state.variable->resets()) return;
  state.variable->refresh(*state.copy);
  for (std::size_t slot = 0; state.ring && slot < state.ring->counts.depth(); ++slot)
    devices_.copy(state.device, state.ring->own_memory(slot), state.copy->shards[state.rank].get(),
                  state.reg->slot_bytes());
}

std::vector<PastVersions> StepSources::past_versions() const {
  std::map<const proto::Register*, std::map<std::size_t, const State*>> shards;  // By rank.
  for (const State& state : states_) {
    if (is_history(state)) shards[state.reg][state.rank] = &state;
  }
  std::vector<PastVersions> all;
  for (const auto& [reg, states] : shards) {
    const proto::Variable& message = plan_.variables(reg->source());
    const State& first = *states.begin()->second;
    const Type& type = first.variable->type();
    PastVersions& past = all.emplace_back(
        PastVersions{.variable = message.name(), .are_filled = first.seen == first.variable->resets()});
    const std::size_t depth = reg->depth();
    for (std::int64_t age = 1; age <= reg->initial_tokens(); ++age) {
      std::vector<std::byte*> memory;
      memory.reserve(states.size());
      for (const auto& [rank, state] : states) {
        const TensorRing* ring = state->ring;
        memory.push_back(ring ? ring->own_memory((ring->counts.write_slot() + depth - age) % depth)
                              : nullptr);
      }
      past.versions.emplace_back(devices_, type.dtype, type.largest(), distribution_of(plan_, message),
                                 memory);
    }
  }
  return all;
}

void StepSources::note_filled(const Variable& variable) {
  for (State& state : states_) {
    if (is_history(state) && state.variable == &variable) state.seen = variable.resets();
  }
}

void StepSources::release(std::size_t slot) {
  for (const Feed& feed : feeds_) feed.ring->await_shared(slot);
}

}  // namespace weir::detail
