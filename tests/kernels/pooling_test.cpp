// Pooling and its gradients, against plain loops.
#include <algorithm>

#include "vision_harness.hpp"

namespace weir::kernel_tests {
namespace {

TEST_CASE("max pooling matches a plain loop and the first of equal maxima takes the gradient") {
  std::vector<WindowCase> cases = pooling_cases();
  cases.push_back(
      {"more channels than a vector", {2, 19, 4, 4}, {2, 19, 2, 2}, {3, 3}, {2, 2}, {1, 1, 1, 1}});
  for (const WindowCase& shapes : cases) {
    INFO(shapes.name);
    in_every_type_and_layout([&](DType dtype, bool last) {
      // Below zero, so that padding with zeros would show, and with many ties.
      const Array x = Array::pattern(dtype, laid_out(shapes.x, last), 1, -5, -1);
      const Array dy = Array::pattern(dtype, laid_out(shapes.y, last), 2);
      const Reals pixels = x.values();
      const Reals slopes = dy.values();
      Reals y(slopes.size(), -infinity);
      Reals dx(pixels.size());
      for_each_window(shapes, last, [&](const Integers& at, std::int64_t out, const std::vector<Tap>& taps) {
        std::int64_t best = 0;
        for (const Tap& tap : taps) {
          const std::int64_t in = place_in(shapes.x, last, at[0], at[1], tap.row, tap.column);
          if (pixels[in] > y[out]) y[out] = pixels[best = in];
        }
        dx[best] += slopes[out];
      });
      CHECK(mismatch(run_spec(shapes.spec("max_pool2d", dtype, last), {x}), y, dtype) == "");
      const Arrays inputs{x, Array(dtype, dy.region.shape, y), dy};
      CHECK(mismatch(run_spec(shapes.spec("max_pool2d_gradient", dtype, last), inputs), dx, dtype) == "");
    });
  }
}

TEST_CASE("max pooling keeps NaN and infinities") {
  const WindowCase shapes{"", {1, 1, 1, 8}, {1, 1, 1, 4}, {1, 2}, {1, 2}};
  in_every_type_and_layout([&](DType dtype, bool last) {
    const Array x(dtype, laid_out(shapes.x, last),
                  {not_a_number, 1, 2, not_a_number, -infinity, -infinity, infinity, 3});
    CHECK(mismatch(run_spec(shapes.spec("max_pool2d", dtype, last), {x}),
                   {not_a_number, not_a_number, -infinity, infinity}, dtype) == "");
  });
}

// The padding may count, but never what overhangs it.
double divisor_of(const WindowCase& shapes, const Integers& at, std::size_t taps, bool include_padding) {
  const auto padded = [&](std::size_t axis) {
    const std::int64_t size = shapes.padding[2 * axis] + shapes.x[2 + axis] + shapes.padding[2 * axis + 1];
    return std::min(shapes.window[axis], size - at[2 + axis] * shapes.strides[axis]);
  };
  return include_padding ? static_cast<double>(padded(0) * padded(1)) : static_cast<double>(taps);
}

TEST_CASE("average pooling and its gradient match plain loops with and without the padding") {
  for (const WindowCase& shapes : pooling_cases()) {
    for (const bool padded : {false, true}) {
      INFO(shapes.name, ", padding counts: ", padded);
      in_every_type_and_layout([&](DType dtype, bool last) {
        const Array x = Array::pattern(dtype, laid_out(shapes.x, last), 1);
        const Array dy = Array::pattern(dtype, laid_out(shapes.y, last), 2, 1, 4);
        const Reals pixels = x.values();
        const Reals slopes = dy.values();
        Reals y(slopes.size());
        Reals dx(pixels.size());
        for_each_window(
            shapes, last, [&](const Integers& at, std::int64_t out, const std::vector<Tap>& taps) {
              const double divisor = divisor_of(shapes, at, taps.size(), padded);
              for (const Tap& tap : taps) {
                const std::int64_t in = place_in(shapes.x, last, at[0], at[1], tap.row, tap.column);
                y[out] += pixels[in] / divisor;
                dx[in] += slopes[out] / divisor;
              }
            });
        CHECK(image_mismatch(run_spec(shapes.spec("avg_pool2d", dtype, last, padded), {x}), y, dtype) == "");
        CHECK(image_mismatch(run_spec(shapes.spec("avg_pool2d_gradient", dtype, last, padded), {dy}), dx,
                             dtype) == "");
      });
    }
  }
}

}  // namespace
}  // namespace weir::kernel_tests
