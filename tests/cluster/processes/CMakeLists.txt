add_library(weir_test_children STATIC child.cpp network.cpp)
target_include_directories(weir_test_children PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(weir_test_children PUBLIC WEIR_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_link_libraries(weir_test_children PRIVATE fmt::fmt Threads::Threads)

weir_tests(cluster_launch launch_test.cpp resolve_test.cpp)
target_link_libraries(cluster_launch_tests PRIVATE weir_test_children)
add_dependencies(cluster_launch_tests weir-tool)
