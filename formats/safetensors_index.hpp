#pragma once

#include <string_view>

#include <weir/formats/stored_checkpoint.hpp>

/// Hugging Face's format for large models: several safetensors files, and an index that says which of them
/// has each tensor.
namespace weir::detail {

inline constexpr std::string_view safetensors_index_name = "model.safetensors.index.json";

StoredCheckpoint open_safetensors_index(const std::filesystem::path& index);

}  // namespace weir::detail
