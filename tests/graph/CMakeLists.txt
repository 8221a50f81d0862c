weir_tests(graph errors_test.cpp flow_plan_test.cpp operator_table.cpp operators_test.cpp optimizers_test.cpp plan_test.cpp
                 token_game_test.cpp vision_test.cpp)
target_link_libraries(graph_tests PRIVATE weir_test_support weir_message_headers)
weir_tests_on_simulator(graph)

weir_tests(operators losses_test.cpp oneflow_test.cpp quantization_test.cpp random_test.cpp slices_test.cpp transformer_test.cpp)
target_link_libraries(operators_tests PRIVATE weir_test_support)
weir_tests_on_simulator(operators)

weir_tests(plan_file plan_audit_test.cpp plan_file_test.cpp)
target_link_libraries(plan_file_tests PRIVATE weir_test_support weir_message_headers ZLIB::ZLIB)
target_compile_definitions(plan_file_tests PRIVATE WEIR_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data"
                                                   WEIR_TEST_OPERATORS="$<TARGET_FILE:weir_test_operators>")
add_dependencies(plan_file_tests weir_test_operators)

weir_tests(fusion fusion_test.cpp precision_test.cpp)
target_link_libraries(fusion_tests PRIVATE weir_test_support weir_message_headers)
weir_tests_on_simulator(fusion)
