target_sources(weir PRIVATE attributes.cpp draws.cpp needs.cpp quantization.cpp windows.cpp)
target_sources(weir PRIVATE matmul_add.cpp sweep_program.cpp update_rule.cpp)

add_subdirectory(cpu)
add_subdirectory(cuda)
weir_public_headers(attributes.hpp cores.hpp kernel.hpp)
