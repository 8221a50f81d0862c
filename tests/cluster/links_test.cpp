#include <doctest/doctest.h>

#include <weir/actors/cluster/links.hpp>

#include "support/ranks.hpp"

using weir::detail::Links;

TEST_CASE("gather gives every process all the words by rank") {
  support::on_ranks(3, [](const weir::ClusterOptions& options) {
    Links links(options);
    CHECK(links.gather(std::to_string(links.rank())) == std::vector<std::string>{"0", "1", "2"});
  });
}
