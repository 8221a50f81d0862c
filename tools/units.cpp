#include "units.hpp"

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <string>

#include "command.hpp"

namespace weir::tool {
namespace {

struct Unit {
  std::string_view name;
  double size = 1;
};

using Units = std::initializer_list<Unit>;

const Units size_prefixes{{"", 1},     {"k", 1e3},     {"K", 1e3},     {"M", 1e6},     {"G", 1e9},
                          {"T", 1e12}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}};

std::optional<double> quantity_of(std::string_view text, Units prefixes, Units units) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || std::signbit(number)) return std::nullopt;
  text.remove_prefix(end - text.data());
  if (text.starts_with(' ')) text.remove_prefix(1);
  for (const Unit& prefix : prefixes) {
    for (const Unit& unit : units) {
      if (text == std::string(prefix.name).append(unit.name)) return number * prefix.size * unit.size;
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse_quantity(std::string_view option, std::string_view wanted, std::string_view text) {
  throw UsageError(fmt::format("{} needs {}, not \"{}\"", option, wanted, text));
}

}  // namespace

double bytes_per_second_of(std::string_view option, std::string_view text) {
  const std::optional<double> rate =
      quantity_of(text, size_prefixes, {{"B/s", 1}, {"b/s", 0.125}, {"bit/s", 0.125}, {"bps", 0.125}});
  if (!rate || *rate == 0)
    refuse_quantity(option, "a rate such as 10Gb/s, in bits, or 1.25GB/s, in bytes", text);
  return *rate;
}

double bytes_of(std::string_view option, std::string_view text) {
  const std::optional<double> bytes = quantity_of(text, size_prefixes, {{"B", 1}});
  if (!bytes) refuse_quantity(option, "a size such as 150kB or 2MiB", text);
  return *bytes;
}

double seconds_of(std::string_view option, std::string_view text) {
  const std::optional<double> seconds =
      quantity_of(text, {{"", 1}, {"m", 1e-3}, {"u", 1e-6}, {"µ", 1e-6}, {"n", 1e-9}}, {{"s", 1}});
  if (!seconds) refuse_quantity(option, "a time such as 50us or 2ms", text);
  return *seconds;
}

}  // namespace weir::tool
