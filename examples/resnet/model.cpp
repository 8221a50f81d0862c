#include "resnet/model.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>

namespace resnet {
namespace {

constexpr weir::ImageFormat nhwc = weir::ImageFormat::nhwc;

const std::map<std::string, Architecture, std::less<>>& known_architectures() {
  static const std::map<std::string, Architecture, std::less<>> all{
      {"resnet18", {.blocks = {2, 2, 2, 2}, .has_bottlenecks = false}},
      {"resnet34", {.blocks = {3, 4, 6, 3}, .has_bottlenecks = false}},
      {"resnet50", {.blocks = {3, 4, 6, 3}}},
      {"resnet101", {.blocks = {3, 4, 23, 3}}},
      {"resnet152", {.blocks = {3, 8, 36, 3}}},
      {"tiny", {.blocks = {1, 1}, .width = 8}}};
  return all;
}

class Builder {
 public:
  Builder(weir::Job& job, bool has_bottlenecks, bool training)
      : job_(job), has_bottlenecks_(has_bottlenecks), training_(training) {}

  weir::Value stem(const weir::Value& images, std::int64_t width) {
    const weir::NamedRange range = job_.range("stem");
    return weir::max_pool2d(weir::relu(layer("conv1", "bn1", images, width, 7, 2)), 3,
                            {.stride = 2, .padding = 1, .format = nhwc});
  }

  weir::Value block(const std::string& name, const weir::Value& x, std::int64_t width, std::int64_t stride) {
    const weir::NamedRange range = job_.range(name);
    const auto numbered = [&](int number, const weir::Value& from, std::int64_t channels, std::int64_t window,
                              std::int64_t step) {
      return layer(fmt::format("{}.conv{}", name, number), fmt::format("{}.bn{}", name, number), from,
                   channels, window, step);
    };
    weir::Value y;
    if (has_bottlenecks_) {
      y = weir::relu(numbered(1, x, width, 1, 1));
      y = weir::relu(numbered(2, y, width, 3, stride));
      y = numbered(3, y, 4 * width, 1, 1);
    } else {
      y = numbered(2, weir::relu(numbered(1, x, width, 3, stride)), width, 3, 1);
    }
    if (stride == 1 && y.shape() == x.shape()) return weir::relu(y + x);
    return weir::relu(y + layer(name + ".downsample.0", name + ".downsample.1", x, y.shape()[3], 1, stride));
  }

 private:
  // A convolution with He's initializer, and a batch norm.
  weir::Value layer(const std::string& convolution, const std::string& norm, const weir::Value& x,
                    std::int64_t channels, std::int64_t window, std::int64_t stride) {
    const double deviation = std::sqrt(2 / static_cast<double>(channels * window * window));
    const weir::Value filter = job_.variable(
        convolution + ".weight", {channels, window, window, x.shape()[3]}, weir::init::normal(0, deviation));
    return weir::batch_norm(
        norm, weir::conv2d(x, filter, {}, {.stride = stride, .padding = window / 2, .format = nhwc}),
        {.training = training_, .format = nhwc});
  }

  weir::Job& job_;
  bool has_bottlenecks_;
  bool training_;
};

}  // namespace

std::optional<Architecture> architecture_named(std::string_view name) {
  const auto found = known_architectures().find(name);
  return found == known_architectures().end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  names.reserve(known_architectures().size());
  for (const auto& [name, architecture] : known_architectures()) names.push_back(name);
  return names;
}

weir::Value logits_of(weir::Job& job, const weir::Value& images, const Architecture& architecture,
                      bool training) {
  Builder builder(job, architecture.has_bottlenecks, training);
  weir::Value x = builder.stem(images, architecture.width);
  for (std::size_t group = 0; group < architecture.blocks.size(); ++group) {
    for (std::int64_t block = 0; block < architecture.blocks[group]; ++block) {
      x = builder.block(fmt::format("layer{}.{}", group + 1, block), x, architecture.width << group,
                        group > 0 && block == 0 ? 2 : 1);
    }
  }
  const weir::NamedRange range = job.range("head");
  return weir::dense("fc", weir::mean(x, {1, 2}), architecture.classes);
}

}  // namespace resnet
