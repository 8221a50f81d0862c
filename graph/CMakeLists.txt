weir_proto(plan graph/plan/plan.proto)

target_sources(weir PRIVATE
  build.cpp compile.cpp custom.cpp evaluate.cpp graph.cpp job.cpp plan.cpp type.cpp
  flows/flow_graph.cpp
  operators/elementwise.cpp operators/losses.cpp operators/matmul.cpp operators/minimize.cpp operators/optimizers.cpp
  operators/primitives.cpp operators/reductions.cpp operators/shapes.cpp operators/sources.cpp
  passes/dependence.cpp passes/differentiate.cpp passes/fuse.cpp passes/infer.cpp passes/kernel_spec.cpp
  passes/micro_batch.cpp passes/pack_weights.cpp passes/place_copies.cpp passes/prune.cpp passes/rewrite.cpp
  passes/split_choice.cpp
  plan/bridges.cpp plan/costs.cpp plan/cursor.cpp plan/cut.cpp plan/depths.cpp plan/feeds.cpp plan/grouping.cpp plan/intervals.cpp
  plan/item_routes.cpp plan/memory.cpp plan/message.cpp plan/print.cpp plan/proof.cpp plan/rates.cpp plan/schedule.cpp
  plan/stages.cpp plan/storage.cpp plan/task_writer.cpp plan/token_game.cpp plan/verify.cpp)
# Parts of tensors, random numbers, losses and quantization.
target_sources(weir PRIVATE operators/initializers.cpp operators/quantization.cpp operators/random.cpp operators/slices.cpp)
weir_public_headers(losses.hpp quantization.hpp random.hpp shapes.hpp)
# Pipelines.
target_sources(weir PRIVATE
  schedule.cpp schedule_orders.cpp
  passes/outline.cpp passes/partition.cpp passes/place.cpp passes/recompute.cpp passes/stale_weights.cpp
  plan/loops.cpp plan/rotas.cpp)
weir_public_headers(schedule.hpp)
# Meshes.
target_sources(weir PRIVATE
  transfer.cpp operators/boxing.cpp operators/indexing.cpp
  passes/layout_choice.cpp passes/shard.cpp passes/shards.cpp passes/split_classes.cpp
  plan/crossings.cpp plan/deployment.cpp plan/footprint.cpp plan/gang_order.cpp plan/segments.cpp plan/sites.cpp
  plan/streams.cpp)
# Images.
target_sources(weir PRIVATE
  operators/batch_norm.cpp operators/convolution.cpp operators/pooling.cpp operators/windows.cpp
  passes/channels_last.cpp passes/filters.cpp passes/fuse_images.cpp)
# Data sets.
target_sources(weir PRIVATE
  data/batches.cpp data/features.cpp data/image_files.cpp data/images.cpp data/reader.cpp data/records.cpp data/rows.cpp
  data/sample.cpp)
weir_public_headers(data.hpp)
# Transformers.
target_sources(weir PRIVATE operators/attention.cpp operators/normalization.cpp)
weir_public_headers(transformer.hpp)
# Fusion and mixed precision.
target_sources(weir PRIVATE operators/fused.cpp passes/chains.cpp passes/phase.cpp passes/precision.cpp)
# Saved plans.
target_sources(weir PRIVATE
  operators/built_in.cpp
  plan/audit.cpp plan/audit_devices.cpp plan/audit_fields.cpp plan/audit_kernels.cpp plan/audit_operands.cpp
  plan/audit_registers.cpp plan/file_format.cpp plan/saving.cpp)
target_link_libraries(weir PRIVATE Boost::headers ${CMAKE_DL_LIBS})
weir_public_headers(
  compile.hpp costs.hpp custom.hpp evaluate.hpp flows.hpp init.hpp job.hpp operator.hpp ops.hpp optimizers.hpp plan.hpp
  primitives.hpp type.hpp value.hpp vision.hpp
  flows/bodies.hpp flows/calling.hpp flows/flow.hpp flows/stage.hpp flows/window.hpp)
