#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <weir/formats/image.hpp>
#include <weir/formats/ofrecord.hpp>
#include <weir/graph/job.hpp>
#include <weir/graph/vision.hpp>
#include <weir/register/serializer.hpp>

/// Data sets as stages: a reader gives samples, decoders make tensors of them, and `batch` makes feeds of
/// those. What comes out depends on the files and the options alone, never on threads. Settings that cannot
/// work throw `CompileError`, and missing files `FormatError`, when the stage is added.
namespace weir::data {

struct SamplePosition {
  std::int64_t epoch = 0;
  /// How many samples the reader has given in this epoch, damaged ones too.
  std::int64_t index = 0;

  bool operator==(const SamplePosition&) const = default;
};

struct Sample {
  /// As the reader found it.
  Record features;
  /// What goes into the batch.
  Tensors tensors;
  /// The file, and the place in it.
  std::string origin;
  /// If not empty, why the sample cannot be used, beginning with its origin. Decoders pass such a sample on.
  std::string damage;
  /// For whatever is random about it. Depends only on the reader's seed and the sample's position.
  std::uint64_t seed = 0;
  /// The reader's name, and where it stood before this sample.
  std::string reader;
  SamplePosition position;
};

}  // namespace weir::data

template <>
struct weir::Serializer<weir::data::Sample> {
  static void write(ByteWriter& out, const data::Sample& sample);
  static data::Sample read(ByteReader& in);
};

namespace weir::data {

/// Takes one line for the user.
using Notice = std::function<void(const std::string& line)>;

/// One of `count` readers that divide the data among them.
struct Share {
  int index = 0;
  int count = 1;
};

inline constexpr std::int64_t endless = -1;

struct ReadOptions {
  /// Of the stage, and of its position in a checkpoint.
  std::string name = "read";
  std::int64_t epochs = 1;
  /// Gives each epoch an order of its own.
  bool shuffle = false;
  std::uint64_t seed = 0;
  Share share{};
  /// What comes before is not decoded. The position in a loaded checkpoint overrides it.
  SamplePosition start{};
};

struct ImageFiles {
  std::vector<std::filesystem::path> files;
  /// One for each file, or none.
  std::vector<std::int64_t> labels{};
  /// The labels' names.
  std::vector<std::string> classes{};
};

/// Finds the JPEG and PNG files at any depth below each subfolder. The subfolders are the classes, numbered
/// in the order of their names, as in torchvision. Whatever else is there is skipped, with a notice.
ImageFiles list_image_folder(const std::filesystem::path& folder, const Notice& notice = {});

/// Gives each file's bytes as the feature "image", and any label as the i64 scalar "label".
Flow<Sample> read_images(Job& job, ImageFiles images, const ReadOptions& options = {},
                         Where where = Where::current());

/// Gives a row of each tensor, under its name. All need the same number of rows.
Flow<Sample> read_rows(Job& job, Tensors tensors, const ReadOptions& options = {},
                       Where where = Where::current());

/// The same for .npy files, which may be larger than memory unless they are gzipped or in Fortran order.
Flow<Sample> read_npy_rows(Job& job, const std::map<std::string, std::filesystem::path>& files,
                           const ReadOptions& options = {}, Where where = Where::current());

struct OFRecordParts {
  std::filesystem::path folder;
  /// A part's name is this and its number from 0, with or without leading zeros.
  std::string prefix = "part-";
  /// 0 takes all that are there.
  int count = 0;
  /// Shuffling draws the records from a buffer of this many, and reorders the parts unless that is off.
  int shuffle_buffer = 1024;
  bool shuffle_parts = true;
};

/// Gives each record's features. Shares are of whole parts.
Flow<Sample> read_ofrecords(Job& job, const OFRecordParts& parts, const ReadOptions& options = {},
                            Where where = Where::current());

/// Calls `function` on each sound sample. If it throws `FormatError`, the sample is damaged.
Flow<Sample> transform(const std::string& name, const Flow<Sample>& samples,
                       std::function<void(Sample&)> function, const StageOptions& stage = {},
                       Where where = Where::current());

struct RawOptions {
  std::string feature;
  /// Of the tensor. By default the feature's.
  std::string name{};
  Shape shape{};
  DType dtype = DType::f32;
  /// Cuts a list that is too long for the shape, and pads a short one with zeros.
  bool truncate = false;
  /// If not empty, a list may fill only some rows of the shape. The rest are zeros, and the i64 scalar of
  /// this name counts those that are filled.
  std::string length{};
};

/// Converts a list of numbers, or one string of bytes, to a tensor. Bytes are signed, unless the type is u8.
Flow<Sample> decode_raw(const Flow<Sample>& samples, const RawOptions& options,
                        const StageOptions& stage = {}, Where where = Where::current());

/// How an image gets its size.
enum class Crop : std::uint8_t {
  center,
  random,
  random_area,  ///< Stretches a random box of 8% to 100% of the area, with sides between 3:4 and 4:3.
  none,         ///< Stretches the whole image.
};

/// The steps, in their order.
struct ImageOptions {
  std::string feature = "image";
  /// Of the tensor. By default the feature's.
  std::string name{};
  DecodeOptions decode{};
  /// If not 0, scales the image until its shorter side has this length. Not for a crop that stretches.
  std::int64_t shorter_side = 0;
  /// An image that is too small to crop is enlarged first. Without a size, images keep their own.
  std::optional<Size2d> size{};
  Crop crop = Crop::center;
  Interpolation interpolation = Interpolation::bilinear;
  /// Mirrors half of the images.
  bool random_mirror = false;
  /// `std::nullopt` leaves u8 pixels, with the channels last.
  std::optional<NormalizeOptions> normalize = NormalizeOptions{};
};

/// Decodes a feature that holds a JPEG or a PNG, and removes it. This is the stage to give replicas.
Flow<Sample> decode_images(const Flow<Sample>& samples, const ImageOptions& options = {},
                           const StageOptions& stage = {}, Where where = Where::current());

struct BatchOptions {
  /// Leaves out each epoch's last batch if it is short.
  bool drop_short = false;
  /// With it, damaged samples are reported here, in order, and skipped. Without, the first stops the run.
  Notice skip_damaged{};
};

/// Gives `size` sound samples at a time, and fewer at the end of an epoch. As with `filter`, the result
/// cannot be joined with a flow from before it.
Flow<std::vector<Sample>> group(const Flow<Sample>& samples, int size, const BatchOptions& options = {},
                                Where where = Where::current());

/// Joins each group's tensors along a new first axis, as feeds for `Job::steps`, and adds the reader's
/// position with `set_position`.
Flow<Tensors> stack(const Flow<std::vector<Sample>>& groups, Where where = Where::current());

inline Flow<Tensors> batch(const Flow<Sample>& samples, int size, const BatchOptions& options = {},
                           Where where = Where::current()) {
  return stack(group(samples, size, options, where), where);
}

}  // namespace weir::data
