// An IDX file is two zero bytes, a type code, the rank, a 32-bit size for each axis, and then the elements in
// row-major order. Every number is big-endian.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include <weir/formats/idx.hpp>
#include <weir/formats/input_file.hpp>

namespace weir {
namespace {

using detail::InputFile;

struct ElementType {
  char code;
  std::size_t stored_bytes;
  DType dtype;
};

constexpr std::array<ElementType, 6> element_types{{{0x08, 1, DType::u8},
                                                    {0x09, 1, DType::i8},
                                                    {0x0B, 2, DType::i32},
                                                    {0x0C, 4, DType::i32},
                                                    {0x0D, 4, DType::f32},
                                                    {0x0E, 8, DType::f64}}};

/// What turns up in place of a data set, by its first bytes.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> look_alikes{{
    {"\x1f\x8b", "it is gzipped twice; run gunzip on it once"},
    {"PK\x03\x04", "it is a ZIP archive; unpack it first"},
    {"\x93NUM", "it is a NumPy array"},
    {"<", "it looks like a web page, as a failed download leaves"},
    {"vers", "it looks like a Git LFS pointer; run git lfs pull"},
}};

struct Header {
  ElementType type;
  Shape shape;
};

struct Free {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte, Free>;

void to_native_order(std::span<std::byte> bytes, std::size_t element_bytes) {
  if (std::endian::native == std::endian::big || element_bytes == 1) return;
  for (std::size_t first = 0; first < bytes.size(); first += element_bytes) {
    std::ranges::reverse(bytes.subspan(first, element_bytes));
  }
}

[[noreturn]] void refuse_foreign(const InputFile& file, std::string_view start) {
  for (const auto& [signature, explanation] : look_alikes) {
    if (start.starts_with(signature)) file.refuse("this is not an IDX file: {}", explanation);
  }
  file.refuse("this is not an IDX file: it does not start with two zero bytes");
}

Shape read_shape(InputFile& file, std::size_t rank) {
  if (rank > Shape::max_rank)
    file.refuse("the header gives {} axes, but a tensor has at most {}", rank, Shape::max_rank);
  Shape shape;
  while (shape.rank() < rank) {
    std::uint32_t size = 0;
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(&size, 1));
    if (file.read(bytes) < bytes.size()) file.refuse("the file is cut off inside its IDX header");
    to_native_order(bytes, sizeof size);
    shape.push_back(size);
  }
  return shape;
}

Header read_header(InputFile& file) {
  std::array<char, 4> magic{};
  const std::size_t count = file.read(std::as_writable_bytes(std::span(magic)));
  if (count == 0) file.refuse("the file is empty");
  if (magic[0] != 0 || magic[1] != 0) refuse_foreign(file, {magic.data(), count});
  if (count < magic.size()) file.refuse("the file is cut off inside its IDX header");

  for (const ElementType& type : element_types) {
    if (type.code == magic[2]) return {type, read_shape(file, static_cast<std::uint8_t>(magic[3]))};
  }
  file.refuse("this is not an IDX file: {:#04x} is not the code of an element type",
              static_cast<std::uint8_t>(magic[2]));
}

std::size_t promised_bytes(const InputFile& file, const Header& header) {
  try {
    return static_cast<std::size_t>(header.shape.elements()) * header.type.stored_bytes;
  } catch (const Error& error) {
    file.refuse("the header is damaged: {}", error.what());
  }
}

/// Doubles the memory only as data fills it, since the header may lie. `realloc` moves a large block by
/// remapping its pages, so the peak stays near the final size.
Memory read_elements(InputFile& file, const Header& header, std::size_t promised) {
  constexpr std::size_t first_capacity = 4096;
  Memory memory;
  for (std::size_t filled = 0; filled < promised;) {
    const std::size_t capacity = std::min(promised, std::max(first_capacity, 2 * filled));
    std::byte* const old = memory.release();
    auto* const grown = static_cast<std::byte*>(std::realloc(old, capacity));
    memory.reset(grown ? grown : old);
    if (!grown) file.refuse("there is no memory for its {} bytes of data", promised);

    filled += file.read({grown + filled, capacity - filled});
    if (filled < capacity) {
      file.refuse("the file is cut off: its shape {} needs {} bytes of data, but it has {}",
                  to_string(header.shape), promised, filled);
    }
  }
  return memory;
}

void expect_end(InputFile& file, const Header& header) {
  // Damaged gzip data may inflate to too many bytes. Reading on to the checksum gives the true cause.
  if (const std::uint64_t surplus = file.skip(UINT64_MAX); surplus > 0) {
    file.refuse("the file is too long: it has {} bytes more than its shape {} needs", surplus,
                to_string(header.shape));
  }
}

Tensor widen_i16(const std::byte* elements, const Shape& shape) {
  Tensor tensor(shape, DType::i32);
  std::copy_n(reinterpret_cast<const std::int16_t*>(elements), shape.elements(),
              tensor.data<std::int32_t>().begin());
  return tensor;
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  InputFile file(path);
  const Header header = read_header(file);
  const std::size_t bytes = promised_bytes(file, header);
  Memory memory = read_elements(file, header, bytes);
  expect_end(file, header);
  if (bytes == 0) return Tensor(header.shape, header.type.dtype);

  std::byte* const elements = memory.get();
  to_native_order({elements, bytes}, header.type.stored_bytes);
  if (header.type.stored_bytes == sizeof(std::int16_t)) return widen_i16(elements, header.shape);
  return Tensor::adopt(elements, header.shape, header.type.dtype, std::move(memory));
}

}  // namespace weir
