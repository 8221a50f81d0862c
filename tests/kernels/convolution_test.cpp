// Convolutions and their gradients, against plain loops.
#include <algorithm>
#include <cmath>
#include <random>

#include <weir/kernels/windows.hpp>

#include "vision_harness.hpp"

namespace weir::kernel_tests {
namespace {

struct Convolved {
  Convolved(const WindowCase& shapes, DType dtype, bool last)
      : x(Array::pattern(dtype, laid_out(shapes.x, last), 1)),
        filter(Array::pattern(dtype, laid_out(shapes.filter(), last), 2, -2, 2, 0.5)),
        dy(Array::pattern(dtype, laid_out(shapes.y, last), 3, -2, 2)),
        y(dy.region.shape.elements()),
        dx(x.region.shape.elements()),
        for_filter(filter.region.shape.elements()) {
    const Reals pixels = x.values();
    const Reals weights = filter.values();
    const Reals slopes = dy.values();
    const Integers sizes = shapes.filter();
    for_each_window(shapes, last, [&](const Integers& at, std::int64_t out, const std::vector<Tap>& taps) {
      const std::int64_t group = at[1] / (sizes[0] / shapes.groups);
      for (const Tap& tap : taps) {
        for (std::int64_t channel = 0; channel < sizes[1]; ++channel) {
          const std::int64_t in =
              place_in(shapes.x, last, at[0], group * sizes[1] + channel, tap.row, tap.column);
          const std::int64_t weight = place_in(sizes, last, at[1], channel, tap.i, tap.j);
          y[out] += pixels[in] * weights[weight];
          dx[in] += slopes[out] * weights[weight];
          for_filter[weight] += slopes[out] * pixels[in];
        }
      }
    });
  }

  Array x;
  Array filter;
  Array dy;
  Reals y;
  Reals dx;
  Reals for_filter;
};

TEST_CASE("a convolution and its gradients match plain loops") {
  for (const WindowCase& shapes : convolution_cases()) {
    INFO(shapes.name);
    in_every_type_and_layout([&](DType dtype, bool last) {
      const Convolved want(shapes, dtype, last);
      const auto result = [&](const std::string& name, const Arrays& inputs) {
        return run_spec(shapes.spec(name, dtype, last), inputs);
      };
      CHECK(image_mismatch(result("conv2d", {want.x, want.filter}), want.y, dtype) == "");
      CHECK(image_mismatch(result("conv2d_input_gradient", {want.dy, want.filter}), want.dx, dtype) == "");
      CHECK(image_mismatch(result("conv2d_filter_gradient", {want.x, want.dy}), want.for_filter, dtype) ==
            "");

      const KernelSpec spec = shapes.spec("conv2d_filter_gradient", dtype, last);
      const Array total = Array::pattern(dtype, spec.outputs[0].shape, 4);
      Reals sum = total.values();
      std::ranges::transform(sum, want.for_filter, sum.begin(), std::plus());
      const Arrays inputs{want.x, want.dy, Array::hollow(dtype, total.region.shape)};
      CHECK(image_mismatch(run(spec.name, spec.attributes, inputs, {total}, {.accumulate = true}), sum,
                           dtype) == "");
    });
  }
}

TEST_CASE("one convolution kernel takes full and short and empty batches on any number of threads") {
  WindowCase shapes{"large", {4, 16, 12, 12}, {4, 16, 12, 12}, {3, 3}, {1, 1}, {1, 1, 1, 1}};
  const KernelSpec spec = shapes.spec("conv2d", f32, false);
  const Convolved full(shapes, f32, false);
  const auto kernel =
      make_kernel(spec.name, spec.attributes, {full.x, full.filter}, {full.dy}, {.threads = 3});
  for (const std::int64_t images : {4, 1, 0, 4}) {
    const Shape size{images, 16, 12, 12};
    const auto first = [&](const Reals& values) {
      return Reals(values.begin(), values.begin() + size.elements());
    };
    const Array y(f32, size);
    launch(*kernel, {Array(f32, size, first(full.x.values())), full.filter}, {y});
    CHECK(image_mismatch(y.values(), first(full.y), f32) == "");
  }
}

TEST_CASE("a convolution applies a bias and an addend and a ReLU that keeps NaN") {
  for (const WindowCase& shapes : convolution_cases()) {
    INFO(shapes.name);
    in_every_type_and_layout([&](DType dtype, bool last) {
      const Convolved want(shapes, dtype, last);
      const Array bias = Array::pattern(dtype == f64 ? f64 : f32, {shapes.y[1]}, 5);
      Reals addend = want.dy.values();
      if (!addend.empty()) addend.back() = not_a_number;
      KernelSpec spec = shapes.spec("conv2d", dtype, last);
      spec.attributes["relu"] = true;
      const Reals y = run_spec(spec, {want.x, want.filter, bias, Array(dtype, want.dy.region.shape, addend)});
      CHECK(image_mismatch(y, finished_plainly(want.y, shapes.y, last, bias.values(), addend, true), dtype) ==
            "");
    });
  }
}

// Winograd's transforms lose a few more bits than a sum does.
std::string dense_mismatch(const Reals& actual, const Reals& expected) {
  double largest = 1;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  return mismatch(actual, expected, f32, 0, 2e-5 * largest);
}

// The convolution or the gradient of its input, with an addend, and with the filter as it is and packed.
void check_dense_sweep(const WindowCase& shapes, const Convolved& want, bool backward, int threads) {
  KernelSpec spec = shapes.spec(backward ? "conv2d_input_gradient" : "conv2d", f32, true);
  const Array addend = Array::pattern(f32, spec.outputs[0].shape, 4);
  const Array bias = Array::pattern(f32, {shapes.y[1]}, 5);
  Arrays inputs{backward ? want.dy : want.x, want.filter,
                backward ? Array::hollow(f32, want.x.region.shape) : bias, addend};
  spec.attributes["relu"] = !backward;
  const Reals expected = backward
                             ? finished_plainly(want.dx, shapes.x, true, {}, addend.values(), false)
                             : finished_plainly(want.y, shapes.y, true, bias.values(), addend.values(), true);
  CHECK(dense_mismatch(run_spec(spec, inputs, {.threads = threads}), expected) == "");

  const detail::WindowProblem problem = detail::WindowProblem::of(spec);
  const Shape& filter = want.filter.region.shape;
  spec.attributes.insert(
      {{"packed", true}, {"backward", backward}, {"filter", Integers(filter.begin(), filter.end())}});
  for (const bool winograd : {false, true}) {
    if (!problem.is_dense() || (winograd && !problem.allows_winograd())) break;
    spec.attributes["winograd"] = winograd;
    inputs[1] = Array(f32, {detail::packed_filter_elements(problem.filter, backward, winograd)});
    run("pack_filter", spec.attributes, {want.filter}, {inputs[1]}, {.threads = threads});
    CHECK(dense_mismatch(run_spec(spec, inputs, {.threads = threads}), expected) == "");
  }
}

void check_dense(const WindowCase& shapes, int threads) {
  const Convolved want(shapes, f32, true);
  const KernelSpec spec = shapes.spec("conv2d_filter_gradient", f32, true);
  Reals twice = want.for_filter;
  for (double& value : twice) value *= 2;
  on_every_target([&] {
    for (const bool backward : {false, true}) check_dense_sweep(shapes, want, backward, threads);
    const Array total(f32, spec.outputs[0].shape);
    const Arrays inputs{want.x, want.dy, Array::hollow(f32, total.region.shape)};
    CHECK(dense_mismatch(run(spec.name, spec.attributes, inputs, {total}, {.threads = threads}),
                         want.for_filter) == "");
    CHECK(dense_mismatch(
              run(spec.name, spec.attributes, inputs, {total}, {.threads = threads, .accumulate = true}),
              twice) == "");
  });
}

TEST_CASE("property: dense convolutions of any geometry match plain loops" *
          doctest::test_suite("cpu only")) {
  for (int seed = 0; seed < 60; ++seed) {
    INFO("seed ", seed);
    std::mt19937_64 random(seed);
    const auto up_to = [&](std::int64_t most) { return static_cast<std::int64_t>(random() % most) + 1; };
    const bool is_three_by_three = seed % 4 == 0;
    WindowCase shapes{"", {up_to(2), up_to(20), 0, 0}, {0, up_to(20), 0, 0}, {3, 3}};
    shapes.y[0] = shapes.x[0];
    for (const std::size_t axis : {0, 1}) {
      if (!is_three_by_three) {
        shapes.window[axis] = up_to(4);
        shapes.strides[axis] = up_to(4);
        shapes.dilations[axis] = up_to(3);
      }
      shapes.padding[2 * axis] = up_to(4) - 1;
      shapes.padding[2 * axis + 1] = up_to(4) - 1;
      const std::int64_t border = shapes.padding[2 * axis] + shapes.padding[2 * axis + 1];
      const std::int64_t reach = (shapes.window[axis] - 1) * shapes.dilations[axis] + 1;
      shapes.x[2 + axis] = std::max<std::int64_t>(reach - border - 1, 0) + up_to(6);
      shapes.y[2 + axis] = (shapes.x[2 + axis] + border - reach) / shapes.strides[axis] + 1;
    }
    check_dense(shapes, 1);
  }
}

TEST_CASE("dense convolutions match plain loops across blocks and threads" *
          doctest::test_suite("cpu only")) {
  const std::vector<WindowCase> cases{
      {"deep and wide", {1, 530, 2, 4}, {1, 270, 2, 4}, {1, 1}},
      {"a stem", {2, 3, 30, 30}, {2, 70, 15, 15}, {5, 5}, {2, 2}, {2, 2, 2, 2}},
      {"strided", {1, 70, 9, 9}, {1, 70, 5, 5}, {3, 3}, {2, 2}, {1, 1, 1, 1}},
      {"Winograd's", {1, 32, 13, 14}, {1, 67, 13, 14}, {3, 3}, {1, 1}, {1, 1, 1, 1}},
      {"many of Winograd's tiles", {1, 32, 2, 260}, {1, 32, 2, 260}, {3, 3}, {1, 1}, {1, 1, 1, 1}}};
  for (int threads = 0; const WindowCase& shapes : cases) {
    INFO(shapes.name);
    check_dense(shapes, 3 - threads++ / 2);
  }
}

}  // namespace
}  // namespace weir::kernel_tests
