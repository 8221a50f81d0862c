// Batch norm, its gradients and its moving statistics, against plain loops.
#include <algorithm>
#include <cmath>

#include "vision_harness.hpp"

namespace weir::kernel_tests {
namespace {

// For each channel, the places of its elements.
std::vector<Integers> channel_places(const Integers& sizes, bool last) {
  std::vector<Integers> places(sizes[1]);
  const Shape shape = laid_out(sizes, last);
  for (std::int64_t at = 0; at < shape.elements(); ++at)
    places[index_of(at, shape)[last ? 3 : 1]].push_back(at);
  return places;
}

Arrays arrays_for(const std::vector<Region>& regions) {
  Arrays arrays;
  for (const Region& region : regions) arrays.emplace_back(region.dtype, region.shape);
  return arrays;
}

// The gradient comes from the Jacobian, element by element, and not from the formula that the kernels use.
struct Normalized {
  Normalized(const Integers& sizes, bool last, const Reals& x, const Reals& dy, const Reals& scale,
             const Reals& offset)
      : y(x.size()),
        dx(x.size()),
        saved(2 * sizes[0] * sizes[1]),
        sums(3 * sizes[1]),
        for_scale(sizes[1]),
        for_offset(sizes[1]) {
    const std::int64_t channels = sizes[1];
    for (std::int64_t channel = 0; const Integers& places : channel_places(sizes, last)) {
      const auto count = sums[channel] = static_cast<double>(places.size());
      for (const std::int64_t i : places) {
        sums[channels + channel] += x[i];
        sums[2 * channels + channel] += x[i] * x[i];
      }
      const double mean = sums[channels + channel] / count;
      const double inverse = 1 / std::sqrt(sums[2 * channels + channel] / count - mean * mean + 0.01);
      for (std::int64_t row = 0; row < sizes[0]; ++row) {
        saved[2 * row * channels + channel] = mean;
        saved[(2 * row + 1) * channels + channel] = inverse;
      }
      for (const std::int64_t i : places) {
        y[i] = (x[i] - mean) * inverse * scale[channel] + offset[channel];
        for_scale[channel] += dy[i] * (x[i] - mean) * inverse;
        for_offset[channel] += dy[i];
        for (const std::int64_t j : places) {
          const double through_statistics = (1 + (x[i] - mean) * (x[j] - mean) * inverse * inverse) / count;
          dx[j] += dy[i] * scale[channel] * inverse * ((i == j ? 1 : 0) - through_statistics);
        }
      }
      ++channel;
    }
  }

  Reals y;
  Reals dx;
  Reals saved;
  Reals sums;
  Reals for_scale;
  Reals for_offset;
};

TEST_CASE("batch norm and its gradients match plain loops") {
  for (const Integers& sizes : normalization_cases()) {
    INFO(laid_out(sizes, false));
    in_every_type_and_layout([&](DType dtype, bool last) {
      const KernelSpec forward = normalization_spec(sizes, false, dtype, last);
      const DType wide = forward.inputs[1].dtype;
      const Array x = Array::pattern(dtype, laid_out(sizes, last), 1, -2, 9, 0.5);
      const Array dy = Array::pattern(dtype, x.region.shape, 2);
      const Array scale = Array::pattern(wide, {sizes[1]}, 3, 1, 6, 0.25);
      const Array offset = Array::pattern(wide, {sizes[1]}, 4);
      const Normalized want(sizes, last, x.values(), dy.values(), scale.values(), offset.values());

      const Arrays results = arrays_for(forward.outputs);
      CHECK(image_mismatch(run(forward.name, forward.attributes, {x, scale, offset}, results), want.y,
                           dtype) == "");
      CHECK(image_mismatch(results[1].values(), want.saved, wide) == "");
      CHECK(mismatch(results[2].values(), want.sums, f64, 64 * epsilon_of(wide), 1e-7) == "");

      const KernelSpec backward = normalization_spec(sizes, true, dtype, last);
      const Arrays gradients = arrays_for(backward.outputs);
      const Arrays inputs{x, dy, scale, Array(wide, results[1].region.shape, want.saved)};
      CHECK(image_mismatch(run(backward.name, backward.attributes, inputs, gradients), want.dx, dtype) == "");
      CHECK(image_mismatch(gradients[1].values(), want.for_scale, wide) == "");
      CHECK(image_mismatch(gradients[2].values(), want.for_offset, wide) == "");
    });
  }
}

TEST_CASE("batch norm with an addend and a ReLU gives what the three give in turn") {
  for (const Integers& sizes : {Integers{3, 8, 2, 5}, {2, 19, 3, 1}}) {
    in_every_type_and_layout([&](DType dtype, bool last) {
      KernelSpec forward = normalization_spec(sizes, false, dtype, last);
      forward.attributes["relu"] = true;
      const DType wide = forward.inputs[1].dtype;
      const Array x = Array::pattern(dtype, laid_out(sizes, last), 1, -2, 9, 0.5);
      const Array addend = Array::pattern(dtype, x.region.shape, 5, -2, 2, 0.25);
      const Array scale = Array::pattern(wide, {sizes[1]}, 3, 1, 6, 0.25);
      const Array offset = Array::pattern(wide, {sizes[1]}, 4, -1, 1);
      const Array dy = Array::pattern(dtype, x.region.shape, 2);
      const Arrays results = arrays_for(forward.outputs);
      const Reals y = run(forward.name, forward.attributes, {x, scale, offset, addend}, results);
      Reals masked = dy.values();
      std::ranges::transform(masked, y, masked.begin(),
                             [](double slope, double at) { return at > 0 ? slope : 0; });
      const Normalized want(sizes, last, x.values(), masked, scale.values(), offset.values());
      // A GPU rounds the normalized value before it adds.
      CHECK(mismatch(y, finished_plainly(want.y, sizes, last, {}, addend.values(), true), dtype, 0,
                     16 * epsilon_of(dtype)) == "");

      const KernelSpec backward = normalization_spec(sizes, true, dtype, last);
      Arrays gradients = arrays_for(backward.outputs);
      gradients.push_back(dy);
      const Arrays inputs{x, dy, scale, results[1], results[0]};
      CHECK(image_mismatch(run(backward.name, backward.attributes, inputs, gradients), want.dx, dtype) == "");
      CHECK(image_mismatch(gradients[1].values(), want.for_scale, wide) == "");
      CHECK(image_mismatch(gradients[2].values(), want.for_offset, wide) == "");
      CHECK(dy.values() == masked);
    });
  }
}

TEST_CASE("batch norm of many pixels on several threads is precise though the first is an outlier" *
          doctest::test_suite("cpu only")) {
  constexpr std::int64_t pixels = 4000;
  constexpr std::int64_t channels = 17;
  const KernelSpec spec = normalization_spec({1, channels, pixels, 1}, false, f32, true);
  Reals x(pixels * channels, 1050);
  for (std::int64_t at = channels; at < std::ssize(x); ++at) x[at] = at / channels % 2 == 0 ? 1001 : 999;
  const double shift = 49.0 / pixels;
  const double variance = (2500.0 + pixels - 1) / pixels - shift * shift;
  Reals saved(channels, 1000 + shift);
  saved.resize(2 * channels, 1 / std::sqrt(variance + 0.01));
  const Arrays inputs{Array(f32, spec.inputs[0].shape, x), Array::pattern(f32, {channels}, 1),
                      Array::pattern(f32, {channels}, 2)};
  on_every_target([&] {
    const Arrays results = arrays_for(spec.outputs);
    run(spec.name, spec.attributes, inputs, results, {.threads = 3});
    CHECK(mismatch(results[1].values(), saved, f32, 1e-5) == "");
  });
}

TEST_CASE("batch norm of an empty batch gives sums and gradients of zero") {
  in_every_type_and_layout([](DType dtype, bool last) {
    for (const bool backward : {false, true}) {
      const KernelSpec spec = normalization_spec({0, 8, 2, 2}, backward, dtype, last);
      Arrays inputs;
      for (const Region& input : spec.inputs) inputs.push_back(Array::pattern(input.dtype, input.shape, 1));
      const Arrays outputs = arrays_for(spec.outputs);
      run(spec.name, spec.attributes, inputs, outputs);
      for (const Array& output : outputs) CHECK(output.values() == Reals(output.region.shape.elements()));
    }
  });
}

TEST_CASE("batch norm keeps its precision when the mean dwarfs the deviation") {
  const KernelSpec spec = normalization_spec({4, 4, 1, 1}, false, f32, false);
  Reals x;
  Reals y;
  for (const double step : {-1, 1, -1, 1}) {
    x.insert(x.end(), 4, 10'000 + step);
    y.insert(y.end(), 4, step / std::sqrt(1.01));
  }
  const Arrays inputs{Array(f32, {4, 4, 1, 1}, x), Array::of(f32, {1, 1, 1, 1}),
                      Array::of(f32, {0, 0, 0, 0})};
  CHECK(mismatch(run(spec.name, spec.attributes, inputs, arrays_for(spec.outputs)), y, f32, 2e-3) == "");
}

TEST_CASE("moving statistics move in place and ignore batches that are too small") {
  // The channels saw {1, 2, 6}, {8} and nothing.
  const Array sums(f64, {3, 3}, {3, 1, 0, 9, 8, 0, 41, 64, 0});
  for (const DType dtype : {f32, f64}) {
    for (const bool unbiased : {false, true}) {
      const Array mean = Array::of(dtype, {7, 4, 5});
      const Array variance = Array::of(dtype, {1, 2, 3});
      run("moving_statistics", {{"momentum", 0.25}, {"unbiased", unbiased}}, {mean, variance, sums},
          {mean, variance});
      CHECK(mean.values() == Reals{6, 5, 5});
      CHECK(image_mismatch(variance.values(), unbiased ? Reals{2.5, 2, 3} : Reals{0.75 + 14.0 / 12, 1.5, 3},
                           dtype) == "");
    }
  }
}

TEST_CASE("channels are scaled and shifted in place") {
  const Integers sizes{2, 3, 3, 5};
  in_every_type_and_layout([&](DType dtype, bool last) {
    const Array x = Array::pattern(dtype, laid_out(sizes, last), 1);
    const Reals scale{2, -0.5, 3};
    const Reals offset{1, 0, -7};
    Reals y = x.values();
    for (std::size_t channel = 0; const Integers& places : channel_places(sizes, last)) {
      for (const std::int64_t i : places) y[i] = y[i] * scale[channel] + offset[channel];
      ++channel;
    }
    const DType wide = dtype == f64 ? f64 : f32;
    CHECK(run("scale_channels", {{"channels_last", last}},
              {x, Array::of(wide, scale), Array::of(wide, offset)}, {x}) == y);
  });
}

}  // namespace
}  // namespace weir::kernel_tests
