add_library(weir_test_children STATIC child.cpp network.cpp)
target_include_directories(weir_test_children PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(weir_test_children PUBLIC WEIR_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(weir_test_children PRIVATE fmt::fmt Threads::Threads)

weir_tests(cluster_launch launch_test.cpp resolve_test.cpp)
target_link_libraries(cluster_launch_tests PRIVATE weir_test_children)
add_dependencies(cluster_launch_tests weir-tool)

add_executable(cluster_trainer trainer.cpp)
set_target_properties(cluster_trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(cluster_trainer PRIVATE weir::weir fmt::fmt)

weir_test_program(cluster_hosts hosts_test.cpp)
target_link_libraries(cluster_hosts_tests PRIVATE weir_test_children)
target_compile_definitions(cluster_hosts_tests PRIVATE WEIR_TRAINER="$<TARGET_FILE:cluster_trainer>")
add_dependencies(cluster_hosts_tests cluster_trainer)
doctest_discover_tests(cluster_hosts_tests TEST_PREFIX "cluster_hosts: "
                       PROPERTIES TIMEOUT ${weir_test_seconds} LABELS cluster_hosts SKIP_REGULAR_EXPRESSION SKIPPED:)

if(WEIR_BUILD_EXAMPLES)
  weir_tests(cluster_examples examples_test.cpp)
  target_link_libraries(cluster_examples_tests PRIVATE weir_test_children)
  add_dependencies(cluster_examples_tests weir-gpt weir-gzip weir-mlp weir-resnet weir-tool)
endif()
