#include <fmt/core.h>

#include <weir/actors/cluster/mirror.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {

class Mirror::Send final : public Work {
 public:
  explicit Send(Mirror& mirror) : mirror_(mirror) {}

  void run(const HeldSlots& slots, Step& step, std::int64_t /*firing*/, Stopwatch* /*stopwatch*/) override {
    const Deployment::Ring& place = mirror_.place_;
    const std::size_t bytes = place.is_constant && !step.refresh_constants ? 0 : place.slot_bytes;
    mirror_.links_.send(place.process, mirror_.channel_, {slots.back()[0], bytes});
  }

  std::string describe_current() const override {
    return fmt::format("its transfer to rank {}", mirror_.place_.process);
  }

 private:
  Mirror& mirror_;
};

Mirror::Mirror(Links& links, const Deployment::Ring& place, int sender, TensorRing& ring,
               Network::Listener& listener)
    : links_(links),
      place_(place),
      sender_(sender),
      ring_(ring),
      listener_(listener),
      channel_(links.add(links.rank() == sender || links.rank() == place.process ? this : nullptr)),
      reads_(ring.counts.depth()) {}

std::unique_ptr<Work> Mirror::make_send() { return std::make_unique<Send>(*this); }

// Each reader takes the tokens in order, so the words need not say which one is free.
void Mirror::note_read(std::size_t slot) {
  if (++reads_[slot] % ring_.consumers().size() == 0) links_.post(sender_, channel_, {});
}

void Mirror::on_word(int /*from*/, std::string /*word*/) {
  ring_.counts.release(0);
  listener_.wake(ring_.producer()->actor);
}

std::byte* Mirror::place_for(int from, std::size_t bytes) {
  if (ring_.counts.room() == 0 || std::cmp_greater(bytes, place_.slot_bytes))
    fail<RunError>("rank {} sent more than the register \"{}\" has room for", from, place_.name);
  return ring_.begin_feed(nullptr);
}

void Mirror::on_region(int /*from*/) {
  arrivals_.begin(/*is_exact=*/false);
  arrivals_.end_firing();
  ring_.counts.publish();
  for (const TensorRing::End& consumer : ring_.consumers()) listener_.wake(consumer.actor);
}

}  // namespace weir::detail
