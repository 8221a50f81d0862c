#pragma once

#include <string>

#include "layering/source_tree.hpp"

/// Each rule gives a line for each breach of it.
namespace layering {

/// A layer includes only from itself and from the layers before it.
std::string includes_against_order(const SourceTree& tree);
/// A public header includes only public and standard headers, and `weir.hpp` reaches it.
std::string leaks_in_public_headers(const SourceTree& tree);
/// Examples and the tests of the API include no internal header, and name nothing in `weir::detail`.
std::string internals_in_programs(const SourceTree& tree);
/// Each large dependency stays in its few places, so that replacing it is a small port.
std::string dependencies_out_of_place(const SourceTree& tree);
/// Every file is named by a CMake list, or included by one that is.
std::string unused_files(const SourceTree& tree);

}  // namespace layering
