// docs/operator-table.md is written from the operators' definitions and the devices' tables of kernels.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>

#include <weir/boxing/distribution.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/passes/passes.hpp>
#include <weir/kernels/cpu/backend.hpp>
#include <weir/kernels/cuda/catalog.hpp>
#include <weir/register/environment.hpp>
#include <weir/register/visit.hpp>

#include "cases.hpp"
#include "support/tensors.hpp"

namespace oracles {
namespace {

using weir::detail::BuiltIn;

constexpr std::string_view table_preface = R"(# Operator table

These are the operators that a plan names as its kernels. The [functions that you call](jobs.md#operators) are made of
them, and so are their gradients. `reshape`, `box` and the rate primitives run no kernel.

- **Operands** counts the inputs and the outputs.
- **Gradient** is "no" for what only a backward pass, an optimizer or the compiler adds, and for sources.
- **CPU** and **GPU** give the types of the first output that have a kernel. Floats are `f64`, `f32`, `f16` and `bf16`.
- **Splits** are the [layouts](parallelism.md#meshes-and-layouts) of the inputs and outputs in which it runs piece by
  piece, on a mesh or in micro-batches, for inputs of the given ranks. "yes" means that it has some, without an
  example here. Every operator also runs whole on each device.

A test writes this page when `WEIR_UPDATE_DOCS=1` is set, and otherwise fails if it is out of date.

| Operator | Operands | Gradient | CPU | GPU | Splits |
|---|---|---|---|---|---|
)";

std::string kernel_types(const std::string& name, bool (*has_kernel)(std::string_view, weir::DType)) {
  std::vector<std::string_view> types;
  for (const weir::DType dtype : weir::detail::all_dtypes) {
    if (has_kernel(name, dtype)) types.push_back(to_string(dtype));
  }
  const std::map<std::string, std::string> short_names{{"", "none"},
                                                       {"f64 f32 f16 bf16", "floats"},
                                                       {"f64 f32 f16 bf16 i64 i32 i8 u8", "numbers"},
                                                       {"f64 f32 f16 bf16 i64 i32 i8 u8 bool", "all"}};
  const std::string list = fmt::format("{}", fmt::join(types, " "));
  return short_names.contains(list) ? short_names.at(list) : list;
}

// The first use of each operator in the cases or their gradients, by its number of inputs.
using FirstUses = std::map<std::pair<const weir::Operator*, std::size_t>, weir::Call>;

FirstUses first_uses() {
  FirstUses uses;
  for (const OperatorCase& test : operator_cases()) {
    const weir::detail::GraphPtr graph =
        weir::detail::differentiate(weir::detail::graph_of(Sketch(test, weir::DType::f64).job));
    for (const weir::detail::Node& node : graph->nodes()) {
      for (const std::size_t inputs : {node.inputs.size(), BuiltIn::many})
        uses.try_emplace({node.op, inputs}, graph->call(node));
    }
  }
  return uses;
}

// All the entries of one name.
using Variants = std::vector<BuiltIn>;

std::string counts_of(const Variants& variants, std::size_t BuiltIn::* count) {
  const auto [fewest, most] = std::ranges::minmax(variants, {}, count);
  if (most.*count == BuiltIn::many) return "n";
  return fewest.*count == most.*count ? std::to_string(most.*count)
                                      : fmt::format("{}–{}", fewest.*count, most.*count);
}

std::string splits_of(const Variants& variants, const FirstUses& uses) {
  const auto has_splits = [](const BuiltIn& entry) { return entry.op->splits != nullptr; };
  const auto shown = std::ranges::find_if(variants, [&](const BuiltIn& entry) {
    return has_splits(entry) && uses.contains({entry.op, entry.inputs});
  });
  if (shown == variants.end()) return std::ranges::any_of(variants, has_splits) ? "yes" : "none";
  const weir::Call& call = uses.at({shown->op, shown->inputs});
  std::vector<std::size_t> ranks;
  std::ranges::transform(call.inputs, std::back_inserter(ranks), &weir::Type::rank);
  const auto words = [](const std::vector<weir::Layout>& layouts) {
    std::string text = weir::detail::to_string(layouts);
    std::erase_if(text, [](char letter) { return letter == '[' || letter == ']' || letter == ','; });
    return text;
  };
  std::vector<std::string> signatures;
  for (const weir::Signature& signature : shown->op->splits(call))
    signatures.push_back(fmt::format("`{} → {}`", words(signature.inputs), words(signature.outputs)));
  if (signatures.empty()) return "yes";
  return fmt::format("{} {}: {}", ranks.size() == 1 ? "rank" : "ranks", fmt::join(ranks, " "),
                     fmt::join(signatures, ", "));
}

std::string operator_table() {
  const FirstUses uses = first_uses();
  std::map<std::string, Variants> by_name;
  for (const BuiltIn& entry : weir::detail::built_ins()) by_name[entry.op->name].push_back(entry);
  std::string page(table_preface);
  for (const auto& [name, variants] : by_name) {
    const bool has_gradient =
        std::ranges::any_of(variants, [](const BuiltIn& entry) { return entry.op->gradient != nullptr; });
    page += fmt::format("| `{}` | {} → {} | {} | {} | {} | {} |\n", name,
                        counts_of(variants, &BuiltIn::inputs), counts_of(variants, &BuiltIn::outputs),
                        has_gradient ? "yes" : "no", kernel_types(name, weir::detail::cpu_has_kernel),
                        kernel_types(name, weir::detail::cuda_kernels::gpu_has_kernel),
                        splits_of(variants, uses));
  }
  return page;
}

}  // namespace

TEST_CASE("the operator table in the docs is up to date" * doctest::test_suite("cpu only")) {
  const std::string path = WEIR_DOCS "/operator-table.md";
  const std::string table = operator_table();
  if (weir::detail::environment("WEIR_UPDATE_DOCS") == "1") std::ofstream(path) << table;
  std::ifstream file(path);
  const bool is_current = std::string(std::istreambuf_iterator(file), {}) == table;
  CHECK_MESSAGE(is_current, "to rewrite it: WEIR_UPDATE_DOCS=1 scripts/test -R 'operator table'");
}

}  // namespace oracles
