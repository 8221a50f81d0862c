#pragma once

#include <string_view>

/// Quantities on the command line. Each needs its unit, since a guess may be wrong by eight times or a
/// thousand. They throw `UsageError`.
namespace weir::tool {

/// Such as "10Gb/s", "10Gbit/s" or "10Gbps" for bits, and "1.25GB/s" or "100MiB/s" for bytes.
double bytes_per_second_of(std::string_view option, std::string_view text);
/// Such as "150kB" or "2MiB".
double bytes_of(std::string_view option, std::string_view text);
/// Such as "50us". It may be 0.
double seconds_of(std::string_view option, std::string_view text);

}  // namespace weir::tool
