weir_tests(layering layering_test.cpp rules.cpp source_tree.cpp)
target_compile_definitions(layering_tests PRIVATE WEIR_SOURCES="${PROJECT_SOURCE_DIR}")
