#pragma once

#include <memory>
#include <span>
#include <vector>

#include <weir/boxing/conversion.hpp>
#include <weir/kernels/backend.hpp>

namespace weir::detail {

/// One run of a conversion, with the memory of the shards by rank. A shard is dense, and aligned only to its
/// elements.
struct Exchange {
  const Conversion* conversion = nullptr;
  Whole whole;
  DType dtype = DType::f32;
  std::vector<std::byte*> sources;
  std::vector<std::byte*> targets;
  /// For a lone party, by the source's rank: whether its memory has only the box that it shares with the
  /// party's target. Empty if none is so.
  std::vector<bool> is_cropped;
  /// By the target's rank, `exchange_workspace_bytes` each.
  std::vector<std::byte*> workspaces;
  int threads = 1;
};

/// A device that takes part in a call, and the stream that its part goes on.
struct Party {
  Device device;
  Stream* stream = nullptr;
};

/// What moves shards between devices.
class Communicator {
 public:
  virtual ~Communicator() = default;

  /// Enqueues the parties' shares of the exchanges, which do not depend on each other, as one group. A
  /// party's stream is already ordered after the writers of what the party will read. Throws `RunError`.
  virtual void run(std::span<const Exchange> exchanges, std::span<const Party> parties) = 0;
};

/// Each target reads the sources' memory itself, so it needs no other party, and no workspace. One thread at
/// a time uses it.
std::unique_ptr<Communicator> make_direct_communicator();

}  // namespace weir::detail
