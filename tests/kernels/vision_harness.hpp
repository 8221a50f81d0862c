#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "harness.hpp"
#include "vision_cases.hpp"

// What the tests of the kernels on images share.
namespace weir::kernel_tests {

void in_every_type_and_layout(const std::function<void(DType, bool channels_last)>& body);

std::int64_t place_in(const Integers& sizes, bool channels_last, std::int64_t image, std::int64_t channel,
                      std::int64_t row, std::int64_t column);

/// A place in a window that falls on the image.
struct Tap {
  std::int64_t i;
  std::int64_t j;
  std::int64_t row;
  std::int64_t column;
};

/// Calls `visit(index, place in y, taps)` for each element of y.
void for_each_window(
    const WindowCase& shapes, bool last,
    const std::function<void(const Integers&, std::int64_t, const std::vector<Tap>&)>& visit);

/// Allows one rounding, and whatever another order of summing, or Winograd's method, loses.
std::string image_mismatch(const Reals& actual, const Reals& expected, DType dtype);

/// Gives the first output. A last input that lends only its shape may be left out.
Reals run_spec(const KernelSpec& spec, Arrays inputs, Options options = {});

/// `y` after the bias, which may be empty, the addend and the ReLU.
Reals finished_plainly(Reals y, const Integers& sizes, bool last, const Reals& bias, const Reals& addend,
                       bool relu);

}  // namespace weir::kernel_tests
