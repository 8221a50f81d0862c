#pragma once

#include <functional>
#include <map>

#include <weir/formats/blocks.hpp>
#include <weir/formats/crew.hpp>
#include <weir/formats/manifest.hpp>
#include <weir/formats/raw_file.hpp>

/// What is to be saved. It is fetched a block at a time.
namespace weir::detail {

/// Gives the bytes from `first` on, as many as `scratch` has, either there or where they lie. For any thread.
using Fetch = std::function<std::span<const std::byte>(std::uint64_t first, std::span<std::byte> scratch)>;

/// Every process of a crew describes all of it in the same way, but can fetch only its own parts.
struct OutgoingCheckpoint {
  struct Part {
    int writer = 0;  ///< A rank.
    Fetch fetch{};
  };
  struct Entry {
    Tiling tiling;
    std::vector<Part> parts{};  ///< In the tiling's order.
  };

  std::map<std::string, Entry> tensors;
  JobRecords jobs;
};

/// What one file gets in one piece: a tensor, or a part of one.
struct OutgoingTensor {
  DType dtype = DType::f32;
  Shape shape;
  Fetch fetch;

  std::uint64_t bytes() const { return static_cast<std::uint64_t>(shape.elements()) * size_of(dtype); }
};
using OutgoingTensors = std::map<std::string, OutgoingTensor>;

/// Calls `write` in rank 0, with whole tensors, whose blocks the other processes send when they are fetched.
/// Unless the crew is one process, only one thread may fetch.
void gather_tensors(const OutgoingCheckpoint& checkpoint, const Crew& crew,
                    const std::function<void(const OutgoingTensors&)>& write);

/// Fills an empty file. Gives the checksums of each tensor's blocks.
std::map<std::string, std::vector<std::uint64_t>> stream_safetensors(const RawFile& file,
                                                                     const OutgoingTensors& tensors,
                                                                     int threads);

}  // namespace weir::detail
