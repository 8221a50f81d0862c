#include <weir/formats/input_file.hpp>
#include <weir/formats/replace_file.hpp>
#include <weir/graph/plan/file_format.hpp>
#include <weir/graph/plan/saving.hpp>

namespace weir {
namespace detail {
namespace {

// Stops early at a file that is foreign or too large, which may be endless.
std::string content_of(InputFile& file) {
  constexpr std::size_t chunk = std::size_t{64} << 10;
  std::string content;
  for (std::size_t count = chunk;
       count == chunk && content.size() <= max_plan_file_bytes && may_be_plan_file(content);) {
    content.resize(content.size() + chunk);
    count = file.read(std::as_writable_bytes(std::span(content).last(chunk)));
    content.resize(content.size() - chunk + count);
  }
  return content;
}

}  // namespace

// The checksum comes after the audit, whose complaint says more about what was changed.
Plan plan_from(std::string_view content, const CustomOperators& operators) {
  ParsedPlan parsed = parse_plan_file(content);
  Callables callables;
  try {
    audit(parsed.message, operators);
    expect(!parsed.fails_checksum, "its checksum does not match");
    callables = fit_to_machine(parsed.message, operators);
  } catch (const Error& error) {
    fail("{}: {}", parsed.fails_checksum ? "the file is damaged or was edited" : "the plan is not valid",
         error.what());
  }
  return make_plan(std::make_shared<const proto::Plan>(std::move(parsed.message)),
                   std::make_shared<const Callables>(std::move(callables)));
}

}  // namespace detail

Plan Plan::load(const std::filesystem::path& path) { return load(path, {}); }

Plan Plan::load(const std::filesystem::path& path, const detail::CustomOperators& operators) {
  detail::InputFile file(path);
  const std::string content = detail::content_of(file);
  try {
    return detail::plan_from(content, operators);
  } catch (const Error& error) {
    file.refuse("{}", error.what());
  }
}

void Plan::save(const std::filesystem::path& path, PlanFormat format) const {
  const std::string content =
      format == PlanFormat::text ? detail::text_plan_file(*message_) : detail::binary_plan_file(*message_);
  detail::replace_file(path, [&](const detail::RawFile& file) { file.write(0, content); });
}

}  // namespace weir
