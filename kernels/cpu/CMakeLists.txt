target_sources(weir PRIVATE
  backend.cpp blocks.cpp convert.cpp cross_entropy.cpp elementwise.cpp generators.cpp indexing.cpp machine.cpp matmul.cpp movement.cpp
  onednn.cpp optimizers.cpp parallel.cpp plain_product.cpp reduce.cpp routines.cpp strided_view.cpp sweep.cpp)
target_sources(weir PRIVATE ctc.cpp quantization.cpp random.cpp)
target_sources(weir PRIVATE multiplier.cpp team.cpp tiled_product.cpp tiles.cpp)
target_sources(weir PRIVATE batch_norm.cpp onednn_images.cpp through_f32.cpp windows.cpp)
target_sources(weir PRIVATE attention.cpp attention_routines.cpp batch_matmul.cpp normalization.cpp)
target_sources(weir PRIVATE fused.cpp)
target_sources(weir PRIVATE channel_map.cpp dense_convolution.cpp direct_convolution.cpp filter_packing.cpp
  image_routines.cpp patches.cpp pixel_batch_norm.cpp winograd_convolution.cpp)
set_source_files_properties(image_routines.cpp TARGET_DIRECTORY weir PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off"
                            SKIP_PRECOMPILE_HEADERS ON)
target_link_libraries(weir PRIVATE weir_dnnl hwy::hwy OpenMP::OpenMP_CXX)

# A compiler that is free to fuse a multiply and an add may do so in a loop's body and not in its tail.
set_source_files_properties(generators.cpp plain_product.cpp random.cpp routines.cpp
                            TARGET_DIRECTORY weir PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# Unoptimized, the tiles would not stay in registers, and a debug build could hardly train a model.
set_source_files_properties(attention_routines.cpp tiles.cpp
                            TARGET_DIRECTORY weir PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
# Clang warns where a sanitizer's checks keep it from vectorizing an `omp simd` loop.
if(WEIR_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set_property(SOURCE plain_product.cpp TARGET_DIRECTORY weir APPEND PROPERTY COMPILE_OPTIONS -Wno-pass-failed)
endif()
