add_library(weir_fuzz_targets STATIC seeds.cpp targets.cpp)
target_compile_options(weir_fuzz_targets PRIVATE -O0)
target_compile_definitions(weir_fuzz_targets PRIVATE WEIR_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(weir_fuzz_targets
                      PUBLIC weir::weir weir_test_images
                      PRIVATE weir_message_headers Boost::json fmt::fmt ZLIB::ZLIB)

weir_tests(fuzz targets_test.cpp)
target_link_libraries(fuzz_tests PRIVATE weir_fuzz_targets)

# Only the preset "fuzz" can link it.
add_executable(weir-fuzz EXCLUDE_FROM_ALL main.cpp)
set_target_properties(weir-fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_options(weir-fuzz PRIVATE -fsanitize=fuzzer)
target_link_libraries(weir-fuzz PRIVATE weir_fuzz_targets)
