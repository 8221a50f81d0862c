weir_tests(kernels
  backend_test.cpp batch_norm_test.cpp blocks_test.cpp cast_test.cpp convolution_test.cpp device.cpp elementwise_test.cpp
  harness.cpp indexing_test.cpp matmul_test.cpp movement_test.cpp pooling_test.cpp random_test.cpp reduce_test.cpp
  team_test.cpp training_test.cpp transformer_test.cpp vision_harness.cpp)
target_link_libraries(kernels_tests PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
weir_tests_on_simulator(kernels)
