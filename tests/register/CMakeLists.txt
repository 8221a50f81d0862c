weir_tests(register dlpack_test.cpp half_test.cpp ring_test.cpp serializer_test.cpp tensor_test.cpp)
