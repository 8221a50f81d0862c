#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <weir/register/serializer.hpp>

namespace fuzz {

using Seeds = std::vector<std::string>;

/// What one process might send to another, with a type of each of the serializers' kinds.
using Item = std::tuple<weir::Tensors, std::vector<std::optional<std::string>>,
                        std::map<int, std::variant<double, std::array<std::vector<std::int16_t>, 2>>>>;
std::string bytes_of(const Item& item);

/// Parts the files of two processes within one input.
inline constexpr std::string_view between_pieces = "<rank 1>";

Seeds idx_seeds();
Seeds npy_seeds();
Seeds ofrecord_seeds();
Seeds exif_seeds();
Seeds jpeg_seeds();
Seeds png_seeds();
Seeds safetensors_seeds();
Seeds manifest_seeds();
Seeds oneflow_meta_seeds();
Seeds plan_seeds();
Seeds text_plan_seeds();
Seeds trace_seeds();
Seeds trace_piece_seeds();
Seeds item_seeds();

}  // namespace fuzz
