#include <doctest/doctest.h>

#include <array>
#include <chrono>
#include <complex>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

#include <weir/register/error.hpp>
#include <weir/register/items.hpp>
#include <weir/register/serializer.hpp>
#include <weir/register/wire.hpp>

namespace {

using weir::Serializable;

struct Reading {
  double value = 0;
  std::array<char, 3> unit{};
  std::optional<int> sensor;
  weir::Shape shape;

  bool operator==(const Reading&) const = default;
};

class Metres {
 public:
  explicit Metres(double length) : length_(length) {}
  bool operator==(const Metres&) const = default;

 private:
  double length_;
};

struct Tree {
  std::string label;
  std::vector<Tree> children;

  bool operator==(const Tree&) const = default;
};

struct Descriptor {
  int number = 0;
};

template <class T>
struct Holder {
  int before = 0;
  T held;
};

struct Undefined;

struct Forest : std::vector<Forest> {};

template <class T>
std::string bytes_of(const T& value) {
  weir::ByteWriter out;
  out.write(value);
  return out.bytes();
}

template <class T>
bool comes_back(const T& value) {
  const std::string bytes = bytes_of(value);
  weir::ByteReader in(bytes);
  return in.read<T>() == value && in.is_at_end();
}

}  // namespace

template <>
struct weir::Serializer<Tree> {
  static void write(ByteWriter& out, const Tree& tree) { out.write(tree.label, tree.children); }
  static Tree read(ByteReader& in) { return {in.read<std::string>(), in.read<std::vector<Tree>>()}; }
};

template <>
struct weir::Serializer<Descriptor> {};

TEST_CASE("plain values and the standard containers of them are read as they were written") {
  using namespace std::string_literals;
  CHECK(comes_back(-7));
  CHECK(comes_back(weir::DType::bf16));
  CHECK(comes_back(std::complex(1.0, -2.0)));
  CHECK(comes_back(std::chrono::seconds(3)));
  CHECK(comes_back(Reading{1.5, {'k', 'g'}, 4, {2, 3}}));
  CHECK(comes_back("a\0b"s));
  CHECK(comes_back(U"wide"s));
  CHECK(comes_back(std::vector<float>()));
  CHECK(comes_back(std::vector{true, false, true}));
  CHECK(comes_back(std::vector{Metres(1), Metres(2)}));
  CHECK(comes_back(std::array{"a"s, ""s}));
  CHECK(comes_back(std::vector<std::optional<std::string>>{"a", std::nullopt}));
  CHECK(comes_back(std::tuple(1, "two"s, std::pair<const char, double>('3', 4.0), std::tuple())));
  CHECK(comes_back(std::map<std::string, std::vector<int>>{{"a", {1, 2}}, {"b", {}}}));
  CHECK(comes_back(std::unordered_map<int, std::string>{{1, "a"}, {2, "b"}}));
  CHECK(comes_back(std::vector<std::variant<std::monostate, int, std::string>>{{}, 1, "a"}));
}

TEST_CASE("a serializer may use those of the containers of its own type") {
  CHECK(comes_back(Tree{"root", {{"leaf", {}}, {"branch", {{"twig", {}}}}}}));
}

TEST_CASE("what shows an address is not serializable at any depth") {
  CHECK_FALSE(Serializable<int*>);
  CHECK_FALSE(Serializable<Undefined*>);
  CHECK_FALSE(Serializable<void (*)()>);
  CHECK_FALSE(Serializable<std::string_view>);
  CHECK_FALSE(Serializable<std::span<int>>);
  CHECK_FALSE(Serializable<std::reference_wrapper<int>>);
  CHECK_FALSE(Serializable<std::vector<int>::iterator>);
  CHECK_FALSE(Serializable<std::shared_ptr<Undefined>>);
  CHECK_FALSE(Serializable<std::vector<std::optional<const char*>>>);
  CHECK_FALSE(Serializable<std::variant<int, int*>>);
  CHECK_FALSE(Serializable<std::array<int*, 2>>);
  CHECK_FALSE(Serializable<std::tuple<int&>>);
  CHECK_FALSE(Serializable<std::map<int, int, bool (*)(int, int)>>);
  CHECK_FALSE(Serializable<Holder<Undefined*>>);
  CHECK_FALSE(Serializable<Holder<const int&>>);
  CHECK_FALSE(Serializable<Holder<std::optional<int*>>>);
  CHECK_FALSE(Serializable<Holder<Holder<std::string_view>>>);
  CHECK(Serializable<Holder<Holder<double>>>);
  CHECK(Serializable<Holder<std::array<double, 1000>>>);
}

TEST_CASE("a type without a serializer can still be an item and has a name") {
  CHECK_FALSE(weir::detail::item_type<Forest>.can_cross());
  CHECK_FALSE(weir::detail::item_type<std::vector<Descriptor>>.can_cross());
  CHECK(weir::detail::item_type<Tree>.can_cross());
  CHECK(weir::detail::item_type<std::shared_ptr<int>>.name() == "std::shared_ptr<int>");
}

TEST_CASE("tensors keep their names and types and shapes on the wire") {
  const weir::Tensors back =
      weir::detail::tensors_from_wire(weir::detail::to_wire({{"a", weir::Tensor({2, 1}, {1.5F, -2.0F})},
                                                             {"empty", weir::Tensor()},
                                                             {"scalar", weir::Tensor({}, {true})}}));
  REQUIRE(back.size() == 3);
  CHECK(back.at("a").shape() == weir::Shape{2, 1});
  CHECK(back.at("a").to_vector<float>() == std::vector{1.5F, -2.0F});
  CHECK(back.at("empty").shape() == weir::Shape{0});
  CHECK(back.at("scalar").item<bool>());
}

TEST_CASE("a large tensor is attached and not copied unless its memory may go") {
  weir::Tensor large({256, 256});
  std::vector<weir::Tensor> attached;
  weir::ByteWriter out(attached);
  out.write(large);
  CHECK(out.bytes().size() < 100);
  CHECK(weir::ByteReader(out.bytes(), attached).read<weir::Tensor>().address() == large.address());
  CHECK_THROWS_AS(weir::ByteReader(out.bytes()).read<weir::Tensor>(), weir::Error);

  out.write(weir::Tensor::wrap(large.data<float>().data(), large.shape()));
  CHECK(attached.size() == 1);
  CHECK(out.bytes().size() > large.bytes().size());
}

TEST_CASE("bytes that are cut short or changed give an error or a value") {
  using Mixed = std::tuple<weir::Tensors, std::vector<double>, std::variant<int, std::string>>;
  const std::string bytes = bytes_of(Mixed({{"x", weir::Tensor({2}, {1, 2})}}, {3.0}, "four"));
  int refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    CHECK_THROWS_AS(weir::ByteReader(std::string_view(bytes).substr(0, at)).read<Mixed>(), weir::Error);
    std::string changed = bytes;
    changed[at] = '\x7f';
    try {
      weir::ByteReader(changed).read<Mixed>();
    } catch (const weir::Error&) {
      ++refused;
    }
  }
  CHECK(refused >= 5 * 8);  // Each byte of the five sizes.
  CHECK_THROWS_AS(weir::detail::tensors_from_wire(weir::detail::to_wire(weir::Tensors()) + "x"), weir::Error);
}
