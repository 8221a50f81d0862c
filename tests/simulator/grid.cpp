// Runs the threads of a kernel. A fiber runs one thread after another, and only a thread that must wait keeps
// its fiber to itself, so a kernel without barriers needs just one.

#include "simulator/grid.hpp"

#include <fmt/core.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <numeric>
#include <stdexcept>

#include "simulator/device_shim.hpp"
#include "simulator/fiber.hpp"
#include "simulator/machine.hpp"

// NOLINTBEGIN(readability-identifier-naming)
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace weir::simulator {
namespace {

uint3 position_in(dim3 size, std::size_t index) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

class BlockRunner {
 public:
  static BlockRunner& instance() {
    static auto* const runner = new BlockRunner;
    return *runner;
  }

  std::string run(dim3 blocks, dim3 threads, std::size_t shared_bytes, const std::function<void()>& body) {
    Fiber host;
    host_ = &host;
    body_ = &body;
    gridDim = blocks;
    blockDim = threads;
    shared_ = std::vector<std::byte>(shared_bytes);
    order_threads();
    const std::size_t count = std::size_t{blocks.x} * blocks.y * blocks.z;
    const std::size_t first = state().draw(count);
    const bool is_backward = state().draw(2) == 0;
    for (std::size_t i = 0; i < count && fault_.empty(); ++i) {
      blockIdx = position_in(blocks, (first + (is_backward ? count - i : i)) % count);
      run_block();
    }
    if (!fault_.empty()) {
      idle_.clear();
      fibers_.clear();
    }
    return std::exchange(fault_, {});
  }

  [[noreturn]] void fail(const char* what) {
    fault_ =
        fmt::format("thread {} of block ({}, {}, {}): {}", own_, blockIdx.x, blockIdx.y, blockIdx.z, what);
    switch_to(*host_);
    std::abort();
  }

  void synchronize() {
    at_barrier_.push_back(own_);
    release_barrier();
    suspend();
  }

  struct Thread {
    uint3 position{};
    Fiber* fiber = nullptr;
    // What it brings to a meeting of its warp, and what it takes away.
    unsigned mask = 0;
    int source = 0;
    std::uint64_t value = 0;
    std::uint64_t received = 0;
    unsigned votes = 0;
  };

  const Thread& meet_warp(unsigned mask, std::uint64_t value, int source) {
    if ((mask >> lane() & 1) == 0) fault("its own lane is not in the mask of a warp operation");
    Thread& thread = threads_[own_];
    thread.mask = mask;
    thread.value = value;
    thread.source = source;
    warps_[own_ / warpSize].waiting |= 1U << lane();
    release_warp(own_ / warpSize, mask);
    suspend();
    return thread;
  }

  int lane() const { return static_cast<int>(own_ % warpSize); }
  void* shared() { return shared_.data(); }

 private:
  struct Warp {
    unsigned live = 0;
    unsigned waiting = 0;
  };

  // Warp after warp, which is what shows a missing barrier best.
  void order_threads() {
    const std::size_t count = std::size_t{blockDim.x} * blockDim.y * blockDim.z;
    threads_.resize(count);
    for (std::size_t i = 0; i < count; ++i) threads_[i].position = position_in(blockDim, i);
    warps_.resize((count + warpSize - 1) / warpSize);
    std::vector<std::size_t> warps(warps_.size());
    std::iota(warps.begin(), warps.end(), 0);
    std::ranges::shuffle(warps, state().random);
    order_.clear();
    for (const std::size_t warp : warps) {
      const std::size_t scramble = state().draw(warpSize);
      for (std::size_t i = 0; i < warpSize; ++i) {
        if (const std::size_t thread = warp * warpSize + (i ^ scramble); thread < count)
          order_.push_back(thread);
      }
    }
  }

  void run_block() {
    std::ranges::fill(shared_, std::byte{0xff});
    std::ranges::fill(warps_, Warp{.live = ~0U});
    warps_.back().live >>= warps_.size() * warpSize - threads_.size();
    started_ = 0;
    live_ = threads_.size();
    ready_.clear();
    at_barrier_.clear();
    running_ = host_;
    switch_to(next_fiber());
    if (live_ != 0 && fault_.empty()) fault_ = "its threads wait for each other at different barriers";
  }

  [[noreturn]] void work() {
    for (;;) {
      while (ready_.empty() && started_ < order_.size()) {
        become(order_[started_++]);
        (*body_)();
        retire();
      }
      idle_.push_back(running_);
      switch_to(next_fiber());
    }
  }

  void become(std::size_t thread) {
    own_ = thread;
    threadIdx = threads_[thread].position;
  }

  // Nobody waits for a thread that has ended.
  void retire() {
    --live_;
    Warp& warp = warps_[own_ / warpSize];
    warp.live &= ~(1U << lane());
    for (unsigned lanes = warp.waiting; lanes != 0; lanes &= (lanes - 1) & warp.waiting)
      release_warp(own_ / warpSize, threads_[own_ - lane() + std::countr_zero(lanes)].mask);
    if (!at_barrier_.empty()) release_barrier();
  }

  void release_barrier() {
    if (at_barrier_.size() != live_) return;
    ready_.swap(at_barrier_);
  }

  void release_warp(std::size_t index, unsigned mask) {
    Warp& warp = warps_[index];
    const unsigned members = mask & warp.live;
    if ((warp.waiting & members) != members) return;
    Thread* const lanes = &threads_[index * warpSize];
    unsigned votes = 0;
    for (unsigned rest = members; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (lanes[lane].mask != mask) return;
      votes |= lanes[lane].value != 0 ? 1U << lane : 0;
    }
    for (unsigned rest = members; rest != 0; rest &= rest - 1) {
      Thread& thread = lanes[std::countr_zero(rest)];
      // What comes from a lane that takes no part is undefined.
      thread.received = (members >> thread.source & 1) != 0 ? lanes[thread.source].value : ~std::uint64_t{0};
      thread.votes = votes;
      ready_.push_back(&thread - threads_.data());
    }
    warp.waiting &= ~members;
  }

  void suspend() {
    threads_[own_].fiber = running_;
    switch_to(next_fiber());
  }

  Fiber& next_fiber() {
    if (!ready_.empty()) {
      become(ready_.back());
      ready_.pop_back();
      return *threads_[own_].fiber;
    }
    if (started_ == order_.size()) return *host_;
    if (idle_.empty()) return fibers_.emplace_back([] { instance().work(); });
    Fiber* const fiber = idle_.back();
    idle_.pop_back();
    return *fiber;
  }

  void switch_to(Fiber& next) {
    if (&next != running_) std::exchange(running_, &next)->switch_to(next);
  }

  const std::function<void()>* body_ = nullptr;
  std::vector<std::byte> shared_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<std::size_t> order_;
  std::vector<std::size_t> ready_;
  std::vector<std::size_t> at_barrier_;
  std::size_t started_ = 0;
  std::size_t live_ = 0;
  std::size_t own_ = 0;
  std::string fault_;

  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
  Fiber* host_ = nullptr;
  Fiber* running_ = nullptr;
};

thread_local bool is_in_kernel = false;

}  // namespace

std::string run_grid(dim3 blocks, dim3 threads, std::size_t shared_bytes, const std::function<void()>& body) {
  is_in_kernel = true;
  std::string outcome = BlockRunner::instance().run(blocks, threads, shared_bytes, body);
  is_in_kernel = false;
  return outcome;
}

// The kernel's stack is abandoned, so the messages are kept off the heap. Not by fmt::format_to_n, which
// Clang 19 cannot link against Debian's fmt.
void fault(const char* what) {
  if (!is_in_kernel) throw std::logic_error(what);
  BlockRunner::instance().fail(what);
}

void fault_index(std::int64_t index, std::int64_t size) {
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "index %" PRId64 " is out of bounds in a span of %" PRId64, index,
                size);
  fault(text.data());
}

void fault_alignment(std::size_t alignment) {
  std::array<char, 96> text{};
  std::snprintf(text.data(), text.size(), "an address is misaligned for %zu bytes", alignment);
  fault(text.data());
}

void* dynamic_shared_memory() { return BlockRunner::instance().shared(); }
void synchronize_block() { BlockRunner::instance().synchronize(); }
int own_lane() { return BlockRunner::instance().lane(); }

std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int lane) {
  return BlockRunner::instance().meet_warp(mask, value, lane).received;
}

unsigned vote_in_warp(unsigned mask, bool vote) {
  return BlockRunner::instance().meet_warp(mask, vote ? 1 : 0, 0).votes;
}

}  // namespace weir::simulator
