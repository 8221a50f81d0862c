#pragma once

#include <optional>
#include <string_view>

#include <weir/formats/outgoing_checkpoint.hpp>
#include <weir/formats/stored_checkpoint.hpp>

/// OneFlow's format: a folder for each variable, with its elements in "out" and its type in "meta".
namespace weir::detail {

/// Gives the type and the shape. Throws `Error`.
TensorSlot parse_oneflow_meta(std::string_view text);

/// Nothing if the folder has no variable.
std::optional<StoredCheckpoint> open_oneflow_checkpoint(const std::filesystem::path& folder);
/// Refuses a folder that is not empty, as OneFlow does.
void write_oneflow_checkpoint(const std::filesystem::path& folder, const OutgoingTensors& tensors,
                              bool with_meta, int threads);

}  // namespace weir::detail
