#include <fmt/core.h>

#include <cstring>
#include <string_view>

#include "simulator/machine.hpp"

namespace weir::simulator {
namespace {

// No process has memory here, so the host faults on a device address. None is given twice.
constexpr std::uintptr_t device_addresses = std::uintptr_t{0xd0} << 48;
constexpr std::size_t allocation_alignment = 256;
// Filling all of a large arena would touch pages that a test never uses.
constexpr std::size_t most_bytes_to_fill = std::size_t{16} << 20;

bool overlap(const Allocation::Use& a, const Allocation::Use& b) {
  return a.first < b.end && b.first < a.end;
}

std::size_t hash_of(const std::byte* memory, const Allocation::Use& use) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(memory), use.end - use.first});
}

std::string describe(const Allocation& allocation) {
  return allocation.device == host_device
             ? fmt::format("{} bytes of pinned memory", allocation.bytes)
             : fmt::format("{} bytes on device {}", allocation.bytes, allocation.device);
}

std::string describe(const Allocation::Use& use, const Allocation& allocation) {
  return fmt::format("{} on {} {} bytes {} to {}", use.name,
                     state().scheduler.queues()[use.point.queue].name(), use.is_write ? "writes" : "reads",
                     use.first - allocation.address, use.end - allocation.address);
}

}  // namespace

bool Memory::is_device_address(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) >> 48 == device_addresses >> 48;
}

void* Memory::allocate(int device, std::size_t bytes) {
  const std::size_t capacity = state().machine.memory_bytes;
  if (device != host_device && (bytes > capacity || used_bytes(device) > capacity - bytes)) return nullptr;
  void* backing = nullptr;
  if (bytes >> 39 != 0 || posix_memalign(&backing, allocation_alignment, bytes) != 0) return nullptr;
  std::memset(backing, 0xff, std::min(bytes, most_bytes_to_fill));  // NaN in every floating type.

  auto address = reinterpret_cast<std::uintptr_t>(backing);
  if (device != host_device) {
    address = device_addresses + given_;
    given_ += (bytes / allocation_alignment + 2) * allocation_alignment;
  }
  allocations_[address] = {address, bytes, device, {static_cast<std::byte*>(backing), {}}};
  allocations_[address].process = state().process_of(host_thread().device);
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void Memory::free(Allocation& allocation, const Clock& finished) {
  for (const Allocation::Use& use : allocation.uses) {
    if (!finished.has(use.point) && !state().scheduler.host().has(use.point))
      violate(fmt::format("{} are freed while {}", describe(allocation), describe(use, allocation)));
  }
  const Allocation::Use all{allocation.address, allocation.address + allocation.bytes};
  std::erase_if(loans_, [&](const Loan& loan) { return overlap(loan.use, all); });
  allocations_.erase(all.first);
}

Allocation* Memory::find(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address - allocation.address < allocation.bytes ? &allocation : nullptr;
}

std::byte* Memory::behind(const void* pointer) {
  const Allocation* allocation = find(pointer);
  return allocation != nullptr ? allocation->behind(pointer)
                               : static_cast<std::byte*>(const_cast<void*>(pointer));
}

std::size_t Memory::used_bytes(int device) const {
  std::size_t bytes = 0;
  for (const auto& [address, allocation] : allocations_)
    bytes += allocation.device == device ? allocation.bytes : 0;
  return bytes;
}

void Memory::check(const Queue& queue, const Work& work) {
  for (const Access& access : work.accesses) {
    if (access.bytes == 0) continue;
    Allocation* allocation = find(access.address);
    if (allocation == nullptr) {
      violate(fmt::format("{} uses {}, which is {}", work.name, access.address,
                          is_device_address(access.address) ? "freed or outside every allocation"
                                                            : "neither device memory nor pinned"));
      return;
    }
    const auto first = reinterpret_cast<std::uintptr_t>(access.address);
    const Allocation::Use use{first, first + access.bytes, queue.end(), access.mode == Access::Mode::write,
                              work.name};
    if (access.bytes > allocation->address + allocation->bytes - first) {
      violate(fmt::format("out of bounds: {} of {}", describe(use, *allocation), describe(*allocation)));
      return;
    }
    if (allocation->process != state().process_of(queue.device))
      violate(fmt::format("in another process: {} of {}", describe(use, *allocation), describe(*allocation)));
    const bool is_foreign = allocation->device != host_device && allocation->device != queue.device;
    if (is_foreign && !work.is_copy && !peers.contains({queue.device, allocation->device}))
      violate(fmt::format("no peer access: {} of {}", describe(use, *allocation), describe(*allocation)));
    if (access.mode == Access::Mode::unordered) continue;
    if (allocation->device == host_device) lend(*allocation, use);
    check_order(queue, *allocation, use);
  }
}

void Memory::check_order(const Queue& queue, Allocation& allocation, const Allocation::Use& use) {
  const Clock& host = state().scheduler.host();
  std::erase_if(allocation.uses, [&](const Allocation::Use& earlier) {
    if (host.has(earlier.point)) return true;
    if (!overlap(earlier, use)) return false;
    const bool is_ordered = queue.clock.has(earlier.point);
    if (!is_ordered && (earlier.is_write || use.is_write)) {
      violate(fmt::format("race: {} of {}, and no event orders that after this: {}",
                          describe(use, allocation), describe(allocation), describe(earlier, allocation)));
    }
    // Whatever would conflict with the earlier use now conflicts with this one.
    return is_ordered && use.first <= earlier.first && earlier.end <= use.end &&
           (use.is_write || !earlier.is_write);
  });
  allocation.uses.push_back(use);
}

// The host's accesses cannot be seen, but a change of the contents can, if no device is to make one.
void Memory::lend(const Allocation& allocation, const Allocation::Use& use) {
  if (use.is_write) {
    std::erase_if(loans_, [&](const Loan& loan) { return overlap(loan.use, use); });
    return;
  }
  const auto is_pending_write = [&](const Allocation::Use& earlier) {
    return earlier.is_write && overlap(earlier, use) && !state().scheduler.has_run(earlier.point);
  };
  if (std::ranges::any_of(allocation.uses, is_pending_write)) return;
  const std::byte* memory = allocation.backing.get() + (use.first - allocation.address);
  loans_.push_back({use, memory, hash_of(memory, use)});
}

void Memory::release_pinned(const Clock& host) {
  std::erase_if(loans_, [&](const Loan& loan) {
    if (!host.has(loan.use.point)) return false;
    if (hash_of(loan.memory, loan.use) != loan.hash) {
      violate("the host changed pinned memory before it knew this to be complete: " +
              describe(loan.use, *find(loan.memory)));
    }
    return true;
  });
}

void Memory::forget_accesses() {
  loans_.clear();
  for (auto& [address, allocation] : allocations_) allocation.uses.clear();
}

void* resolve_address(const void* address) {
  State& all = state();
  const std::lock_guard lock(all.mutex);
  const Work* work = all.scheduler.running();
  if (work == nullptr) throw std::logic_error("an address is resolved outside simulated work");
  const auto offset_in = [&](const Access& access) {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(access.address);
  };
  if (std::ranges::any_of(work->accesses,
                          [&](const Access& access) { return offset_in(access) < access.bytes; }))
    return all.memory.behind(address);
  if (address == nullptr ||
      std::ranges::any_of(work->accesses, [&](const Access& access) { return access.address == address; }))
    return nullptr;
  throw std::logic_error("it uses memory that it did not declare");
}

}  // namespace weir::simulator
