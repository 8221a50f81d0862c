find_package(doctest REQUIRED)
include(doctest)

# Long enough for the sanitizers, and for the soak with its extra seeds.
set(weir_test_seconds 480)

add_library(weir_test_main OBJECT support/main.cpp)
target_link_libraries(weir_test_main PUBLIC doctest::doctest)

add_library(weir_test_support STATIC
            support/on_gpus.cpp support/process.cpp support/random_flows.cpp support/random_job.cpp
            support/ranks.cpp support/splits.cpp support/tensors.cpp)
target_include_directories(weir_test_support PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(weir_test_support PRIVATE -O0)
set(compile_symbol _ZN4weir7compileERKNS_3JobERKNS_14CompileOptionsESt15source_location)
target_compile_definitions(weir_test_support PRIVATE WEIR_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
                                                     WEIR_COMPILE_SYMBOL="${compile_symbol}")
target_link_options(weir_test_support INTERFACE LINKER:--wrap=${compile_symbol})
target_link_libraries(weir_test_support PRIVATE weir::weir fmt::fmt doctest::doctest)

add_library(weir_test_images STATIC support/images.cpp)
target_include_directories(weir_test_images PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(weir_test_images PRIVATE -O0)
target_link_libraries(weir_test_images PRIVATE weir::weir JPEG::JPEG PNG::PNG)

add_library(weir_test_operators MODULE support/operator_library.cpp)
set_target_properties(weir_test_operators PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(weir_test_operators PRIVATE weir::weir)

# Makes one test program from the sources, and registers nothing.
function(weir_test_program name)
  add_executable(${name}_tests ${ARGN})
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(${name}_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
  # The time goes into the library; optimizing the tests themselves would only slow the build.
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE weir::weir weir_test_main fmt::fmt Threads::Threads)
endfunction()

# Makes one, and a CTest test with a deadline from each case in it.
function(weir_tests name)
  weir_test_program(${name} ${ARGN})
  doctest_discover_tests(${name}_tests TEST_SPEC * "--test-suite-exclude=gpu only" TEST_PREFIX "${name}: "
                         PROPERTIES TIMEOUT ${weir_test_seconds} LABELS ${name})
endfunction()

# Registers the cases of a test program of the same folder to run on simulated GPUs, except the suite "cpu only".
function(weir_tests_on_simulator name)
  if(NOT WEIR_CUDA)
    return()
  endif()
  add_dependencies(${name}_tests weir_cuda_simulated)
  # The discovery script would split a list, so each variable goes through a property of its own.
  doctest_discover_tests(${name}_tests TEST_SPEC * "--test-suite-exclude=cpu only"
                         TEST_PREFIX "${name} on simulated GPUs: " TEST_LIST ${name}_simulated_tests
                         PROPERTIES TIMEOUT ${weir_test_seconds} LABELS ${name}_simulated ENVIRONMENT WEIR_TEST_DEVICE=cuda
                                    ENVIRONMENT_MODIFICATION WEIR_CUDA_PLUGIN=set:$<TARGET_FILE:weir_cuda_simulated>)
endfunction()

if(WEIR_CUDA)
  add_subdirectory(simulator)
endif()
add_subdirectory(register)
add_subdirectory(formats)
add_subdirectory(kernels)
add_subdirectory(gpu)
add_subdirectory(boxing)
add_subdirectory(nccl)
add_subdirectory(graph)
add_subdirectory(oracles)
add_subdirectory(actors)
add_subdirectory(api)
add_subdirectory(checkpoints)
add_subdirectory(pipelines)
add_subdirectory(cluster)
add_subdirectory(tools)
add_subdirectory(trace)
add_subdirectory(report)
add_subdirectory(fuzz)
add_subdirectory(docs)
add_subdirectory(install)
add_subdirectory(layering)
if(WEIR_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
