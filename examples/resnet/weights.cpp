#include "resnet/weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

namespace resnet {
namespace {

constexpr const char* weights_file = "model.safetensors";

// The name that transformers has for a tensor of torchvision's.
std::string transformers_name(const std::string& name) {
  const std::size_t dot = name.rfind('.');
  const std::string layer = name.substr(0, dot);
  const std::string part = name.substr(dot);
  const bool convolves = layer.find("conv") != std::string::npos || layer.ends_with("downsample.0");
  const std::string ending = (convolves ? "convolution" : "normalization") + part;
  if (layer == "fc") return "classifier.1" + part;
  if (!layer.starts_with("layer")) return "resnet.embedder.embedder." + ending;
  const std::string in_block = layer.find("downsample") != std::string::npos
                                   ? "shortcut"
                                   : fmt::format("layer.{}", layer.back() - '1');
  return fmt::format("resnet.encoder.stages.{}.layers.{}.{}.{}", layer[5] - '1', std::stoi(layer.substr(7)),
                     in_block, ending);
}

weir::Tensor as_f32(const weir::Tensor& tensor) {
  if (tensor.dtype() == weir::DType::f32) return tensor;
  return weir::evaluate(weir::cast(weir::Job("widen").constant(tensor), weir::DType::f32));
}

// Files have a filter's channels before its taps, and the model has them after.
weir::Shape shape_in_files(const weir::Shape& shape) {
  return shape.rank() == 4 ? weir::Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

// Takes each filter as a matrix with `rows`, and transposes it.
weir::Tensor with_filters_transposed(const weir::Tensor& tensor, const weir::Shape& result,
                                     std::int64_t rows) {
  weir::Tensor transposed(result, weir::DType::f32);
  const std::int64_t size = result.elements() / result[0];
  const std::int64_t columns = size / rows;
  const float* from = tensor.data<float>().data();
  float* const all = transposed.data<float>().data();
  for (float* to = all; to != all + result.elements(); to += size) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column) to[column * rows + row] = *from++;
    }
  }
  return transposed;
}

std::string first_few(const std::vector<std::string>& names) {
  const std::size_t shown = std::min<std::size_t>(names.size(), 3);
  return fmt::format("{}{}",
                     fmt::join(names.begin(), names.begin() + static_cast<std::ptrdiff_t>(shown), ", "),
                     shown < names.size() ? fmt::format(" and {} more", names.size() - shown) : "");
}

}  // namespace

void load_weights(weir::Session& session, const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / weights_file;
  const weir::SafetensorsFile file(path);
  std::map<std::string, weir::SafetensorsFile::Entry> unused;
  for (const weir::SafetensorsFile::Entry& entry : file.entries()) {
    if (!entry.name.ends_with("num_batches_tracked")) unused[entry.name] = entry;
  }
  const bool is_from_transformers = unused.contains(transformers_name("conv1.weight"));
  std::vector<std::string> missing;
  std::vector<std::string> misfits;
  for (const std::string& variable : session.variables()) {
    const std::string name = is_from_transformers ? transformers_name(variable) : variable;
    const auto found = unused.extract(name);
    const weir::Shape shape = session.get(variable).shape();
    const weir::Shape wanted = shape_in_files(shape);
    if (found.empty()) {
      missing.push_back(name);
    } else if (const auto& entry = found.mapped(); entry.shape != wanted || !is_floating(entry.dtype)) {
      misfits.push_back(fmt::format("{} ({}{}, not f32{})", name, to_string(entry.dtype),
                                    to_string(entry.shape), to_string(wanted)));
    } else {
      const weir::Tensor tensor = as_f32(file.read(name));
      session.set(variable, shape.rank() == 4 ? with_filters_transposed(tensor, shape, wanted[1]) : tensor);
    }
  }
  std::vector<std::string> extra;
  extra.reserve(unused.size());
  for (const auto& [name, entry] : unused) extra.push_back(name);
  std::string faults;
  if (!missing.empty()) faults += "\n  missing: " + first_few(missing);
  if (!extra.empty()) faults += "\n  not in the model: " + first_few(extra);
  if (!misfits.empty()) faults += "\n  of another shape or type: " + first_few(misfits);
  if (!faults.empty())
    throw weir::FormatError(path.string() + " does not fit the model that config.json describes" + faults);
}

void save_weights(weir::Session& session, const std::filesystem::path& folder) {
  weir::Tensors tensors;
  for (const std::string& name : session.variables()) {
    const auto is_ending = [&](const char* ending) { return name.ends_with(ending); };
    if (std::ranges::none_of(std::array{".weight", ".bias", ".running_mean", ".running_var"}, is_ending))
      continue;
    const weir::Tensor tensor = session.get(name);
    const weir::Shape& shape = tensor.shape();
    tensors.emplace(name, shape.rank() == 4
                              ? with_filters_transposed(tensor, shape_in_files(shape), shape[1] * shape[2])
                              : tensor);
  }
  if (weir::this_process().rank == 0) weir::write_safetensors(folder / weights_file, tensors);
}

}  // namespace resnet
