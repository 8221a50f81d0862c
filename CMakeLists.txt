cmake_minimum_required(VERSION 3.25)
project(weir VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Dataflow actors that pass tensor regions through bounded registers")

option(WEIR_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WEIR_BUILD_EXAMPLES "Build the example programs" ${PROJECT_IS_TOP_LEVEL})
option(WEIR_INSTALL "Add the rules that install and package weir" ${PROJECT_IS_TOP_LEVEL})
option(WEIR_WERROR "Treat compiler warnings as errors" OFF)
set(WEIR_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(WEIR_INSTALL OR WEIR_BUILD_EXAMPLES)
  include(GNUInstallDirs)
endif()
include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Install.cmake)
include(cmake/Cuda.cmake)
include(cmake/Layers.cmake)
include(cmake/Protobuf.cmake)

add_library(weir SHARED)
add_library(weir::weir ALIAS weir)
# Before 1.0, a minor version may change the interface.
set_target_properties(weir PROPERTIES VERSION ${PROJECT_VERSION}
                                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(weir PUBLIC cxx_std_20)
target_include_directories(weir PUBLIC $<BUILD_INTERFACE:${WEIR_INCLUDE_ROOT}>)
target_link_libraries(weir PRIVATE fmt::fmt Threads::Threads)

# Makes the generated headers alone, which is all that the linter needs of a build.
add_custom_target(weir_generated)

weir_layer(register)
weir_layer(formats)
weir_layer(kernels)
weir_layer(boxing)
weir_layer(graph)
weir_layer(actors)
weir_link_into_include_root(weir.hpp)
weir_public_headers(weir.hpp)
weir_unite_by_folder(weir)

if(WEIR_INSTALL)
  weir_install_library()
endif()

if(PROJECT_IS_TOP_LEVEL OR WEIR_INSTALL)
  add_subdirectory(tools)
else()
  add_subdirectory(tools EXCLUDE_FROM_ALL)
endif()

if(WEIR_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()

if(WEIR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(WEIR_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Packages.cmake)
endif()
