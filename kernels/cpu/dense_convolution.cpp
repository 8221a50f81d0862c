// Shares a dense convolution, or one of its gradients, out among threads.

#include <algorithm>

#include <weir/kernels/cpu/convolution_method.hpp>
#include <weir/kernels/cpu/filter_packing.hpp>
#include <weir/kernels/cpu/parallel.hpp>
#include <weir/kernels/cpu/vision.hpp>

namespace weir::detail::cpu_kernels {
namespace {

// With so many cells each, threads that run at different speeds still finish together.
constexpr std::int64_t cells_for_each_thread = 8;

/// How a matrix is cut into cells, which are numbered row by row.
struct CellGrid {
  std::int64_t down = 1;
  std::int64_t across = 1;

  std::int64_t count() const { return down * across; }
  Interval rows_of(std::int64_t cell, std::int64_t rows, std::int64_t unit = 1) const {
    return Interval{0, rows}.part(cell / across, down, unit);
  }
  Interval columns_of(std::int64_t cell, std::int64_t columns) const {
    return Interval{0, columns}.part(cell % across, across, widest_panel);
  }
};

/// Cells that share rows gather the same patches, and those that share columns read the same filter.
CellGrid grid_for_results(const ConvolutionMethod& method, const Patches& patches, std::int64_t columns,
                          std::int64_t threads) {
  if (threads == 1) return {};
  const std::int64_t batches = divided_up(method.pieces(patches), method.convolving_batch);
  const std::int64_t down = batches < 2 * threads ? 1 : divided_up(batches, threads) * threads;
  const std::int64_t wanted = patches.are_pixels() ? cells_for_each_thread * threads : threads;
  const std::int64_t across = std::min(divided_up(wanted, down), divided_up(columns, widest_panel));
  return {std::max(down, divided_up(threads, across)), across};
}

/// A cell stays in the second-level cache while pixels are added to it.
CellGrid grid_for_filter(std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t side = 256;
  return {divided_up(rows, 2 * columns <= side ? 2 * side : side),
          divided_up(columns, 2 * rows <= side ? 2 * side : side)};
}

/// The workspace holds what all threads share, a packed filter or the terms of its gradient, and then each
/// one's scratch. The largest launch settles the method, so that a smaller one needs no more.
class DenseConvolution final : public Kernel {
 public:
  explicit DenseConvolution(const KernelSpec& spec)
      : largest_(WindowProblem::of(spec)),
        winograd_(largest_.packed ? largest_.winograd : largest_.suits_winograd()),
        method_(winograd_ ? winograd_method() : direct_method()),
        relu_(flag(spec.attributes, "relu")) {
    constexpr std::int64_t least_work_for_threads = std::int64_t{1} << 20U;
    const std::int64_t filter_elements = largest_.filter.elements();
    threads_ =
        largest_.y.count * largest_.y.area() < least_work_for_threads / filter_elements ? 1 : spec.threads;
    if (can_accumulate()) {
      plan_correlation();
      return;
    }
    shared_elements_ = largest_.packed ? 0 : packing_of(largest_).elements();
    for_each_sweep(largest_, nullptr, [&](const Patches& patches) {
      own_elements_ = std::max(own_elements_, method_.convolving_scratch(patches));
    });
  }

  bool can_accumulate() const override { return largest_.kind == WindowKind::conv2d_filter_gradient; }
  std::size_t workspace_bytes() const override {
    return (shared_elements_ + threads_ * own_elements_) * sizeof(float);
  }

  void run(const Launch& launch) override {
    const WindowProblem problem = largest_.resized(launch);
    if (problem.has_empty_operand()) {
      if (!launch.accumulate) std::fill_n(launch.outputs[0].data, launch.outputs[0].bytes(), std::byte{});
      finish_convolution(problem, launch, relu_, threads_);
    } else if (can_accumulate()) {
      correlate(problem, launch);
    } else {
      convolve(problem, launch);
    }
  }

 private:
  bool is_backward() const { return largest_.kind == WindowKind::conv2d_input_gradient; }

  // Where a filter has too few cells, its gradient is summed in terms, each over pixels of its own.
  void plan_correlation() {
    constexpr std::int64_t most_for_terms = std::int64_t{1} << 20U;
    const Patches patches = patches_of_x(largest_, nullptr);
    const Interval rows{0, largest_.y.channels};
    const Interval columns{0, method_.filter_columns(patches)};
    filter_grid_ = grid_for_filter(rows.end, columns.end);
    if (threads_ > 1) {
      terms_ = std::min({divided_up(cells_for_each_thread * threads_, filter_grid_.count()),
                         divided_up(method_.pieces(patches), method_.correlating_batch),
                         1 + most_for_terms / largest_.filter.elements()});
      const std::int64_t for_all = divided_up(threads_, terms_ * filter_grid_.across);
      filter_grid_.down = std::max(filter_grid_.down, std::min(for_all, rows.units(widest_vector)));
    }
    term_elements_ = staggered(largest_.filter.elements());
    shared_elements_ = (terms_ - 1) * term_elements_;
    own_elements_ =
        method_.correlating_scratch(patches, rows.units(filter_grid_.down * widest_vector) * widest_vector,
                                    columns.units(filter_grid_.across * widest_panel) * widest_panel);
  }

  FilterPacking packing_of(const WindowProblem& problem) const {
    return {problem.filter, problem.rows, problem.columns, is_backward(), winograd_};
  }

  float* scratch_of(const Launch& launch, int thread) const {
    return reinterpret_cast<float*>(launch.workspace) + shared_elements_ + thread * own_elements_;
  }

  static Patches patches_of_x(const WindowProblem& problem, const float* x) {
    return {x, problem.x, {problem.rows, problem.y.height}, {problem.columns, problem.y.width}};
  }

  /// The gradient of the input takes a sweep for each place of a pixel within the strides.
  template <class Visit>
  void for_each_sweep(const WindowProblem& problem, const float* source, const Visit& visit) const {
    if (!is_backward()) {
      visit(patches_of_x(problem, source));
      return;
    }
    for (std::int64_t row = 0; row < std::min(problem.rows.stride, problem.x.height); ++row) {
      for (std::int64_t column = 0; column < std::min(problem.columns.stride, problem.x.width); ++column) {
        visit(Patches{source, problem.y, Track::backward(problem.rows, problem.x.height, row),
                      Track::backward(problem.columns, problem.x.width, column)});
      }
    }
  }

  void convolve(const WindowProblem& problem, const Launch& launch) const {
    const FilterPacking packing = packing_of(problem);
    const auto* panels = launch.inputs[1].as<const float>();
    if (!problem.packed) {
      packing.pack(panels, reinterpret_cast<float*>(launch.workspace), threads_);
      panels = reinterpret_cast<const float*>(launch.workspace);
    }
    const Finish finish{is_backward() ? nullptr : input_if_any<float>(launch, 2),
                        input_if_any<float>(launch, addend_input), relu_};
    for_each_sweep(problem, launch.inputs[0].as<const float>(), [&](const Patches& patches) {
      const Convolving work{patches,
                            panels + packing.offset_of(patches),
                            packing.panel_stride(),
                            is_backward() ? problem.x : problem.y,
                            launch.outputs[0].as<float>(),
                            finish};
      const CellGrid grid = grid_for_results(method_, patches, work.result.channels, threads_);
      for_each_cell(threads_, grid.count(), [&](std::int64_t cell, int thread) {
        const Interval pieces = grid.rows_of(cell, method_.pieces(patches));
        if (pieces.size() == 0) return;
        method_.convolve(work, pieces, grid.columns_of(cell, work.result.channels),
                         scratch_of(launch, thread));
      });
    });
  }

  void correlate(const WindowProblem& problem, const Launch& launch) const {
    const Correlating work{patches_of_x(problem, launch.inputs[0].as<const float>()),
                           Patches::of_pixels(launch.inputs[1].as<const float>(), problem.y),
                           launch.outputs[0].as<float>(), launch.accumulate};
    const Interval pieces{0, method_.pieces(work.patches)};
    const std::int64_t terms = std::min(terms_, pieces.end);
    const auto memory_of = [&](std::int64_t term) {
      return reinterpret_cast<float*>(launch.workspace) + (term - 1) * term_elements_;
    };
    for_each_cell(threads_, terms * filter_grid_.count(), [&](std::int64_t index, int thread) {
      const std::int64_t term = index / filter_grid_.count();
      const std::int64_t cell = index % filter_grid_.count();
      const Interval rows = filter_grid_.rows_of(cell, problem.y.channels, widest_vector);
      const Interval columns = filter_grid_.columns_of(cell, method_.filter_columns(work.patches));
      if (rows.size() == 0 || columns.size() == 0) return;
      method_.correlate(term == 0 ? work : Correlating{work.patches, work.dy, memory_of(term)},
                        pieces.part(term, terms), rows, columns, scratch_of(launch, thread));
    });
    if (terms == 1) return;
    const std::int64_t length = work.patches.length();
    for_each_cell(threads_, problem.y.channels, [&](std::int64_t row, int) {
      for (std::int64_t term = 1; term < terms; ++term)
        image_routines().map_channels({.x = work.out, .addend = memory_of(term), .y = work.out}, row, row + 1,
                                      length);
    });
  }

  WindowProblem largest_;
  bool winograd_;
  const ConvolutionMethod& method_;
  bool relu_;
  int threads_ = 1;
  CellGrid filter_grid_;
  std::int64_t terms_ = 1;
  std::int64_t term_elements_ = 0;
  std::int64_t shared_elements_ = 0;
  std::int64_t own_elements_ = 0;
};

}  // namespace

KernelPointer make_dense_convolution(const KernelSpec& spec) {
  return std::make_unique<DenseConvolution>(spec);
}

}  // namespace weir::detail::cpu_kernels
