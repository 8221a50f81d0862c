#include "resnet/data_set.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "resnet/commands.hpp"
#include "resnet/config.hpp"

namespace resnet {
namespace {

bool has_record_files(const std::filesystem::path& folder) {
  std::error_code unreadable;  // Listing the images will say why.
  return std::ranges::any_of(std::filesystem::directory_iterator(folder, unreadable), [](const auto& entry) {
    return entry.is_regular_file() && entry.path().filename().string().starts_with("part-");
  });
}

}  // namespace

DataSet::DataSet(std::filesystem::path folder, RecordFormat format, bool skips_damaged)
    : folder_(std::move(folder)), format_(std::move(format)), skips_damaged_(skips_damaged) {
  if (!has_record_files(folder_)) {
    images_ = weir::data::list_image_folder(folder_, tell);
    format_.samples = std::ssize(images_->files);
    format_.classes = std::ssize(images_->classes);
  } else if (format_.samples == 0 || format_.classes == 0) {
    survey_records();
  }
  if (format_.samples == 0) throw weir::FormatError(folder_.string() + " has no samples");
}

void DataSet::survey_records() {
  std::int64_t samples = 0;
  std::int64_t classes = 0;
  weir::Job job("survey");
  weir::sink("count", labelled(job, {}), [&](const weir::data::Sample& sample) {
    if (!sample.damage.empty() && !skips_damaged_) throw weir::FormatError(sample.damage);
    if (!sample.damage.empty()) return;
    ++samples;
    classes = std::max(classes, sample.tensors.at("label").item<std::int64_t>() + 1);
  });
  weir::Session(weir::compile(job)).run_to_end();
  format_.samples = samples;
  if (format_.classes == 0) format_.classes = classes;
}

weir::Flow<weir::data::Sample> DataSet::labelled(weir::Job& job,
                                                 const weir::data::ReadOptions& reading) const {
  if (images_) return weir::data::read_images(job, *images_, reading);
  const auto check = [classes =
                          format_.classes > 0 ? format_.classes : most_classes](weir::data::Sample& sample) {
    const auto label = sample.tensors.at("label").item<std::int64_t>();
    if (label < 0 || label >= classes)
      throw weir::FormatError(fmt::format("the label {} is not from 0 to {}", label, classes - 1));
  };
  return weir::data::transform(
      "check label",
      weir::data::decode_raw(weir::data::read_ofrecords(job, {.folder = folder_}, reading),
                             {.feature = format_.label_feature, .name = "label", .dtype = weir::DType::i64}),
      check);
}

weir::Flow<weir::Tensors> DataSet::batches(weir::Job& job, const weir::data::ReadOptions& reading,
                                           weir::data::ImageOptions preprocessing, std::int64_t batch) const {
  if (!images_) preprocessing.feature = format_.image_feature;
  preprocessing.name = "image";
  return weir::data::batch(
      weir::data::decode_images(labelled(job, reading), preprocessing, {.replicas = weir::available_cores()}),
      static_cast<int>(batch), {.skip_damaged = skips_damaged_ ? tell : nullptr});
}

}  // namespace resnet
