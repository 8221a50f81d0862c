add_library(trace_simulation OBJECT simulation.cpp)
target_include_directories(trace_simulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(trace_simulation PRIVATE -O0)
target_link_libraries(trace_simulation PUBLIC weir_test_support weir_message_headers weir::weir fmt::fmt)

weir_tests(trace analysis_test.cpp causes_test.cpp command_test.cpp file_test.cpp live_test.cpp
           merge_test.cpp partial_test.cpp sizing_test.cpp)
target_link_libraries(trace_tests PRIVATE trace_simulation ZLIB::ZLIB)
target_compile_definitions(trace_tests PRIVATE WEIR_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
add_dependencies(trace_tests weir-tool)

add_executable(perfetto_samples EXCLUDE_FROM_ALL perfetto_samples.cpp)
set_target_properties(perfetto_samples PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(perfetto_samples PRIVATE -O0)
target_link_libraries(perfetto_samples PRIVATE weir::weir)
