#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

/// OneFlow's files of records. A failure names the file; in reading it is a `FormatError`. One thread at a
/// time may use a reader or a writer.
namespace weir {

namespace detail {
class RecordFile;
}  // namespace detail

/// A list of byte strings, or of numbers.
using Feature = std::variant<std::vector<std::string>, std::vector<float>, std::vector<double>,
                             std::vector<std::int32_t>, std::vector<std::int64_t>>;
using Record = std::map<std::string, Feature, std::less<>>;

/// Reads a file in order, gzipped or not.
class OFRecordReader {
 public:
  explicit OFRecordReader(const std::filesystem::path& path);
  OFRecordReader(OFRecordReader&& other) noexcept;
  OFRecordReader& operator=(OFRecordReader&& other) noexcept;
  ~OFRecordReader();

  /// Nothing at the end. A damaged record throws, with its offset, and the next call goes on after it. After
  /// a damaged length there is no telling where that is, so the file ends.
  std::optional<Record> next();

 private:
  std::unique_ptr<detail::RecordFile> file_;
};

/// The file appears, whole, at `close`. A writer that is destroyed before then leaves any old file as it was.
class OFRecordWriter {
 public:
  explicit OFRecordWriter(const std::filesystem::path& path);
  OFRecordWriter(OFRecordWriter&& other) noexcept;
  OFRecordWriter& operator=(OFRecordWriter&& other) noexcept;
  ~OFRecordWriter();

  /// A record needs at least one feature, and less than 2 GiB.
  void write(const Record& record);
  void close();

 private:
  struct Output;
  std::unique_ptr<Output> output_;
};

}  // namespace weir
