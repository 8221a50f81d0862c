#include <algorithm>
#include <array>
#include <cmath>

#include <weir/graph/build.hpp>
#include <weir/graph/operators/built_in.hpp>
#include <weir/graph/operators/checks.hpp>
#include <weir/graph/operators/convolution.hpp>
#include <weir/graph/operators/reductions.hpp>
#include <weir/graph/operators/sources.hpp>
#include <weir/graph/operators/windows.hpp>
#include <weir/graph/ops.hpp>
#include <weir/graph/primitives.hpp>
#include <weir/kernels/windows.hpp>

namespace weir::detail {
namespace {

// The sum of conv2d(x, filter) * y is linear in each of the three. A convolution and its two gradients each
// take two of them and give the third, so they have one cost, one set of splits, and each other as gradients.
enum Corner : std::uint8_t { x_corner, filter_corner, y_corner };

// The corners of the inputs of the operator that gives `result`. A gradient's last input lends it its shape.
std::vector<Corner> corners_of(Corner result) {
  if (result == y_corner) return {x_corner, filter_corner};
  return result == x_corner ? std::vector{y_corner, filter_corner, x_corner}
                            : std::vector{x_corner, y_corner, filter_corner};
}

template <class T>
std::array<T, 3> by_corner(Corner result, const std::vector<T>& inputs) {
  const std::vector<Corner> corners = corners_of(result);
  std::array<T, 3> sorted;
  for (std::size_t input = 0; input < corners.size(); ++input) sorted[corners[input]] = inputs[input];
  return sorted;
}

void expect_groups(const Type& x, const Type& filter, const Attributes& attributes) {
  const Extent& given = x.axes[channel_axis(attributes)];
  const Extent& taken = filter.axes[channel_axis(attributes)];
  const Extent& filters = filter.axes[0];
  if (flag(attributes, "depthwise")) {
    if (taken == Extent::fixed(1) && filters == given) return;
    fail("with a group for each of {0} channels, it needs {0} filters of one channel", to_string(given));
  }
  const auto groups = attribute<std::int64_t>(attributes, "groups");
  if (groups < 1) fail("it needs at least 1 group, not {}", groups);
  if (groups == 1) {
    if (given == taken) return;
    fail("the images have {} channels, but the filter takes {}", to_string(given), to_string(taken));
  }
  if (!given.is_fixed() || !filters.is_fixed() || given.unit % groups != 0 || filters.unit % groups != 0)
    fail("{} groups must divide both the {} channels and the {} filters", groups, to_string(given),
         to_string(filters));
  if (taken != Extent::fixed(given.unit / groups))
    fail("each of {} groups has {} channels, but the filter takes {}", groups, given.unit / groups,
         to_string(taken));
}

Type packed_filter_type(const Shape& filter, bool backward, bool winograd) {
  if (filter.rank() != 4 || filter.elements() == 0) fail("it needs a filter with 4 axes, none of them empty");
  if (winograd && (filter[1] != 3 || filter[2] != 3)) fail("Winograd's method needs a filter of 3 x 3");
  return Type::fixed(DType::f32, {packed_filter_elements(Images::of(filter, true), backward, winograd)});
}

// The type that the filter had before it was packed.
Type unpacked_filter_type(Corner result, const Type& packed, const Attributes& attributes) {
  const Shape filter(attribute<Integers>(attributes, "filter"));
  if (result == filter_corner ||
      packed != packed_filter_type(filter, result == x_corner, flag(attributes, "winograd")))
    fail("its second operand is not a packed filter of {}", to_string(filter));
  return Type::fixed(DType::f32, filter);
}

std::array<Type, 3> corner_types(Corner result, const Call& call) {
  const Attributes& attributes = call.attributes;
  expect_one_dtype({.inputs = {call.inputs[0], call.inputs[1]}});
  std::array<Type, 3> types = by_corner(result, call.inputs);
  Type& filter = types[filter_corner];
  if (flag(attributes, "packed")) filter = unpacked_filter_type(result, filter, attributes);
  Type y = slid_type(types[x_corner], size_of_images(filter, attributes, "the filter"), attributes);
  expect_groups(types[x_corner], filter, attributes);
  y.axes[channel_axis(attributes)] = filter.axes[0];
  if (result != y_corner) {
    expect_one_dtype(call);
    if (types[y_corner] != y) fail("the gradient must be {}", to_string(y));
  } else if (const Type bias{wide_type(y.dtype), {filter.axes[0]}};
             call.inputs.size() > 2 && call.inputs[2] != bias) {
    fail("the bias must be {}", to_string(bias));
  }
  types[y_corner] = y;
  if (call.inputs.size() > addend_input && call.inputs[addend_input] != types[result])
    fail("the addend must be {}", to_string(types[result]));
  return types;
}

std::vector<Signature> convolution_splits(Corner result, const Call& call) {
  const Layout none = Layout::broadcast();
  const Layout first = Layout::split(0);
  const Layout channels = Layout::split(channel_axis(call.attributes));
  std::vector<std::array<Layout, 3>> ways{{first, none, first}};
  if (flag(call.attributes, "depthwise")) {
    ways.push_back({channels, first, channels});
  } else if (attribute<std::int64_t>(call.attributes, "groups") == 1) {
    ways.push_back({none, first, channels});
    ways.push_back({channels, channels, none});
  }
  std::vector<Signature> signatures;
  for (const std::array<Layout, 3>& way : ways) {
    Signature& signature = signatures.emplace_back();
    for (const Corner corner : corners_of(result)) signature.inputs.push_back(way[corner]);
    signature.outputs = {way[result].is_split() ? way[result] : Layout::partial()};
  }
  return signatures;
}

double convolution_cost(Corner result, const Call& call) {
  const std::array<Type, 3> types = corner_types(result, call);
  const Shape filter = types[filter_corner].largest();
  return 2 * static_cast<double>(types[y_corner].largest().elements()) *
         static_cast<double>(Shape{filter[1], filter[2], filter[3]}.elements());
}

const Operator& convolution_giving(Corner result);

Value convolution_gradient(Corner result, const Backward& back, std::size_t input) {
  std::array<Value, 3> values = by_corner(result, back.inputs);
  values[result] = back.gradients[0];
  const Corner wanted = corners_of(result)[input];
  std::vector<Value> inputs;
  for (const Corner corner : corners_of(wanted)) inputs.push_back(values[corner]);
  return apply(convolution_giving(wanted), inputs, back.attributes);
}

Operator convolution_operator(std::string name, Corner result) {
  return {.name = std::move(name),
          .infer = [result](const Call& call) { return std::vector{corner_types(result, call)[result]}; },
          .gradient = std::bind_front(convolution_gradient, result),
          .splits = std::bind_front(convolution_splits, result),
          .cost = std::bind_front(convolution_cost, result),
          .shape_only = result == y_corner ? std::nullopt : std::optional<std::size_t>(2),
          .halves = Halves::wanted};
}

const Operator& convolution_giving(Corner result) {
  static const std::array operators{convolution_operator("conv2d_input_gradient", x_corner),
                                    convolution_operator("conv2d_filter_gradient", filter_corner),
                                    convolution_operator("conv2d", y_corner)};
  return operators[result];
}

void check_convolution(const Call& call, const Type& /*result*/) {
  if (flag(call.attributes, "ceil_mode") || flag(call.attributes, "include_padding"))
    fail("it has an attribute of pooling");
  const Attributes& attributes = call.attributes;
  if (!flag(attributes, "packed")) return;
  if (!flag(attributes, "channels_last") || flag(attributes, "depthwise") ||
      attribute<std::int64_t>(attributes, "groups") != 1)
    fail("a packed filter needs NHWC and one group");
  const Integers ones{1, 1};
  if (flag(attributes, "winograd") && (attribute<Integers>(attributes, "strides") != ones ||
                                       attribute<Integers>(attributes, "dilations") != ones))
    fail("Winograd's method takes no stride and no dilation");
}

void check_gradient_sum(const Call& call, const Type& result) {
  check_convolution(call, result);
  if (result.dtype != DType::f32) fail("with an addend it needs f32");
}

void check_filter_packing(const Call& call, const Type& /*packed*/) {
  const Type& filter = call.inputs[0];
  if (filter.dtype != DType::f32 || !filter.is_fixed()) fail("it needs a whole filter of f32");
  expect_slides(call.attributes);
}

Attributes convolution_attributes(const Value& x, const Shape& filter, const ConvOptions& options) {
  const bool last = options.format == ImageFormat::nhwc;
  const auto reach = [&](std::size_t axis, std::int64_t dilation) -> std::int64_t {
    std::int64_t span = 0;
    const bool fits =
        filter.rank() == 4 && !__builtin_mul_overflow(filter[last ? axis - 1 : axis] - 1, dilation, &span);
    return fits && span < Shape::max_elements ? span + 1 : 0;
  };
  Attributes attributes =
      window_attributes(x, {reach(2, options.dilation.height), reach(3, options.dilation.width)},
                        options.stride, options.padding, options.format);
  attributes["dilations"] = Integers{options.dilation.height, options.dilation.width};
  // A count of groups would not hold for a shard of the channels.
  if (options.groups > 1 && filter.rank() == 4 && filter[0] == options.groups && filter[last ? 3 : 1] == 1) {
    attributes["depthwise"] = true;
  } else {
    attributes["groups"] = options.groups;
  }
  return attributes;
}

}  // namespace

const Operator& op::conv2d() { return convolution_giving(y_corner); }
const Operator& op::conv2d_input_gradient() { return convolution_giving(x_corner); }
const Operator& op::conv2d_filter_gradient() { return convolution_giving(filter_corner); }

const Operator& op::pack_filter() {
  static const Operator op{
      .name = "pack_filter", .infer = [](const Call& call) {
        return std::vector{packed_filter_type(call.inputs[0].largest(), flag(call.attributes, "backward"),
                                              flag(call.attributes, "winograd"))};
      }};
  return op;
}

std::vector<BuiltIn> convolution_kernels() {
  return {{.op = &convolution_giving(y_corner), .inputs = 2, .check = check_convolution},
          {.op = &convolution_giving(y_corner), .inputs = 3, .check = check_convolution},
          {.op = &convolution_giving(y_corner), .inputs = 4, .check = check_convolution},
          {.op = &op::pack_filter(), .inputs = 1, .check = check_filter_packing},
          {.op = &convolution_giving(x_corner), .inputs = 4, .check = check_gradient_sum},
          {.op = &convolution_giving(x_corner), .inputs = 3, .check = check_convolution},
          {.op = &convolution_giving(filter_corner), .inputs = 3, .check = check_convolution}};
}

}  // namespace weir::detail

namespace weir {

Value conv2d(const Value& x, const Value& filter, const Value& bias, const ConvOptions& options,
             Where where) {
  const detail::Pin pin(x, where);
  const Shape filters = detail::type_of(filter, pin.where()).largest();
  Value y = detail::apply(detail::convolution_giving(detail::y_corner), {x, filter},
                          detail::convolution_attributes(x, filters, options));
  if (!bias) return y;
  if (bias.shape() != Shape{filters[0]} || bias.dtype() != x.dtype()) {
    detail::fail_at(pin.where(), "conv2d: the bias must be {}[{}], with an element for each filter, not {}",
                    to_string(x.dtype()), filters[0], to_string(detail::type_of(bias)));
  }
  return y + (options.format == ImageFormat::nhwc ? bias : reshape(bias, {filters[0], 1, 1}));
}

Value conv2d(const std::string& name, const Value& x, std::int64_t channels, Size2d window,
             const ConvOptions& options, Where where) {
  const detail::Pin pin(x, where);
  const Shape shape = x.shape();
  if (shape.rank() != 4 || !is_floating(x.dtype())) {
    detail::fail_at(pin.where(), "conv2d \"{}\" needs floating-point images with 4 axes, {}; it was given {}",
                    name,
                    options.format == ImageFormat::nchw ? "[batch, channels, height, width]"
                                                        : "[batch, height, width, channels]",
                    to_string(detail::type_of(x)));
  }
  if (std::min({channels, window.height, window.width, options.groups}) < 1) {
    detail::fail_at(pin.where(),
                    "conv2d \"{}\" needs at least 1 channel, 1 group and a window of 1 x 1; it was given {}, "
                    "{} and {} x {}",
                    name, channels, options.groups, window.height, window.width);
  }
  const bool last = options.format == ImageFormat::nhwc;
  const std::int64_t taken = shape[last ? 3 : 1] / options.groups;
  const double fan_in =
      static_cast<double>(taken) * static_cast<double>(window.height) * static_cast<double>(window.width);
  const double bound = taken == 0 ? 0 : 1 / std::sqrt(fan_in);
  const auto parameter = [&](const std::string& suffix, const Shape& size) {
    const Value variable = detail::declare_variable(pin.graph(), name + suffix, Type::fixed(x.dtype(), size),
                                                    init::uniform(-bound, bound), {});
    return repeat(variable, x.rate());
  };
  const Value filter = parameter(".weight", last ? Shape{channels, window.height, window.width, taken}
                                                 : Shape{channels, taken, window.height, window.width});
  return conv2d(x, filter, options.bias ? parameter(".bias", {channels}) : Value(), options);
}

}  // namespace weir
