// Where a format has a checksum, its target puts that right first, or no change would get past it.

#include "fuzz/targets.hpp"

#include <boost/json/serialize.hpp>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <stdexcept>

#include <weir/actors/trace/packets.hpp>
#include <weir/actors/trace/pieces.hpp>
#include <weir/actors/trace/report/report.hpp>
#include <weir/formats/blocks.hpp>
#include <weir/formats/exif.hpp>
#include <weir/formats/json.hpp>
#include <weir/formats/manifest.hpp>
#include <weir/formats/npy_rows.hpp>
#include <weir/formats/oneflow_checkpoint.hpp>
#include <weir/formats/record_file.hpp>
#include <weir/graph/plan/file_format.hpp>
#include <weir/graph/plan/saving.hpp>
#include <weir/weir.hpp>

#include "fuzz/seeds.hpp"

namespace fuzz {
namespace {

namespace detail = weir::detail;

void promise(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// One of two files in memory, which the next call for it replaces.
std::filesystem::path file_with(std::string_view bytes, std::size_t which = 0) {
  static const std::array files{memfd_create("fuzz", 0), memfd_create("fuzz", 0)};
  const int file = files.at(which);
  promise(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be written");
  return "/proc/self/fd/" + std::to_string(file);
}

void parse_idx(std::string_view bytes) { weir::read_idx(file_with(bytes)); }

void parse_npy(std::string_view bytes) {
  const std::filesystem::path path = file_with(bytes);
  const weir::Tensor whole = weir::read_npy(path);
  if (whole.shape().rank() == 0 || whole.shape()[0] == 0) return;
  const std::int64_t last = whole.shape()[0] - 1;
  const weir::Tensor row = detail::NpyRows(path).row(last);
  promise(std::ranges::equal(row.bytes(), whole.rows(last, 1).bytes()),
          "a row is the same when read by itself");
}

void parse_ofrecord(std::string_view bytes) {
  using Content = detail::RecordFile::Content;
  const std::filesystem::path path = file_with(bytes);
  detail::RecordFile reading(path);
  detail::RecordFile skipping(path);
  while (const auto record = reading.next(Content::read)) {
    const auto skipped = skipping.next(Content::skip);
    promise(skipped && skipped->origin == record->origin && skipped->damage.empty() == record->damage.empty(),
            "skipping finds what reading does");
    record->parse();
  }
}

void parse_exif(std::string_view bytes) {
  const int orientation = detail::exif_orientation(bytes);
  promise(orientation >= 1 && orientation <= 8, "an orientation is from 1 to 8");
}

void parse_image(std::string_view bytes) {
  const auto color = static_cast<weir::Color>(bytes.size() % 3);
  const weir::Tensor image = weir::decode_image(bytes, {.color = color, .max_pixels = 100'000});
  weir::resize_image(image, 5, 4, weir::Interpolation::bicubic);
}

void parse_png(std::string_view bytes) {
  std::string png(bytes);
  for (std::size_t chunk = 8, length = 0; chunk + 12 <= png.size(); chunk += length + 12) {
    length = 0;
    for (const unsigned char byte : png.substr(chunk, 4)) length = length << 8U | byte;
    if (chunk + length + 12 > png.size()) break;
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(&png[chunk + 4]), length + 4);
    for (std::size_t index = 0; index < 4; ++index)
      png[chunk + 8 + length + index] = static_cast<char>(checksum >> (24 - 8 * index));
  }
  parse_image(png);
}

void parse_safetensors(std::string_view bytes) { weir::read_safetensors(file_with(bytes)); }

void parse_manifest(std::string_view bytes) {
  boost::json::value top = detail::parse_json(bytes);
  if (top.is_object() && top.get_object().contains("content")) {
    const std::string content = serialize(top.at("content"));
    top.get_object()["checksum"] =
        fmt::format("{:016x}", detail::checksum_of(std::as_bytes(std::span(content))));
  }
  for (const auto& [name, entry] : detail::parse_manifest(serialize(top)).tensors) {
    std::uint64_t found = 0;
    for (const detail::Tiling::Run& run : entry.tiling.runs_in(0, entry.tiling.bytes())) found += run.bytes;
    promise(found == entry.tiling.bytes(), "the parts of a tensor hold each of its elements once");
  }
}

void parse_oneflow_meta(std::string_view bytes) { detail::parse_oneflow_meta(bytes).bytes(); }

void parse_plan(std::string_view bytes) {
  to_string(detail::plan_from(detail::binary_plan_file(detail::parse_plan_file(bytes).message), {}));
}

// Takes a field that has a length, and gives its content.
std::string_view take_field(std::string_view& message) {
  detail::trace::take_varint(message);
  const std::uint64_t size = detail::trace::take_varint(message).value_or(0);
  const std::string_view content = message.substr(0, size);
  message.remove_prefix(content.size());
  return content;
}

std::string with_part_checksums(std::string_view trace) {
  std::string mended(trace);
  for (std::string_view rest = trace; rest.starts_with('\n');) {
    std::string_view packet = take_field(rest);
    if (!packet.starts_with(static_cast<char>(detail::trace::field::packet::track_event << 3U | 2U)))
      continue;
    std::string_view event = take_field(packet);
    const std::string_view part = take_field(event);
    if (part.size() < 4) continue;
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(part.data() + 4), part.size() - 4);
    for (std::size_t index = 0; index < 4; ++index)
      mended[part.data() - trace.data() + index] = static_cast<char>(checksum >> 8 * index);
  }
  return mended;
}

void analyze(const weir::Trace& trace) {
  const weir::TraceSummary summary = trace.summary();
  to_string(summary);
  to_json(summary);
  trace.costs();
  trace.plans();
}

void parse_trace(std::string_view bytes) {
  const std::filesystem::path path = file_with(with_part_checksums(bytes));
  report_html(detail::trace::read_with_siblings(path));
  analyze(weir::Trace::load(path));
}

void parse_trace_pieces(std::string_view bytes) {
  const std::size_t gap = bytes.find(between_pieces);
  if (gap == std::string_view::npos) return;
  analyze(weir::Trace::merge({file_with(with_part_checksums(bytes.substr(0, gap)), 0),
                              file_with(with_part_checksums(bytes.substr(gap + between_pieces.size())), 1)}));
}

void parse_item(std::string_view bytes) {
  const std::string once = bytes_of(weir::ByteReader(bytes).read<Item>());
  promise(bytes_of(weir::ByteReader(once).read<Item>()) == once, "an item is read as it was written");
}

constexpr std::array all_targets{Target{"idx", parse_idx, idx_seeds},
                                 Target{"npy", parse_npy, npy_seeds},
                                 Target{"ofrecord", parse_ofrecord, ofrecord_seeds},
                                 Target{"exif", parse_exif, exif_seeds},
                                 Target{"jpeg", parse_image, jpeg_seeds},
                                 Target{"png", parse_png, png_seeds},
                                 Target{"safetensors", parse_safetensors, safetensors_seeds},
                                 Target{"manifest", parse_manifest, manifest_seeds},
                                 Target{"oneflow-meta", parse_oneflow_meta, oneflow_meta_seeds},
                                 Target{"plan", parse_plan, plan_seeds},
                                 Target{"text-plan", parse_plan, text_plan_seeds},
                                 Target{"trace", parse_trace, trace_seeds},
                                 Target{"trace-pieces", parse_trace_pieces, trace_piece_seeds},
                                 Target{"item", parse_item, item_seeds}};

}  // namespace

std::span<const Target> targets() { return all_targets; }

}  // namespace fuzz
