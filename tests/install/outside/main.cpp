// A pipeline of a flow and two tensor stages, which fails unless it gets the right sum.
#include <cstdlib>
#include <iostream>
#include <optional>
#include <vector>

#include <weir/weir.hpp>

int main() {
  weir::Job job("outside");
  const weir::Value doubled = job.input("x", {3}) * 2.0;
  job.on(weir::cpu(1));
  job.output("sum", weir::sum(doubled));

  const auto numbers =
      job.source("count", [n = 0.0F]() mutable { return n < 10 ? std::optional(++n) : std::nullopt; });
  const auto batches = weir::map("batch", weir::pack(numbers, 3), [](const std::vector<float>& rows) {
    return weir::Tensors{{"x", weir::Tensor({std::ssize(rows)}, rows)}};
  });
  float total = 0;
  weir::sink("add", job.steps(batches),
             [&](const weir::Tensors& results) { total += results.at("sum").item<float>(); });

  weir::Session(weir::compile(job, {.micro_batches = 2})).run_to_end();
  std::cout << "total " << total << '\n';
  return total == 110 ? EXIT_SUCCESS : EXIT_FAILURE;
}
