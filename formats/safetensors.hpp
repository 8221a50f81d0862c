#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <weir/register/tensor.hpp>

namespace weir {

/// Reads every tensor of a safetensors file, each straight into its own memory. Throws `FormatError` for a
/// file that is missing, damaged or of another format, or has an element type that weir lacks. Never
/// allocates more for tensors than the file's size.
Tensors read_safetensors(const std::filesystem::path& path);

/// The same, one tensor at a time, for a file that should not be in memory all at once. Copies share the open
/// file, and any number of threads may read it at once.
class SafetensorsFile {
 public:
  struct Entry {
    std::string name;
    DType dtype = DType::f32;
    Shape shape;
  };

  /// Reads and checks the header, and keeps the file open. Throws `FormatError`.
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// In the file's order.
  std::vector<Entry> entries() const;
  /// Throws `FormatError` if there is none of this name.
  Tensor read(std::string_view name) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// Writes a file that PyTorch and NumPy can open. After a crash or an `Error`, `path` has its old content or
/// the new, and never a part.
void write_safetensors(const std::filesystem::path& path, const Tensors& tensors);

}  // namespace weir
