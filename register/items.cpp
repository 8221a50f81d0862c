#include <string_view>

#include <weir/register/items.hpp>

namespace weir::detail {

// Both compilers end the signature with "T = the type]".
std::string ItemType::name() const {
  std::string text = signature();
  text.erase(0, text.find("T = ") + 4).pop_back();
  constexpr std::string_view abi_tag = "__cxx11::";
  for (auto at = text.find(abi_tag); at != std::string::npos; at = text.find(abi_tag))
    text.erase(at, abi_tag.size());
  return text;
}

}  // namespace weir::detail
