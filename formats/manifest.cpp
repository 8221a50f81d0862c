#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <weir/formats/blocks.hpp>
#include <weir/formats/json.hpp>
#include <weir/formats/manifest.hpp>
#include <weir/formats/text.hpp>
#include <weir/register/fail.hpp>
#include <weir/register/visit.hpp>

namespace weir::detail {
namespace {

namespace json = boost::json;

constexpr std::string_view manifest_format = "weir checkpoint";
constexpr std::int64_t version_with_wholes = 1;
constexpr std::int64_t version_with_parts = 2;
constexpr std::int64_t most_recorded_steps = std::int64_t{1} << 62;

// As text, since many readers of JSON keep only 53 bits of a number.
std::string checksum_text(std::uint64_t checksum) { return fmt::format("{:016x}", checksum); }

std::uint64_t parse_checksum(const JsonField& field) {
  const std::string text = field.text();
  std::uint64_t checksum = 0;
  std::from_chars(text.data(), text.data() + text.size(), checksum, 16);
  if (checksum_text(checksum) != text) fail("{} is not a checksum", field.place());
  return checksum;
}

// Of the compact form, so that it survives an editor's line ends and indentation.
std::uint64_t content_checksum(const json::value& content) {
  const std::string text = json::serialize(content);
  return checksum_of(std::as_bytes(std::span(text)));
}

json::array shape_json(const Shape& shape) { return json::array(shape.begin(), shape.end()); }

json::object entry_json(const Manifest::Entry& entry) {
  json::object object;
  object["dtype"] = to_string(entry.tiling.dtype());
  object["shape"] = shape_json(entry.tiling.shape());
  json::array& parts = object["parts"].emplace_array();
  for (const Manifest::Part& part : entry.parts) {
    const Box& box = entry.tiling.parts()[parts.size()];
    json::object& fields = parts.emplace_back(json::object()).get_object();
    fields["file"] = part.file;
    fields["first"] = shape_json(box.first);
    fields["size"] = shape_json(box.size);
    json::array& checksums = fields["checksums"].emplace_array();
    for (const std::uint64_t checksum : part.checksums) checksums.emplace_back(checksum_text(checksum));
  }
  return object;
}

DType parse_dtype(const JsonField& field) {
  const std::string name = field.text();
  for (const DType dtype : all_dtypes) {
    if (to_string(dtype) == name) return dtype;
  }
  fail("{} is not a type of weir's", field.place());
}

Tiling parse_tiling(const JsonField& field, const std::vector<JsonField>& parts) {
  const DType dtype = parse_dtype(field["dtype"]);
  const Shape shape = field["shape"].shape();
  std::vector<Box> boxes;
  boxes.reserve(parts.size());
  for (const JsonField& part : parts) boxes.push_back({part["first"].shape(), part["size"].shape()});
  try {
    return {dtype, shape, std::move(boxes)};
  } catch (const Error& error) {
    fail("{}: {}", field.place(), error.what());
  }
}

Manifest::Part parse_part(const JsonField& field, std::uint64_t bytes) {
  Manifest::Part part{field["file"].text(), {}};
  check_name_in_folder(part.file);
  for (const JsonField& checksum : field["checksums"].items())
    part.checksums.push_back(parse_checksum(checksum));
  if (part.checksums.size() != blocks_in(bytes))
    fail("{} does not have one checksum for each block", field.place());
  return part;
}

Manifest::Entry parse_entry(const JsonField& field) {
  const std::vector<JsonField> parts = field["parts"].items();
  Manifest::Entry entry{parse_tiling(field, parts), {}};
  for (const JsonField& part : parts)
    entry.parts.push_back(parse_part(part, entry.tiling.bytes_of(entry.parts.size())));
  return entry;
}

json::object job_json(const JobRecord& job) {
  json::object object;
  object["steps"] = job.bookmark.steps;
  json::object& positions = object["positions"].emplace_object();
  for (const auto& [reader, position] : job.bookmark.positions)
    positions[reader] = json::array(position.begin(), position.end());
  json::object& histories = object["histories"].emplace_object();
  for (const auto& [variable, versions] : job.histories) {
    json::array& names = histories[variable].emplace_array();
    for (const std::string& name : versions) names.emplace_back(name);
  }
  return object;
}

JobRecord parse_job(const JsonField& field, const Manifest& manifest) {
  JobRecord job{{.steps = field["steps"].count()}};
  if (job.bookmark.steps > most_recorded_steps) fail("{} has more than 2^62 steps", field.place());
  for (const auto& [reader, numbers] : field["positions"].members()) {
    Position& position = job.bookmark.positions[reader];
    for (const JsonField& number : numbers.items()) position.push_back(number.integer());
  }
  for (const auto& [variable, versions] : field["histories"].members()) {
    const auto present = manifest.tensors.find(variable);
    for (const JsonField& version : versions.items()) {
      const auto past = manifest.tensors.find(job.histories[variable].emplace_back(version.text()));
      if (present == manifest.tensors.end() || past == manifest.tensors.end() ||
          past->second.tiling.dtype() != present->second.tiling.dtype() ||
          past->second.tiling.shape() != present->second.tiling.shape())
        fail("{} is not a tensor like its variable", version.place());
    }
  }
  return job;
}

}  // namespace

void check_name_in_folder(const std::string& file) {
  if (file.empty() || file == "." || file == ".." || file.find('/') != std::string::npos ||
      file != printable(file))
    fail("\"{}\" is not the name of a file in the checkpoint's own folder", printable(file));
}

std::string name_of_part(const std::string& name, const Tiling& tiling, std::size_t part) {
  if (tiling.parts().size() == 1) return name;
  const Box& box = tiling.parts()[part];
  std::vector<std::string> ranges;
  ranges.reserve(box.size.rank());
  for (std::size_t axis = 0; axis < box.size.rank(); ++axis)
    ranges.push_back(fmt::format("{}:{}", box.first[axis], box.first[axis] + box.size[axis]));
  return fmt::format("{}[{}]", name, fmt::join(ranges, ", "));
}

std::string to_json(const Manifest& manifest) {
  json::value content;
  json::object& tensors = content.emplace_object()["tensors"].emplace_object();
  for (const auto& [name, entry] : manifest.tensors) tensors[name] = entry_json(entry);
  json::object& jobs = content.get_object()["jobs"].emplace_object();
  for (const auto& [name, job] : manifest.jobs) {
    check_json_name(name);
    for (const auto& entry : job.bookmark.positions) check_json_name(entry.first);
    jobs[name] = job_json(job);
  }

  const bool has_parts =
      std::ranges::any_of(manifest.tensors, [](const auto& entry) { return entry.second.parts.size() > 1; });
  json::object top;
  top["format"] = manifest_format;
  top["version"] = has_parts ? version_with_parts : version_with_wholes;
  top["checksum"] = checksum_text(content_checksum(content));
  top["content"] = std::move(content);
  std::string text = json::serialize(top) + '\n';
  if (text.size() > most_manifest_bytes)
    fail("the manifest would have {} bytes, and the limit is {}", text.size(), most_manifest_bytes);
  return text;
}

Manifest parse_manifest(std::string_view text) {
  const json::value value = parse_json(without_byte_order_mark(text));
  const JsonField top(value, "the manifest");
  if (!top.has("format") || top["format"].text() != manifest_format)
    fail("this is not a checkpoint's manifest");
  const std::int64_t version = top["version"].count();
  if (version != version_with_wholes && version != version_with_parts)
    fail("the checkpoint has version {}, and this weir reads up to version {}; use a newer weir", version,
         version_with_parts);
  const JsonField content = top["content"];
  if (parse_checksum(top["checksum"]) != content_checksum(value.at("content")))
    fail("the manifest is damaged, or was edited: it does not match its checksum");

  Manifest manifest;
  for (const auto& [name, field] : content["tensors"].members()) manifest.tensors[name] = parse_entry(field);
  for (const auto& [name, field] : content["jobs"].members())
    manifest.jobs[name] = parse_job(field, manifest);
  return manifest;
}

}  // namespace weir::detail
