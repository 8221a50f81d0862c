#include <algorithm>
#include <cstring>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <weir/kernels/cpu/onednn.hpp>
#include <weir/kernels/cpu/onednn_versions.hpp>
#include <weir/kernels/cpu/parallel.hpp>
#include <weir/kernels/packing.hpp>
#include <weir/register/fail.hpp>

namespace weir::detail::cpu_kernels {
namespace {

using Descriptor = dnnl::memory::desc;
using Format = dnnl::memory::format_tag;

dnnl::engine make_engine() { return {dnnl::engine::kind::cpu, 0}; }

Descriptor matrix(std::int64_t rows, std::int64_t columns, Format format = Format::ab,
                  DType dtype = DType::f32) {
  using Element = dnnl::memory::data_type;
  return {{rows, columns}, dtype == DType::bf16 ? Element::bf16 : Element::f32, format};
}

Format format_of(MatrixLayout layout) { return layout == MatrixLayout::transposed ? Format::ba : Format::ab; }

std::size_t packed_bytes(const Product& product) {
  return packed_elements(product.inner, product.columns) * sizeof(float);
}

// oneDNN's own choice is the fastest where it would use its brgemm code. Its other code is fastest on a
// transposed weight, though it would choose a plain one. The question is always put for the same rows and
// threads, so that whoever packs and whoever multiplies get one answer.
Descriptor packed_descriptor(const Product& product, const dnnl::engine& engine) {
  constexpr std::int64_t typical_rows = 32;
  const ThreadLimit limit(1);
  const auto choice = onednn::forward<dnnl::matmul>(engine, {}, matrix(typical_rows, product.inner),
                                                    matrix(product.inner, product.columns, Format::any),
                                                    matrix(typical_rows, product.columns));
  const bool blocked = std::string_view(choice.impl_info_str()).starts_with("brg") &&
                       choice.weights_desc().get_size() <= packed_bytes(product);
  return blocked ? choice.weights_desc() : matrix(product.inner, product.columns, Format::ba);
}

dnnl::matmul::primitive_desc describe(const Product& product, const dnnl::engine& engine) {
  const Descriptor a = matrix(product.rows, product.inner, format_of(product.a), product.dtype);
  const Descriptor b = product.b == MatrixLayout::packed
                           ? packed_descriptor(product, engine)
                           : matrix(product.inner, product.columns, format_of(product.b), product.dtype);
  const Descriptor bias =
      product.has_bias ? matrix(1, product.columns, Format::ab, product.dtype) : Descriptor();
  dnnl::primitive_attr attributes = onednn::own_scratchpad();
  if (product.accumulates) {
    dnnl::post_ops sum;
    sum.append_sum();
    attributes.set_post_ops(sum);
  }
  const ThreadLimit limit(product.threads);
  return onednn::forward<dnnl::matmul>(engine, attributes, a, b, bias,
                                       matrix(product.rows, product.columns, Format::ab, product.dtype));
}

/// A primitive with its arguments, which get their addresses anew for each run.
struct Prepared {
  void declare(int argument, const Descriptor& descriptor, const dnnl::engine& engine) {
    arguments.emplace(argument, dnnl::memory(descriptor, engine, DNNL_MEMORY_NONE));
  }
  void bind(int argument, void* data) const { arguments.at(argument).set_data_handle(data); }
  std::size_t bytes_of(int argument) const { return arguments.at(argument).get_desc().get_size(); }

  Product product;
  dnnl::primitive primitive;
  std::unordered_map<int, dnnl::memory> arguments;
};

Prepared prepare_matmul(const Product& product, const dnnl::engine& engine) {
  const dnnl::matmul::primitive_desc description = describe(product, engine);
  Prepared prepared{product, dnnl::matmul(description), {}};
  prepared.declare(DNNL_ARG_SRC, description.src_desc(), engine);
  prepared.declare(DNNL_ARG_WEIGHTS, description.weights_desc(), engine);
  if (product.has_bias) prepared.declare(DNNL_ARG_BIAS, description.bias_desc(), engine);
  prepared.declare(DNNL_ARG_DST, description.dst_desc(), engine);
  prepared.declare(DNNL_ARG_SCRATCHPAD, description.scratchpad_desc(), engine);
  return prepared;
}

Prepared prepare_packing(const Product& product, const dnnl::engine& engine) {
  const Descriptor from = matrix(product.inner, product.columns, format_of(product.b));
  const Descriptor to = packed_descriptor(product, engine);
  Prepared prepared{product, dnnl::reorder(dnnl::reorder::primitive_desc(engine, from, engine, to)), {}};
  prepared.declare(DNNL_ARG_FROM, from, engine);
  prepared.declare(DNNL_ARG_TO, to, engine);
  return prepared;
}

/// The primitives that were used last, the latest first.
class RecentPrimitives {
 public:
  const Prepared& get(const Product& product, Prepared (*prepare)(const Product&, const dnnl::engine&)) {
    auto found = std::ranges::find(entries_, product, &Prepared::product);
    if (found == entries_.end()) {
      if (entries_.size() == capacity) entries_.pop_back();
      found = entries_.insert(entries_.end(), prepare(product, engine_));
    }
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front();
  }

  void execute(const Prepared& prepared) {
    prepared.primitive.execute(stream_, prepared.arguments);
    stream_.wait();
  }

 private:
  static constexpr std::size_t capacity = 8;

  dnnl::engine engine_ = make_engine();
  dnnl::stream stream_{engine_};
  std::vector<Prepared> entries_;
};

[[noreturn]] void fail_product(const Product& product, const dnnl::error& cause) {
  fail("oneDNN failed on a matrix product of {} x {} x {}: {}", product.rows, product.inner, product.columns,
       cause.what());
}

}  // namespace

struct OnednnMultiplier::State {
  RecentPrimitives primitives;
  std::vector<std::byte> spare_scratch;
};

OnednnMultiplier::OnednnMultiplier() = default;
OnednnMultiplier::~OnednnMultiplier() = default;

// Each of oneDNN's instruction sets has the bits of those that it includes.
bool OnednnMultiplier::has_bf16_instructions() {
  constexpr auto wanted = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

std::size_t OnednnMultiplier::scratch_bytes(const Product& product) try {
  return describe(product, make_engine()).scratchpad_desc().get_size();
} catch (const dnnl::error& cause) {
  fail_product(product, cause);
}

void OnednnMultiplier::run(const Product& product, const ProductMemory& memory,
                           std::span<std::byte> scratch) try {
  const LibraryTeam team(product.threads);
  if (!state_) state_ = std::make_unique<State>();
  const Prepared& matmul = state_->primitives.get(product, prepare_matmul);
  if (const std::size_t wanted = matmul.bytes_of(DNNL_ARG_SCRATCHPAD); wanted > scratch.size()) {
    if (wanted > state_->spare_scratch.size()) state_->spare_scratch.resize(wanted);
    scratch = state_->spare_scratch;  // oneDNN's size leaves it room to align what it needs.
  }
  matmul.bind(DNNL_ARG_SRC, memory.a);
  matmul.bind(DNNL_ARG_WEIGHTS, memory.b);
  if (product.has_bias) matmul.bind(DNNL_ARG_BIAS, memory.bias);
  matmul.bind(DNNL_ARG_DST, memory.out);
  matmul.bind(DNNL_ARG_SCRATCHPAD, scratch.data());
  state_->primitives.execute(matmul);
} catch (const dnnl::error& cause) {
  fail_product(product, cause);
}

struct OnednnPacker::State {
  RecentPrimitives primitives;
};

OnednnPacker::OnednnPacker() = default;
OnednnPacker::~OnednnPacker() = default;

void OnednnPacker::run(const Product& product, std::byte* b, std::byte* packed) try {
  const LibraryTeam team(product.threads);
  if (!state_) state_ = std::make_unique<State>();
  const Prepared& reorder = state_->primitives.get(product, prepare_packing);
  reorder.bind(DNNL_ARG_FROM, b);
  reorder.bind(DNNL_ARG_TO, packed);
  state_->primitives.execute(reorder);
  const std::size_t used = reorder.bytes_of(DNNL_ARG_TO);
  std::memset(packed + used, 0, packed_bytes(product) - used);
} catch (const dnnl::error& cause) {
  fail_product(product, cause);
}

}  // namespace weir::detail::cpu_kernels
