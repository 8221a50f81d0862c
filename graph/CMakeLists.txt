weir_proto(plan graph/plan/plan.proto)

target_sources(weir PRIVATE
  build.cpp compile.cpp custom.cpp evaluate.cpp extents.cpp graph.cpp job.cpp plan.cpp schedule.cpp schedule_orders.cpp
  transfer.cpp type.cpp
  data/batches.cpp data/features.cpp data/image_files.cpp data/images.cpp data/reader.cpp data/records.cpp data/rows.cpp
  data/sample.cpp
  flows/flow_graph.cpp
  operators/attention.cpp operators/batch_norm.cpp operators/boxing.cpp operators/built_in.cpp operators/convolution.cpp
  operators/elementwise.cpp operators/fused.cpp operators/indexing.cpp operators/initializers.cpp operators/losses.cpp
  operators/matmul.cpp operators/minimize.cpp operators/normalization.cpp operators/optimizers.cpp operators/pooling.cpp
  operators/primitives.cpp operators/quantization.cpp operators/random.cpp operators/reductions.cpp operators/shapes.cpp
  operators/slices.cpp operators/sources.cpp operators/windows.cpp
  passes/chains.cpp passes/channels_last.cpp passes/dependence.cpp passes/differentiate.cpp passes/filters.cpp
  passes/fuse.cpp passes/fuse_images.cpp passes/infer.cpp passes/kernel_spec.cpp passes/layout_choice.cpp
  passes/micro_batch.cpp passes/outline.cpp passes/pack_weights.cpp passes/partition.cpp passes/phase.cpp
  passes/place.cpp passes/place_copies.cpp passes/precision.cpp passes/prune.cpp passes/recompute.cpp passes/rewrite.cpp
  passes/shard.cpp passes/shards.cpp passes/split_choice.cpp passes/split_classes.cpp passes/stale_weights.cpp
  plan/audit.cpp plan/audit_devices.cpp plan/audit_fields.cpp plan/audit_kernels.cpp plan/audit_operands.cpp
  plan/audit_registers.cpp plan/bridges.cpp plan/costs.cpp plan/crossings.cpp plan/cursor.cpp plan/cut.cpp
  plan/deployment.cpp plan/depths.cpp plan/feeds.cpp plan/file_format.cpp plan/footprint.cpp plan/gang_order.cpp
  plan/grouping.cpp plan/intervals.cpp plan/item_routes.cpp plan/loops.cpp plan/memory.cpp plan/message.cpp
  plan/print.cpp plan/proof.cpp plan/rates.cpp plan/rotas.cpp plan/saving.cpp plan/schedule.cpp plan/segments.cpp
  plan/sites.cpp plan/stages.cpp plan/storage.cpp plan/streams.cpp plan/task_writer.cpp plan/token_game.cpp
  plan/verify.cpp)
target_link_libraries(weir PRIVATE Boost::headers ${CMAKE_DL_LIBS})

weir_public_headers(
  compile.hpp costs.hpp custom.hpp data.hpp evaluate.hpp flows.hpp init.hpp job.hpp losses.hpp operator.hpp ops.hpp
  optimizers.hpp plan.hpp primitives.hpp quantization.hpp random.hpp schedule.hpp shapes.hpp transformer.hpp type.hpp
  value.hpp vision.hpp
  flows/bodies.hpp flows/calling.hpp flows/flow.hpp flows/stage.hpp flows/window.hpp)
