#pragma once

#include <optional>
#include <vector>

#include <weir/boxing/conversion.hpp>
#include <weir/register/dtype.hpp>

namespace weir::detail {

/// How GPUs do a conversion of one shape: they pack, make one group of NCCL calls, and then add up or unpack.
struct Recipe {
  /// Of the boxes that are sent from or received into a workspace. NCCL is slower with less.
  static constexpr std::size_t box_alignment = 16;

  /// An address in one of an `Exchange`'s three lists.
  struct Place {
    enum class Memory : std::uint8_t { source, target, workspace };

    Memory memory = Memory::source;
    std::size_t rank = 0;
    std::size_t offset = 0;  ///< In bytes.
  };

  /// As `Block`.
  struct Part {
    Place place;
    Shape array;
  };

  /// As `BlockSum`, within one device.
  struct Sum {
    Device device;
    Shape size;
    Part to;
    std::vector<Part> from;
  };

  /// One device's call of the NCCL function of that name.
  struct Call {
    enum class Kind : std::uint8_t {
      send,
      receive,
      broadcast,
      all_gather,
      all_reduce,
      reduce,
      reduce_scatter
    };

    Kind kind = Kind::send;
    Device device;
    std::size_t count = 0;  ///< Of elements, as that function counts them. Never 0.
    std::optional<Place> from;
    std::optional<Place> to;
    Device peer;                      ///< Or the root.
    std::optional<std::size_t> team;  ///< None for a send or a receive, which any team of the two can do.
  };

  std::vector<std::vector<Device>> teams;  ///< Each in the order of its NCCL ranks.
  std::vector<Sum> before;
  std::vector<Call> calls;
  std::vector<Sum> after;
};

Recipe make_recipe(const Conversion& conversion, const Whole& whole, DType dtype);

/// The targets of a broadcast, and then its source unless that is one of them.
std::vector<Device> broadcast_team(const Conversion& conversion);

/// NCCL adds in an order that depends on the wiring, so it is not asked where two teams must get equal bits.
bool is_summed_by_nccl(const Conversion& conversion, DType dtype);

}  // namespace weir::detail
