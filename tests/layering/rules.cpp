#include "layering/rules.hpp"

#include <algorithm>
#include <array>
#include <string_view>

namespace layering {
namespace {

constexpr std::array<std::string_view, 7> layers{"register", "formats", "kernels", "boxing",
                                                 "graph",    "actors",  "tools"};

struct Dependency {
  std::string_view headers;
  std::vector<std::string_view> homes;
};

std::vector<Dependency> confined_dependencies() {
  return {{"<caf/", {"actors/pool.", "actors/runtime.", "actors/scheduler.", "actors/cluster/"}},
          {"<openssl/", {"actors/cluster/"}},
          {"<dnnl", {"kernels/cpu/onednn"}},
          {"<hwy/", {"kernels/cpu/"}},
          {"<cublas", {"kernels/cuda/"}},
          {"<cudnn", {"kernels/cuda/"}},
          {"<cuda", {"kernels/cuda/", "boxing/nccl/"}},
          {"<nccl", {"boxing/nccl/"}}};
}

constexpr std::size_t most_files_with_caf = 6;

// Whatever is not the library comes after it.
std::size_t layer_of(std::string_view path) {
  return std::ranges::find(layers, path.substr(0, path.find('/'))) - layers.begin();
}

bool is_standard(const std::string& directive) {
  return directive.starts_with('<') && directive.find_first_of("./") == std::string::npos;
}

std::set<std::string> public_headers(const SourceTree& tree) { return tree.listed("weir_public_headers"); }

// The lines for those directives of a file for which `is_wrong(directive, included file)` holds.
std::string wrong_includes(const SourceTree& tree, const std::string& path, const auto& is_wrong) {
  std::string lines;
  for (const std::string& directive : tree.directives(path)) {
    if (is_wrong(directive, tree.resolve(path, directive)))
      lines.append(path).append(" includes ").append(directive) += '\n';
  }
  return lines;
}

}  // namespace

std::string includes_against_order(const SourceTree& tree) {
  std::string lines;
  for (const auto& file : tree.files) {
    lines +=
        wrong_includes(tree, file.first, [&](const std::string& /*directive*/, const std::string& included) {
          // The one exception: only the simulated plug-in, which is a test's, compiles this line.
          if (file.first == "kernels/cuda/launch.cuh" && included == "tests/simulator/device_shim.hpp")
            return false;
          return !included.empty() && layer_of(included) > layer_of(file.first);
        });
  }
  return lines;
}

std::string leaks_in_public_headers(const SourceTree& tree) {
  const std::set<std::string> headers = public_headers(tree);
  const std::set<std::string> reached = tree.reached_from({"weir.hpp"});
  std::string lines;
  for (const std::string& header : headers) {
    lines += wrong_includes(tree, header, [&](const std::string& directive, const std::string& included) {
      return !is_standard(directive) && !headers.contains(included);
    });
    // A forward declaration would show a type without including anything.
    for (const char* name : {"caf", "google", "boost", "dnnl", "gloo", "fmt"}) {
      const std::string& text = tree.files.at(header);
      if (text.find(name + std::string("::")) != std::string::npos ||
          text.find(std::string("namespace ") + name) != std::string::npos)
        lines.append(header).append(" names ").append(name) += '\n';
    }
    if (!reached.contains(header)) lines += header + " is not reached from weir.hpp\n";
  }
  return lines;
}

std::string internals_in_programs(const SourceTree& tree) {
  const std::set<std::string> headers = public_headers(tree);
  std::string lines;
  for (const auto& [path, text] : tree.files) {
    if (!path.starts_with("examples/") && !path.starts_with("tests/api/")) continue;
    lines += wrong_includes(tree, path, [&](const std::string& /*directive*/, const std::string& included) {
      return layer_of(included) < layers.size() && !headers.contains(included);
    });
    if (text.find("detail::") != std::string::npos) lines += path + " names weir::detail\n";
  }
  return lines;
}

std::string dependencies_out_of_place(const SourceTree& tree) {
  const std::vector<Dependency> dependencies = confined_dependencies();
  std::string lines;
  std::set<std::string> with_caf;
  for (const auto& file : tree.files) {
    const std::string& path = file.first;
    if (layer_of(path) == layers.size()) continue;
    const auto is_here = [&](std::string_view home) { return path.starts_with(home); };
    lines += wrong_includes(tree, path, [&](const std::string& directive, const std::string& /*included*/) {
      if (directive.starts_with("<caf/")) with_caf.insert(path);
      return std::ranges::any_of(dependencies, [&](const Dependency& dependency) {
        return directive.starts_with(dependency.headers) && std::ranges::none_of(dependency.homes, is_here);
      });
    });
  }
  if (with_caf.size() > most_files_with_caf)
    lines += std::to_string(with_caf.size()) + " files include CAF\n";
  return lines;
}

std::string unused_files(const SourceTree& tree) {
  const std::set<std::string> used = tree.reached_from(tree.listed());
  std::string lines;
  for (const auto& file : tree.files) {
    if (!used.contains(file.first) && !file.first.ends_with("CMakeLists.txt"))
      lines += file.first + " is not used\n";
  }
  return lines;
}

}  // namespace layering
