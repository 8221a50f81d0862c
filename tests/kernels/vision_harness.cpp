#include "vision_harness.hpp"

namespace weir::kernel_tests {

void in_every_type_and_layout(const std::function<void(DType, bool channels_last)>& body) {
  for (const DType dtype : float_types) {
    for (const bool channels_last : {false, true}) {
      INFO(to_string(dtype), channels_last ? std::string(" NHWC") : std::string(" NCHW"));
      body(dtype, channels_last);
    }
  }
}

std::int64_t place_in(const Integers& sizes, bool channels_last, std::int64_t image, std::int64_t channel,
                      std::int64_t row, std::int64_t column) {
  return channels_last ? ((image * sizes[2] + row) * sizes[3] + column) * sizes[1] + channel
                       : ((image * sizes[1] + channel) * sizes[2] + row) * sizes[3] + column;
}

void for_each_window(
    const WindowCase& shapes, bool last,
    const std::function<void(const Integers&, std::int64_t, const std::vector<Tap>&)>& visit) {
  const Shape y = laid_out(shapes.y, false);
  for (std::int64_t position = 0; position < y.elements(); ++position) {
    const Integers at = index_of(position, y);
    std::vector<Tap> taps;
    for (std::int64_t i = 0; i < shapes.window[0]; ++i) {
      for (std::int64_t j = 0; j < shapes.window[1]; ++j) {
        const std::int64_t row = at[2] * shapes.strides[0] + i * shapes.dilations[0] - shapes.padding[0];
        const std::int64_t column = at[3] * shapes.strides[1] + j * shapes.dilations[1] - shapes.padding[2];
        if (row >= 0 && row < shapes.x[2] && column >= 0 && column < shapes.x[3])
          taps.push_back({i, j, row, column});
      }
    }
    visit(at, place_in(shapes.y, last, at[0], at[1], at[2], at[3]), taps);
  }
}

std::string image_mismatch(const Reals& actual, const Reals& expected, DType dtype) {
  return mismatch(actual, expected, dtype, 2 * epsilon_of(dtype), dtype == f64 ? 1e-11 : 1e-4);
}

Reals run_spec(const KernelSpec& spec, Arrays inputs, Options options) {
  if (inputs.size() < spec.inputs.size())
    inputs.push_back(Array::hollow(spec.inputs.back().dtype, spec.inputs.back().shape));
  return run(spec.name, spec.attributes, inputs, {Array(spec.outputs[0].dtype, spec.outputs[0].shape)},
             options);
}

Reals finished_plainly(Reals y, const Integers& sizes, bool last, const Reals& bias, const Reals& addend,
                       bool relu) {
  for (std::int64_t at = 0; at < std::ssize(y); ++at) {
    if (!bias.empty()) y[at] += bias[(last ? at : at / (sizes[2] * sizes[3])) % sizes[1]];
    y[at] += addend[at];
    if (relu && y[at] < 0) y[at] = 0;
  }
  return y;
}

}  // namespace weir::kernel_tests
