// The rules of docs/architecture.md hold in this checkout, and each notices a planted breach.
#include <doctest/doctest.h>

#include "layering/rules.hpp"
#include "support/temp_folder.hpp"

namespace {

void expect_no_breach(const std::string& lines) { REQUIRE_MESSAGE(lines.empty(), lines); }

struct Checkout {
  void add_line(const std::string& path, const std::string& line) { tree.files[path] += line + '\n'; }

  layering::SourceTree tree = layering::SourceTree::read(WEIR_SOURCES);
};

}  // namespace

TEST_CASE_FIXTURE(Checkout, "a folder includes only from the folders before it") {
  expect_no_breach(layering::includes_against_order(tree));

  add_line("kernels/draws.cpp", "#include <weir/graph/job.hpp>");
  add_line("register/shape.cpp", R"(#include "../formats/idx.hpp")");
  CHECK(layering::includes_against_order(tree) ==
        "kernels/draws.cpp includes <weir/graph/job.hpp>\n"
        "register/shape.cpp includes \"../formats/idx.hpp\"\n");
}

TEST_CASE_FIXTURE(Checkout, "public headers show nothing internal and no dependency") {
  expect_no_breach(layering::leaks_in_public_headers(tree));

  add_line("graph/job.hpp", "#include <weir/register/ring.hpp>");
  add_line("graph/job.hpp", "#include <cuda_runtime.h>");
  add_line("graph/plan.hpp", "namespace caf { class actor; }");
  add_line("register/lost.hpp", "");
  add_line("register/CMakeLists.txt", "weir_public_headers(lost.hpp)");
  CHECK(layering::leaks_in_public_headers(tree) ==
        "graph/job.hpp includes <weir/register/ring.hpp>\n"
        "graph/job.hpp includes <cuda_runtime.h>\n"
        "graph/plan.hpp names caf\n"
        "register/lost.hpp is not reached from weir.hpp\n");
}

TEST_CASE_FIXTURE(Checkout, "examples use only the public interface") {
  expect_no_breach(layering::internals_in_programs(tree));

  add_line("examples/ssp.cpp", "#include <weir/graph/graph.hpp>");
  add_line("examples/ssp.cpp", "weir::detail::Ref ref;");
  CHECK(layering::internals_in_programs(tree) ==
        "examples/ssp.cpp includes <weir/graph/graph.hpp>\n"
        "examples/ssp.cpp names weir::detail\n");
}

TEST_CASE_FIXTURE(Checkout, "CAF and the other large dependencies stay in their few files") {
  expect_no_breach(layering::dependencies_out_of_place(tree));

  add_line("graph/plan.cpp", "#include <dnnl.hpp>");
  CHECK(layering::dependencies_out_of_place(tree) == "graph/plan.cpp includes <dnnl.hpp>\n");
  for (const std::string name : {"a", "b", "c", "d", "e", "f"})
    add_line("actors/cluster/" + name + ".cpp", "#include <caf/all.hpp>");
  CHECK(layering::dependencies_out_of_place(tree).ends_with(" files include CAF\n"));
}

TEST_CASE_FIXTURE(Checkout, "every source file belongs to a target") {
  expect_no_breach(layering::unused_files(tree));

  add_line("graph/orphan.cpp", "#include <weir/graph/orphan.hpp>");
  add_line("graph/orphan.hpp", "");
  add_line("graph/CMakeLists.txt", "# target_sources(weir PRIVATE orphan.cpp)");
  CHECK(layering::unused_files(tree) == "graph/orphan.cpp is not used\ngraph/orphan.hpp is not used\n");
}

TEST_CASE("what a user keeps in the checkout is no part of the project") {
  const support::TempFolder folder;
  folder.write("CMakeLists.txt", "add_subdirectory(tools)");
  for (const auto* name : {"xor.cpp", "mine/main.cpp", "tools/orphan.cpp", "tools/build/CMakeCache.txt",
                           "tools/build/probe.cpp"})
    folder.write(name, "");
  CHECK(layering::unused_files(layering::SourceTree::read(folder.path())) ==
        "tools/orphan.cpp is not used\n");
}
