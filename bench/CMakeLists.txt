# The programs of scripts/bench and of the soak. They are built only when named, and a peer's program exists
# only where the peer is installed.

function(weir_bench name source)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE weir_example_support ${ARGN})
endfunction()

weir_bench(bench-compile compile_time.cpp weir::weir)
weir_bench(bench-checkpoint checkpoint.cpp weir::weir)
weir_bench(bench-flow-soak flow_soak.cpp weir::weir)
weir_bench(bench-gpu gpu/products.cpp weir::weir)
weir_bench(bench-peak peak.cpp Threads::Threads)
target_compile_options(bench-peak PRIVATE -ffp-contract=fast)

add_library(bench_pipelines STATIC EXCLUDE_FROM_ALL pipelines/harness.cpp pipelines/workload.cpp)
target_link_libraries(bench_pipelines PUBLIC Threads::Threads PRIVATE weir_example_support)

weir_bench(bench-calibrate pipelines/calibrate.cpp bench_pipelines)
weir_bench(bench-ideal pipelines/ideal.cpp bench_pipelines)
weir_bench(bench-weir pipelines/weir.cpp bench_pipelines weir::weir)

add_library(bench_traced STATIC EXCLUDE_FROM_ALL trace/pipelines.cpp ${PROJECT_SOURCE_DIR}/examples/mlp/model.cpp)
target_link_libraries(bench_traced PUBLIC weir::weir PRIVATE weir_example_support)

weir_bench(bench-trace-advice trace/advice.cpp bench_traced)
weir_bench(bench-trace-cost trace/cost.cpp bench_traced)

find_library(gloo_library gloo NO_CACHE)
if(gloo_library)
  weir_bench(bench-links cluster/bandwidth.cpp weir::weir ${gloo_library})
endif()

find_package(TBB CONFIG QUIET)
if(TBB_FOUND)
  weir_bench(bench-tbb-flow-graph pipelines/tbb_flow_graph.cpp bench_pipelines TBB::tbb)
  weir_bench(bench-tbb-pipeline pipelines/tbb_pipeline.cpp bench_pipelines TBB::tbb)
endif()

find_path(taskflow_headers taskflow/taskflow.hpp NO_CACHE NO_DEFAULT_PATH PATH_SUFFIXES include
          PATHS ENV WEIR_TASKFLOW_PREFIX ${PROJECT_SOURCE_DIR}/build/taskflow)
if(taskflow_headers)
  weir_bench(bench-taskflow pipelines/taskflow.cpp bench_pipelines)
  target_include_directories(bench-taskflow SYSTEM PRIVATE ${taskflow_headers})
endif()
