#include <fmt/format.h>

#include <array>

#include <weir/kernels/attributes.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail {
namespace {

template <class T>
std::string describe_one(const std::string& name, const T& value) {
  if constexpr (std::same_as<T, bool>) {
    return value ? name : "";
  } else if constexpr (std::same_as<T, Tensor>) {
    return fmt::format("{}={}{}", name, to_string(value.dtype()), to_string(value.shape()));
  } else if constexpr (OneOf<T, Integers, Reals>) {
    return fmt::format("{}=[{}]", name, fmt::join(value, ", "));
  } else {
    return fmt::format("{}={}", name, value);
  }
}

std::string_view type_name(const Attribute& value) {
  constexpr std::array names{"bool",           "std::int64_t", "double",      "std::string",
                             "weir::Integers", "weir::Reals",  "weir::Tensor"};
  static_assert(names.size() == std::variant_size_v<Attribute>);
  return names.at(value.index());
}

}  // namespace

void fail_attribute(const Attributes& attributes, std::string_view name, const Attribute& wanted) {
  const auto found = attributes.find(name);
  if (found == attributes.end())
    fail("the attribute \"{}\" is missing; it was given {}", name,
         attributes.empty() ? "none" : describe(attributes));
  fail("the attribute \"{}\" has the wrong type: it was given as {}, and is read as {}", name,
       type_name(found->second), type_name(wanted));
}

std::string describe(const Attributes& attributes) {
  std::vector<std::string> parts;
  for (const auto& entry : attributes) {
    std::string part =
        std::visit([&](const auto& value) { return describe_one(entry.first, value); }, entry.second);
    if (!part.empty()) parts.push_back(std::move(part));
  }
  return parts.empty() ? "" : fmt::format("{{{}}}", fmt::join(parts, ", "));
}

}  // namespace weir::detail
