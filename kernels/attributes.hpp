#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <weir/register/tensor.hpp>

namespace weir {

using Integers = std::vector<std::int64_t>;
using Reals = std::vector<double>;
using Attribute = std::variant<bool, std::int64_t, double, std::string, Integers, Reals, Tensor>;

/// The settings of one use of an operator, by name.
using Attributes = std::map<std::string, Attribute, std::less<>>;

namespace detail {

[[noreturn]] void fail_attribute(const Attributes& attributes, std::string_view name,
                                 const Attribute& wanted);

/// Such as "{axes=[0], keep_dims}", or nothing when there are none.
std::string describe(const Attributes& attributes);

}  // namespace detail

/// Throws `Error` unless the attribute is there, and is a `T`.
template <class T>
const T& attribute(const Attributes& attributes, std::string_view name) {
  const auto found = attributes.find(name);
  const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  if (value == nullptr) detail::fail_attribute(attributes, name, Attribute(std::in_place_type<T>));
  return *value;
}

/// A boolean attribute, which is false when absent.
inline bool flag(const Attributes& attributes, std::string_view name) {
  return attributes.contains(name) && attribute<bool>(attributes, name);
}

}  // namespace weir
