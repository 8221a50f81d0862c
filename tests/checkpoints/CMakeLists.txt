add_executable(checkpoint_saver saver.cpp)
set_target_properties(checkpoint_saver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(checkpoint_saver PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(checkpoint_saver PRIVATE -O0)
target_link_libraries(checkpoint_saver PRIVATE weir::weir)

weir_tests(checkpoints files_test.cpp parts_test.cpp resume_test.cpp safetensors_test.cpp)
target_link_libraries(checkpoints_tests PRIVATE weir_test_support)
target_compile_definitions(checkpoints_tests PRIVATE
  WEIR_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data" WEIR_SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data"
  WEIR_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" WEIR_SAVER="$<TARGET_FILE:checkpoint_saver>")
add_dependencies(checkpoints_tests checkpoint_saver weir-tool)
weir_tests_on_simulator(checkpoints)

if(WEIR_BUILD_EXAMPLES)
  target_sources(checkpoints_tests PRIVATE examples_test.cpp)
  add_dependencies(checkpoints_tests weir-gpt weir-mlp)
endif()
