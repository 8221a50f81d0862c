#include "fuzz/seeds.hpp"

#include <weir/formats/manifest.hpp>
#include <weir/graph/plan/file_format.hpp>

#include "formats/data_support.hpp"
#include "support/images.hpp"
#include "support/temp_folder.hpp"

namespace fuzz {
namespace {

using namespace std::string_literals;
using support::ramp_image;
using weir::Tensor;

template <class Write>
std::string written_by(Write write) {
  const support::TempFolder folder;
  write(folder.path() / "seed");
  return support::content_of(folder.path() / "seed");
}

Seeds and_first_gzipped(Seeds seeds) {
  seeds.push_back(written_by([&](const auto& path) { support::write_gzipped(path, seeds.front()); }));
  return seeds;
}

weir::Job pipeline_job() {
  weir::Job job("pipeline");
  const weir::Value hidden = weir::relu(weir::dense("first", job.input("x", {4, 3}), 2));
  job.on(weir::cpu(1));
  job.minimize(weir::dense("second", hidden, 2), weir::Adam{.rate = 0.1});
  job.steps(weir::data::batch(weir::data::read_rows(job, {{"x", Tensor({6, 3})}}), 4));
  return job;
}

weir::Job mesh_job() {
  weir::Job job("mesh");
  job.on(weir::cpu({0, 1}));
  const weir::Value weight =
      job.variable("w", {3, 2}, weir::init::constant(1), {.sbp = {weir::sbp::split(0)}});
  job.output("y", weir::sum(weir::matmul(job.input("x", {4, 3}), weight)));
  return job;
}

weir::Job looping_job() {
  weir::Job job("loop");
  const auto count =
      job.source("count", [n = 0]() mutable { return n < 5 ? std::optional(++n) : std::nullopt; });
  const weir::Feedback<int> total = job.feedback("total", std::vector{0});
  const auto next = weir::map("add", weir::zip(count, total.flow()), std::plus());
  total.close(next);
  weir::sink("drop", weir::pack(next, 2), [](const std::vector<int>& /*pair*/) {}, {.replicas = 2});
  return job;
}

std::vector<weir::Plan> runnable_plans() {
  return {weir::compile(pipeline_job(), {.micro_batches = 2}), weir::compile(looping_job())};
}

Seeds plan_files(std::string (*file_of)(const weir::detail::proto::Plan&)) {
  Seeds seeds{file_of(weir::detail::proto_of(weir::compile(mesh_job())))};
  for (const weir::Plan& plan : runnable_plans()) seeds.push_back(file_of(weir::detail::proto_of(plan)));
  return seeds;
}

}  // namespace

Seeds idx_seeds() {
  return and_first_gzipped({"\0\0\x08\2\0\0\0\2\0\0\0\3abcdef"s, "\0\0\x0B\1\0\0\0\2wxyz"s});
}

Seeds npy_seeds() {
  Seeds seeds;
  for (const Tensor& tensor : {ramp_image(2, 3), Tensor({2, 2}), Tensor({}, weir::DType::boolean)})
    seeds.push_back(written_by([&](const auto& path) { weir::write_npy(path, tensor); }));
  const std::string header = "{'descr': '>u2', 'fortran_order': True, 'shape': (2, 2)}";
  seeds.push_back("\x93NUMPY\2\0"s + static_cast<char>(header.size()) + "\0\0\0"s + header + "abcdefgh");
  return and_first_gzipped(seeds);
}

Seeds ofrecord_seeds() {
  const std::vector<weir::Record> records{
      {{"bytes", Seeds{"ab", ""}}, {"floats", std::vector{1.5F, 2.0F}}},
      {{"doubles", std::vector{3.0}}, {"int32s", std::vector{-1, 300}}, {"int64s", support::Numbers{5}}}};
  return and_first_gzipped({written_by([&](const auto& path) { support::write_records(path, records); })});
}

Seeds exif_seeds() { return {support::exif_of(6), support::exif_of(3, /*is_big_endian=*/true)}; }

Seeds jpeg_seeds() {
  return {support::jpeg_of(ramp_image(9, 17), {.exif = support::exif_of(7)}),
          support::jpeg_of(ramp_image(8, 8, 1), {.progressive = true}),
          support::jpeg_of(ramp_image(5, 3, 4), {.arithmetic = true})};
}

Seeds png_seeds() {
  return {support::png_of(ramp_image(5, 7), {.exif = support::exif_of(7)}),
          support::png_of(ramp_image(9, 9, 2), {.bits = 16, .interlaced = true}),
          support::png_of(Tensor({3, 5, 1}, weir::DType::u8), {.bits = 2, .palette = true})};
}

Seeds safetensors_seeds() {
  const weir::Tensors tensors{
      {"a", Tensor({2, 2})}, {"b", Tensor({}, weir::DType::boolean)}, {"c", Tensor({0})}};
  return {written_by([&](const auto& path) { weir::write_safetensors(path, tensors); })};
}

Seeds manifest_seeds() {
  using weir::detail::Manifest;
  using weir::detail::Tiling;
  const Manifest::Part part{"tensors.safetensors", {7}};
  const Manifest::Entry whole{Tiling(weir::DType::f32, {2, 3}), {part}};
  const Manifest::Entry grid{Tiling(weir::DType::f32, {2, 3},
                                    {{{0, 0}, {1, 2}}, {{0, 2}, {1, 1}}, {{1, 0}, {1, 2}}, {{1, 2}, {1, 1}}}),
                             std::vector(4, part)};
  const weir::detail::JobRecord job{{.steps = 3, .positions = {{"read", {1, 2}}}}, {{"w", {"w.past"}}}};
  return {to_json(Manifest{{{"w", whole}, {"w.past", whole}}, {{"train", job}}}),
          to_json(Manifest{{{"w", grid}, {"w.past", whole}}, {{"train", job}}})};
}

Seeds oneflow_meta_seeds() {
  return {"shape {\n  dim: 3\n  dim: 4\n}\ndata_type: kFloat\n",
          "# A comment.\ndata_type: 6 shape: < dim: [1, 2] >"};
}

Seeds plan_seeds() { return plan_files(weir::detail::binary_plan_file); }

Seeds text_plan_seeds() { return plan_files(weir::detail::text_plan_file); }

Seeds trace_seeds() {
  Seeds seeds;
  for (const weir::Plan& plan : runnable_plans())
    seeds.push_back(
        written_by([&](const auto& path) { weir::Session(plan, {.trace = {.path = path}}).run_to_end(); }));
  return seeds;
}

Seeds trace_piece_seeds() {
  return {support::content_of(WEIR_TEST_DATA "/mixed_v2.trace") + std::string(between_pieces) +
          support::content_of(WEIR_TEST_DATA "/mixed_v2.rank1.trace")};
}

std::string bytes_of(const Item& item) {
  weir::ByteWriter out;
  out.write(item);
  return std::move(out).bytes();
}

Seeds item_seeds() {
  Item item{{{"a", Tensor({2, 1})}, {"b", Tensor({}, weir::DType::boolean)}}, {"text", std::nullopt}, {}};
  std::get<2>(item) = {{1, 0.5}, {2, std::array<std::vector<std::int16_t>, 2>{{{3, 4}, {}}}}};
  return {bytes_of(item), bytes_of({})};
}

}  // namespace fuzz
