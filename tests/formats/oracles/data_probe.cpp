// Does with weir what the scripts beside it check against other programs. Each line of standard input is one
// command, with its arguments; results go into .npy files.
#include <cstdint>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <weir/weir.hpp>

namespace {

namespace data = weir::data;
using Words = std::vector<std::string>;

weir::Color color_named(const std::string& name) {
  using enum weir::Color;
  return std::map<std::string, weir::Color>{{"rgb", rgb}, {"bgr", bgr}, {"grey", grey}}.at(name);
}

weir::Interpolation interpolation_named(const std::string& name) {
  return name == "bicubic" ? weir::Interpolation::bicubic : weir::Interpolation::bilinear;
}

// Writes each tensor of one batch of everything to PREFIX + its name + ".npy".
void write_batch(weir::Job& job, const weir::Flow<data::Sample>& samples, const std::string& prefix) {
  weir::sink("write", data::batch(samples, 1000), [&](const weir::Tensors& batch) {
    for (const auto& [name, tensor] : batch) {
      if (!name.starts_with(weir::detail::position_prefix)) weir::write_npy(prefix + name + ".npy", tensor);
    }
  });
  weir::Session(weir::compile(job)).run_to_end();
}

// IMAGE PREFIX SHORTER_SIDE SIZE INTERPOLATION
void prepare_image(const Words& words) {
  weir::Job job("prepare");
  const data::ImageOptions options{.shorter_side = std::stoi(words.at(3)),
                                   .size = std::stoi(words.at(4)),
                                   .interpolation = interpolation_named(words.at(5)),
                                   .normalize = {{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}}}};
  write_batch(job, data::decode_images(data::read_images(job, {{words.at(1)}}), options), words.at(2));
}

// FOLDER PREFIX
void decode_records(const Words& words) {
  weir::Job job("decode");
  auto samples = data::read_ofrecords(job, {words.at(1)});
  for (const data::RawOptions& options : std::vector<data::RawOptions>{
           {.feature = "floats", .shape = {2, 2}},
           {.feature = "doubles", .shape = {2}, .dtype = weir::DType::f64},
           {.feature = "int32s", .shape = {3}, .dtype = weir::DType::i32, .truncate = true},
           {.feature = "int64s", .shape = {1}, .dtype = weir::DType::i64},
           {.feature = "bytes", .shape = {3}, .dtype = weir::DType::i8}}) {
    samples = data::decode_raw(samples, options);
  }
  samples = data::decode_images(samples, {.normalize = std::nullopt});
  write_batch(job, samples, words.at(2));
}

void copy_records(const std::string& from, const std::string& to) {
  weir::OFRecordReader reader(from);
  weir::OFRecordWriter writer(to);
  while (const std::optional<weir::Record> record = reader.next()) writer.write(*record);
  writer.close();
}

void run_command(const Words& words) {
  const std::string& command = words.at(0);
  const std::string& from = words.at(1);
  const std::string& to = words.at(2);
  if (command == "copy-npy") {
    weir::write_npy(to, weir::read_npy(from));
  } else if (command == "decode-image") {
    weir::write_npy(to, weir::read_image(from, {.color = color_named(words.at(3))}));
  } else if (command == "resize") {
    weir::write_npy(to, weir::resize_image(weir::read_npy(from), std::stoi(words.at(3)),
                                           std::stoi(words.at(4)), interpolation_named(words.at(5))));
  } else if (command == "prepare-image") {
    prepare_image(words);
  } else if (command == "decode-records") {
    decode_records(words);
  } else if (command == "copy-records") {
    copy_records(from, to);
  } else {
    throw weir::Error("there is no command " + command);
  }
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream words(line);
    run_command({std::istream_iterator<std::string>(words), {}});
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
