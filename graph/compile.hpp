#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <weir/graph/costs.hpp>
#include <weir/graph/job.hpp>
#include <weir/graph/plan.hpp>
#include <weir/graph/schedule.hpp>

namespace weir {

/// How deep the compiler makes the registers.
enum class Buffers : std::uint8_t {
  fastest,   ///< Deep enough that streams do not wait for each other needlessly.
  smallest,  ///< The least memory that rules out deadlock.
};

/// The type that the heavy operators of a job in f32 work in. Variables and their updates stay in f32.
enum class Precision : std::uint8_t {
  f32,
  bf16,
  f16,  ///< With dynamic loss scaling.
};

struct CollectiveOptions {
  /// Conversions that can run together share a task, of up to so many bytes on a device and so many in
  /// number.
  std::size_t bucket_bytes = std::size_t{16} << 20U;
  int bucket_count = 64;
  /// The streams, beside a placement's compute stream, that its collectives take turns on. 0 for none.
  int streams = 1;
};

struct CudaOptions {
  /// Lets f32 matmuls and convolutions round their inputs to TF32.
  bool tf32 = false;
  /// Chooses their algorithms by timing and not by heuristics, so two runs may give different bits.
  bool time_algorithms = false;
  /// Replays each task's kernels as a CUDA graph.
  bool graphs = true;
  /// Moves tensors between stages by direct copies, and not by NCCL.
  bool peer_copies = false;
};

struct CompileOptions {
  /// The pieces that each batch goes through the stages in. They need not divide its rows.
  int micro_batches = 1;
  Schedule schedule{};
  /// The placements to cut a job over, if it is written on one throughout. The compiler balances them.
  std::vector<Placement> stages{};
  Buffers buffers = Buffers::fastest;
  Precision precision = Precision::f32;
  /// For each CPU device. 0 shares out the cores that this process may use.
  int threads = 0;
  /// The most that `Plan::memory_bytes()` may be, in all and for any one device, or 0 for no limit. To meet
  /// them the compiler gives up depth, then the sharing of conversions, then some of its cut's balance, and
  /// then recomputes activations.
  std::size_t memory_budget = 0;
  std::size_t device_memory_budget = 0;
  /// From `Trace::costs`, in place of the compiler's estimates: for cutting, and for the bursts of stages.
  Costs costs{};
  /// The ZeRO stage. From 1 on, replicas share out each trained variable and its optimizer state. From 2 on,
  /// a whole gradient lasts only until it is reduced, and at 3 a whole variable only while it is used.
  int zero = 0;
  CollectiveOptions collectives{};
  CudaOptions cuda{};
  /// Called with the name of each pass, and the graph or plan that it made, as text, on the thread that
  /// called `compile`.
  std::function<void(std::string_view pass, const std::string& text)> after_pass{};
};

/// Throws `CompileError`. The job is unchanged, and may be compiled again with other options.
Plan compile(const Job& job, const CompileOptions& options = {}, Where where = Where::current());

}  // namespace weir
