#include "support/random_flows.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace support {
namespace {

using Item = std::uint64_t;

// Depends on the order of its arguments, so any item out of place shows.
Item mix(Item a, Item b) { return (a * 0x9E3779B97F4A7C15 >> 7U) + b * 3 + 1; }

template <class In, class Out>
void blend(const In& in, Out& out) {
  const Item all = std::accumulate(in.begin(), in.end(), Item{0}, mix);
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = all + i;
}

}  // namespace

RandomFlows::RandomFlows(std::uint64_t seed, const Options& options)
    : options_(options), random_(seed), places_(~seed) {
  Items items(pick(120));
  std::iota(items.begin(), items.end(), 0);
  const auto count = [n = Item{0}, end = options.is_endless ? ~Item{0} : items.size()]() mutable {
    return n < end ? std::optional(n++) : std::nullopt;
  };
  const std::string name = next_name();
  branches_.push_back({job.source(name, count, options_for(name, false)), items});
  for (int left = 1 + pick(options.size); left > 0; --left) {
    Branch& from = branches_[pick(2) == 0 ? branches_.size() - 1 : pick(static_cast<int>(branches_.size()))];
    from.is_read = true;
    Branch next = grow(from);
    next.is_read = false;
    branches_.push_back(std::move(next));
  }
  for (const Branch& branch : branches_) {
    if (!branch.is_read) keep(branch);
  }
}

weir::StageOptions RandomFlows::placed(weir::StageOptions options) {
  const auto device = static_cast<int>(places_() % (options_.devices + 1));
  if (device < options_.devices) options.placement = weir::cpu(device);
  return options;
}

weir::StageOptions RandomFlows::options_for(const std::string& name, bool may_replicate) {
  const int depth = pick(4) == 0 ? pins[name] = 1 + pick(6) : 0;
  const int replicas = pick(3) == 0 ? 2 + pick(2) : 1;
  return placed({.depth = options_.pins ? depth : 0, .replicas = may_replicate ? replicas : 1});
}

RandomFlows::Branch RandomFlows::grow(const Branch& from) {
  const int n = 2 + pick(3);
  const int kind = pick(8);
  Branch result{.count = from.count, .per = from.per};
  if (kind == 0 && from.count < 30) {
    result.flow = weir::repeat(from.flow, n, placed());
    for (const Item item : from.items) result.items.insert(result.items.end(), n, item);
    result.count *= n;
  } else if (kind == 1 && from.per < 30) {
    const std::string name = next_name();
    result.flow = weir::acc(name, from.flow, n, Item{7}, mix, options_for(name, false));
    for (std::size_t i = 0; i < from.items.size(); ++i) {
      if (i % n == 0) result.items.push_back(7);
      result.items.back() = mix(result.items.back(), from.items[i]);
    }
    result.per *= n;
  } else if (kind == 2) {
    result.flow = weir::unpack(weir::pack(from.flow, n, placed()), n, placed());
    result.items = from.items;
  } else if (kind == 3) {
    return looped(from);
  } else if (kind == 4 && from.count * from.per < 100) {
    const int take = 1 + pick(4);
    return windowed(from, take, 1 + pick(4));
  } else {
    return joined(from, branches_[pick(static_cast<int>(branches_.size()))]);
  }
  return result;
}

RandomFlows::Branch RandomFlows::windowed(const Branch& from, int take, int give) {
  const std::string name = next_name();
  const auto function = [](auto in, auto out) { blend(in, out); };
  Branch result{weir::stage<Item>(name, from.flow, {take, give}, function, options_for(name, true)),
                {},
                from.count * give,
                from.per * take};
  for (std::span<const Item> rest = from.items; !rest.empty();) {
    const std::span<const Item> in = rest.first(std::min<std::size_t>(take, rest.size()));
    Items out((in.size() * give + take - 1) / take);
    blend(in, out);
    result.items.insert(result.items.end(), out.begin(), out.end());
    rest = rest.subspan(in.size());
  }
  return result;
}

RandomFlows::Branch RandomFlows::joined(const Branch& a, Branch b) {
  const std::int64_t common = std::gcd(a.count * b.per, a.per * b.count);
  if (a.count * b.per != a.per * b.count) {
    b = windowed(b, static_cast<int>(a.per * b.count / common), static_cast<int>(a.count * b.per / common));
  }
  const std::string name = next_name();
  Branch result{weir::map(name, weir::zip(a.flow, b.flow), mix, options_for(name, true)), {}, a.count, a.per};
  for (std::size_t i = 0; i < std::min(a.items.size(), b.items.size()); ++i)
    result.items.push_back(mix(a.items[i], b.items[i]));
  return result;
}

// Each item is mixed with the result `delay` items back, which goes round in groups.
RandomFlows::Branch RandomFlows::looped(const Branch& from) {
  const int group = 1 + pick(3);
  const Items initial(group + pick(3), 5);
  const weir::Feedback<Item> earlier = job.feedback(next_name(), initial, placed());
  const std::string name = next_name();
  Branch result{weir::map(name, weir::zip(from.flow, earlier.flow()), mix, options_for(name, true)),
                {},
                from.count,
                from.per};
  earlier.close(weir::unpack(weir::pack(result.flow, group, placed()), group, placed()));
  for (std::size_t i = 0; i < from.items.size(); ++i) {
    result.items.push_back(
        mix(from.items[i], i < initial.size() ? initial[i] : result.items[i - initial.size()]));
  }
  return result;
}

void RandomFlows::keep(Branch branch) {
  if (pick(4) == 0) {
    branch.flow = weir::filter(
        next_name(), branch.flow, [](Item item) { return item % 3 != 0; }, placed({.replicas = 1 + pick(2)}));
    std::erase_if(branch.items, [](Item item) { return item % 3 == 0; });
  }
  if (options_.most_kept > 0) {
    const auto tickets = job.source(
        next_name(),
        [left = options_.most_kept]() mutable { return left-- > 0 ? std::optional(0) : std::nullopt; },
        placed());
    branch.flow = weir::map(
        next_name(), weir::zip(branch.flow, tickets), [](Item item, int) { return item; }, placed());
    branch.items.resize(std::min<std::size_t>(branch.items.size(), options_.most_kept));
  }
  expected.push_back(branch.items);
  weir::sink(
      next_name(), branch.flow,
      [&kept = seen.emplace_back(), keeps = !options_.is_endless || options_.most_kept > 0](Item item) {
        if (keeps) kept.push_back(item);
      },
      placed());
}

}  // namespace support
