#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "support/tensors.hpp"

namespace operator_table {

using Values = std::vector<weir::Value>;
using Arguments = std::vector<support::Numbers>;

struct Row {
  std::string name;
  std::vector<weir::Shape> inputs;
  std::function<weir::Value(const Values&)> build;
  weir::Shape result;
  /// Element i of the result, the plain way.
  std::function<double(const Arguments&, std::size_t i)> expected;
  double lowest_input = -2;
};

/// Each row gets every check in operators_test.cpp.
std::vector<Row> table();

}  // namespace operator_table
