#include <algorithm>
#include <list>
#include <unordered_map>
#include <vector>

#include <weir/kernels/cpu/onednn_images.hpp>
#include <weir/kernels/cpu/onednn_versions.hpp>
#include <weir/kernels/cpu/parallel.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::cpu_kernels {
namespace {

using Arrayed = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

constexpr auto single = dnnl::memory::data_type::f32;

/// One argument of a recipe's primitives.
struct Ingredient {
  enum class Use : std::uint8_t { ignored, read, written, added, scratch };

  int argument = 0;
  Use use = Use::ignored;
  Arrayed given{};   // As the caller has it.
  Arrayed wanted{};  // As the primitives need it.

  bool needs_scratch() const { return use == Use::scratch || use == Use::added || given != wanted; }
  std::size_t scratch_bytes() const {
    if (!needs_scratch()) return 0;
    return (wanted.get_size() + memory_alignment - 1) / memory_alignment * memory_alignment;
  }
};

/// Primitives that run one after another. The ingredients start with the caller's operands, in their order.
struct Recipe {
  std::vector<dnnl::primitive_desc> steps;
  std::vector<Ingredient> ingredients{};

  void add(int argument, Ingredient::Use use, const Arrayed& layout) {
    ingredients.push_back({argument, use, layout, layout});
  }
  void add_reordered(int argument, Ingredient::Use use, const Arrayed& given) {
    ingredients.push_back({argument, use, given, steps[0].query_md(dnnl::query::exec_arg_md, argument)});
  }
  std::size_t scratch_bytes() const {
    std::size_t bytes = 0;
    for (const Ingredient& ingredient : ingredients) bytes += ingredient.scratch_bytes();
    return bytes;
  }
};

Arrayed arrayed(const Images& images) {
  return {{images.count, images.channels, images.height, images.width},
          single,
          images.channels_last ? Tag::nhwc : Tag::nchw};
}

Arrayed arrayed_filter(const WindowProblem& problem) {
  const Images& filter = problem.filter;
  if (problem.groups == 1) return arrayed(filter);
  return {{problem.groups, filter.count / problem.groups, filter.channels, filter.height, filter.width},
          single,
          filter.channels_last ? Tag::gohwi : Tag::goihw};
}

// oneDNN's fast code takes NHWC images as they are, but wants NCHW ones, and all filters, in blocks.
Recipe convolution_recipe(const WindowProblem& problem, const dnnl::engine& engine) {
  using enum Ingredient::Use;
  const Arrayed x = arrayed(problem.x);
  const Arrayed y = arrayed(problem.y);
  const Arrayed filter = arrayed_filter(problem);
  const auto any = [](const Arrayed& given) { return Arrayed(onednn::sizes_of(given), single, Tag::any); };
  const auto with_geometry = [&](const auto& describe) {
    const bool keep = problem.x.channels_last;
    return describe(dnnl::algorithm::convolution_direct, keep ? x : any(x), any(filter), keep ? y : any(y),
                    Dims{problem.rows.stride, problem.columns.stride},
                    Dims{problem.rows.dilation - 1, problem.columns.dilation - 1},
                    Dims{problem.rows.before, problem.columns.before},
                    Dims{problem.rows.after, problem.columns.after});
  };
  const auto forward = with_geometry([&](const auto&... geometry) {
    return onednn::forward<dnnl::convolution_forward>(engine, onednn::own_scratchpad(),
                                                      dnnl::prop_kind::forward_training, geometry...);
  });

  Recipe recipe{{forward}};
  if (problem.kind == WindowKind::conv2d) {
    recipe.add_reordered(DNNL_ARG_SRC, read, x);
    recipe.add_reordered(DNNL_ARG_WEIGHTS, read, filter);
    recipe.add_reordered(DNNL_ARG_DST, written, y);
  } else if (problem.kind == WindowKind::conv2d_input_gradient) {
    recipe.steps[0] = with_geometry([&](const auto&... geometry) {
      return onednn::backward<dnnl::convolution_backward_data>(engine, forward, geometry...);
    });
    recipe.add_reordered(DNNL_ARG_DIFF_DST, read, y);
    recipe.add_reordered(DNNL_ARG_WEIGHTS, read, filter);
    recipe.add_reordered(DNNL_ARG_DIFF_SRC, written, x);
  } else {
    recipe.steps[0] = with_geometry([&](const auto&... geometry) {
      return onednn::backward<dnnl::convolution_backward_weights>(engine, forward, geometry...);
    });
    recipe.add_reordered(DNNL_ARG_SRC, read, x);
    recipe.add_reordered(DNNL_ARG_DIFF_DST, read, y);
    recipe.add_reordered(DNNL_ARG_DIFF_WEIGHTS, problem.accumulate ? added : written, filter);
  }
  return recipe;
}

Recipe pooling_recipe(const WindowProblem& problem, const dnnl::engine& engine) {
  using enum Ingredient::Use;
  const Arrayed x = arrayed(problem.x);
  const Arrayed y = arrayed(problem.y);
  const auto average = problem.include_padding ? dnnl::algorithm::pooling_avg_include_padding
                                               : dnnl::algorithm::pooling_avg_exclude_padding;
  const auto algorithm = problem.is_max() ? dnnl::algorithm::pooling_max : average;
  const Dims strides{problem.rows.stride, problem.columns.stride};
  const Dims window{problem.rows.taps, problem.columns.taps};
  const Dims gaps{0, 0};
  const Dims before{problem.rows.before, problem.columns.before};
  const Dims after{problem.rows.after + problem.rows.overhang(problem.x.height, problem.y.height),
                   problem.columns.after + problem.columns.overhang(problem.x.width, problem.y.width)};
  const bool is_forward = problem.kind == WindowKind::max_pool2d || problem.kind == WindowKind::avg_pool2d;
  const auto phase = is_forward ? dnnl::prop_kind::forward_inference : dnnl::prop_kind::forward_training;
  const auto forward = onednn::forward<onednn::PoolingForward>(
      engine, onednn::own_scratchpad(), phase, algorithm, x, y, strides, window, gaps, before, after);
  Recipe recipe{{forward}};
  if (is_forward) {
    recipe.add(DNNL_ARG_SRC, read, x);
    recipe.add(DNNL_ARG_DST, written, y);
    return recipe;
  }

  // The maxima are found again, since their places come in a form that is oneDNN's own.
  if (problem.is_max()) {
    recipe.add(DNNL_ARG_SRC, read, x);
    recipe.ingredients.emplace_back();
  } else {
    recipe.steps.clear();
  }
  recipe.steps.push_back(onednn::backward<onednn::PoolingBackward>(engine, forward, algorithm, x, y, strides,
                                                                   window, gaps, before, after));
  recipe.add(DNNL_ARG_DIFF_DST, read, y);
  recipe.add(DNNL_ARG_DIFF_SRC, written, x);
  if (problem.is_max()) {
    recipe.add(DNNL_ARG_DST, scratch, y);
    recipe.add(DNNL_ARG_WORKSPACE, scratch, forward.workspace_desc());
  }
  return recipe;
}

Recipe normalizing_recipe(const Normalizing& problem, const dnnl::engine& engine) {
  using enum Ingredient::Use;
  const Arrayed x = arrayed(problem.x);
  const Arrayed channels({problem.x.channels}, single, Tag::a);
  const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
  Recipe recipe{{onednn::batch_norm_forward(engine, x, problem.epsilon, flags)}};
  recipe.add(DNNL_ARG_SRC, read, x);
  if (!problem.backward) {
    for (const int argument : {DNNL_ARG_SCALE, DNNL_ARG_SHIFT}) recipe.add(argument, read, channels);
    recipe.add(DNNL_ARG_DST, written, x);
    for (const int argument : {DNNL_ARG_MEAN, DNNL_ARG_VARIANCE}) recipe.add(argument, written, channels);
    return recipe;
  }
  recipe.steps[0] = onednn::batch_norm_backward(engine, x, problem.epsilon, flags);
  recipe.add(DNNL_ARG_DIFF_DST, read, x);
  for (const int argument : {DNNL_ARG_SCALE, DNNL_ARG_SHIFT, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE})
    recipe.add(argument, read, channels);
  recipe.add(DNNL_ARG_DIFF_SRC, written, x);
  for (const int argument : {DNNL_ARG_DIFF_SCALE, DNNL_ARG_DIFF_SHIFT})
    recipe.add(argument, written, channels);
  return recipe;
}

Recipe recipe_of(const ImageWork& work, const dnnl::engine& engine) {
  const ThreadLimit limit(work.threads);
  Recipe recipe;
  if (const auto* window = std::get_if<WindowProblem>(&work.problem)) {
    recipe = window->is_convolution() ? convolution_recipe(*window, engine) : pooling_recipe(*window, engine);
  } else {
    recipe = normalizing_recipe(std::get<Normalizing>(work.problem), engine);
  }
  const auto needs = [](const dnnl::primitive_desc& step) { return step.scratchpad_desc().get_size(); };
  recipe.add(DNNL_ARG_SCRATCHPAD, Ingredient::Use::scratch,
             std::ranges::max(recipe.steps, {}, needs).scratchpad_desc());
  return recipe;
}

/// A recipe's code, with the reorders round it. Its arguments get their addresses anew for each run.
class Routine {
 public:
  Routine(const ImageWork& work, const dnnl::engine& engine) : work_(work) {
    const Recipe recipe = recipe_of(work, engine);
    std::unordered_map<int, dnnl::memory> arguments;
    std::vector<Step> last;
    for (std::size_t index = 0; index < recipe.ingredients.size(); ++index) {
      const Ingredient& ingredient = recipe.ingredients[index];
      if (ingredient.use == Ingredient::Use::ignored) continue;
      const dnnl::memory wanted(ingredient.wanted, engine, DNNL_MEMORY_NONE);
      arguments.emplace(ingredient.argument, wanted);
      if (!ingredient.needs_scratch()) {
        operands_.emplace_back(wanted, index);
        continue;
      }
      scratches_.emplace_back(wanted, scratch_bytes_);
      scratch_bytes_ += ingredient.scratch_bytes();
      if (ingredient.use == Ingredient::Use::scratch) continue;
      const dnnl::memory given(ingredient.given, engine, DNNL_MEMORY_NONE);
      operands_.emplace_back(given, index);
      if (ingredient.use == Ingredient::Use::read) {
        steps_.push_back(reorder(given, wanted, /*adds=*/false));
      } else {
        last.push_back(reorder(wanted, given, ingredient.use == Ingredient::Use::added));
      }
    }
    for (const dnnl::primitive_desc& step : recipe.steps)
      steps_.push_back({dnnl::primitive(step), arguments});
    steps_.insert(steps_.end(), last.begin(), last.end());
  }

  const ImageWork& work() const { return work_; }
  std::size_t scratch_bytes() const { return scratch_bytes_; }

  void run(std::span<std::byte* const> operands, std::byte* scratch, dnnl::stream& stream) const {
    for (const auto& [memory, index] : operands_) memory.set_data_handle(operands[index]);
    for (const auto& [memory, offset] : scratches_) memory.set_data_handle(scratch + offset);
    for (const Step& step : steps_) step.primitive.execute(stream, step.arguments);
    stream.wait();
  }

 private:
  struct Step {
    dnnl::primitive primitive;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  static Step reorder(const dnnl::memory& from, const dnnl::memory& to, bool adds) {
    dnnl::post_ops after;
    if (adds) after.append_sum();
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(after);
    return {dnnl::reorder(from, to, attributes), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}};
  }

  ImageWork work_;
  std::vector<std::pair<dnnl::memory, std::size_t>> operands_;
  std::vector<std::pair<dnnl::memory, std::size_t>> scratches_;
  std::size_t scratch_bytes_ = 0;
  std::vector<Step> steps_;
};

[[noreturn]] void fail_work(const ImageWork& work, const dnnl::error& cause) {
  const Images x = std::visit([](const auto& problem) { return problem.x; }, work.problem);
  fail("oneDNN failed on {} images of {} x {} with {} channels: {}", x.count, x.height, x.width, x.channels,
       cause.what());
}

}  // namespace

struct ImageLibrary::State {
  static constexpr std::size_t capacity = 8;

  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  std::list<Routine> routines;  // The latest first.
  std::vector<std::byte> spare_scratch;
};

ImageLibrary::ImageLibrary() = default;
ImageLibrary::~ImageLibrary() = default;

std::size_t ImageLibrary::scratch_bytes(const ImageWork& work) try {
  return recipe_of(work, {dnnl::engine::kind::cpu, 0}).scratch_bytes();
} catch (const dnnl::error& cause) {
  fail_work(work, cause);
}

void ImageLibrary::run(const ImageWork& work, std::span<std::byte* const> operands,
                       std::span<std::byte> scratch) try {
  const LibraryTeam team(work.threads);
  if (!state_) state_ = std::make_unique<State>();
  std::list<Routine>& routines = state_->routines;
  if (const auto found = std::ranges::find(routines, work, &Routine::work); found != routines.end()) {
    routines.splice(routines.begin(), routines, found);
  } else {
    routines.emplace_front(work, state_->engine);
    if (routines.size() > State::capacity) routines.pop_back();
  }
  void* start = scratch.data();
  if (const std::size_t wanted = routines.front().scratch_bytes(); wanted > scratch.size()) {
    std::size_t room = std::max(state_->spare_scratch.size(), wanted + memory_alignment);
    state_->spare_scratch.resize(room);
    start = state_->spare_scratch.data();
    std::align(memory_alignment, wanted, start, room);
  }
  routines.front().run(operands, static_cast<std::byte*>(start), state_->stream);
} catch (const dnnl::error& cause) {
  fail_work(work, cause);
}

}  // namespace weir::detail::cpu_kernels
