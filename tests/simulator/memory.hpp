#pragma once

#include <cstdlib>
#include <memory>
#include <set>

#include "simulator/scheduler.hpp"

namespace weir::simulator {

inline constexpr int host_device = -1;

/// Device memory, or pinned host memory.
struct Allocation {
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  /// An access that a later one may conflict with.
  struct Use {
    std::uintptr_t first = 0;
    std::uintptr_t end = 0;
    Point point;
    bool is_write = false;
    const char* name = "";
  };

  std::uintptr_t address = 0;
  std::size_t bytes = 0;
  int device = host_device;
  std::unique_ptr<std::byte, Free> backing;
  std::vector<Use> uses;
  int process = 0;

  std::byte* behind(const void* pointer) const {
    return backing.get() + (reinterpret_cast<std::uintptr_t>(pointer) - address);
  }
};

/// The allocations, and the check of every access to them.
class Memory {
 public:
  /// Whether the address is in the range that device memory is given from, live or not.
  static bool is_device_address(const void* pointer);

  /// Null if the device has no room.
  void* allocate(int device, std::size_t bytes);
  /// `finished` is the work that the call to free has waited for.
  void free(Allocation& allocation, const Clock& finished);
  /// The live allocation that holds the address, or null.
  Allocation* find(const void* pointer);
  /// The memory behind an address. That is the address itself, if it is in no allocation.
  std::byte* behind(const void* pointer);
  std::size_t used_bytes(int device) const;
  std::size_t allocation_count() const { return allocations_.size(); }

  /// For the work that was last pushed on the queue.
  void check(const Queue& queue, const Work& work);
  /// Checks that the host left alone the pinned memory that the work in `host` read.
  void release_pinned(const Clock& host);
  void forget_accesses();

  /// Pairs of a device and another whose memory it may use.
  std::set<std::pair<int, int>> peers;

 private:
  /// Pinned memory that the host may not change until it knows that `use` is complete.
  struct Loan {
    Allocation::Use use;
    const std::byte* memory = nullptr;
    std::size_t hash = 0;
  };

  static void check_order(const Queue& queue, Allocation& allocation, const Allocation::Use& use);
  void lend(const Allocation& allocation, const Allocation::Use& use);

  std::map<std::uintptr_t, Allocation> allocations_;
  std::uintptr_t given_ = 0;
  std::vector<Loan> loans_;
};

}  // namespace weir::simulator
