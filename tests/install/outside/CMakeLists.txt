# A user's project, which knows weir only as it is installed under CMAKE_PREFIX_PATH.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)
enable_testing()
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

find_package(weir 0.1 REQUIRED)
add_executable(with_find_package main.cpp)
target_link_libraries(with_find_package PRIVATE weir::weir)
add_test(NAME find_package COMMAND with_find_package)

find_package(PkgConfig REQUIRED)
pkg_check_modules(weir_pc REQUIRED IMPORTED_TARGET weir=${weir_VERSION})
add_executable(with_pkg_config main.cpp)
target_compile_features(with_pkg_config PRIVATE cxx_std_20)
target_link_libraries(with_pkg_config PRIVATE PkgConfig::weir_pc)
add_test(NAME pkg-config COMMAND with_pkg_config)

if(NOT EACH_HEADER_ALONE)
  return()
endif()

# Each header must compile alone, and without warnings where it is not taken for a system header.
file(GLOB_RECURSE headers RELATIVE ${weir_pc_INCLUDEDIR} ${weir_pc_INCLUDEDIR}/weir/*)
add_library(each_header_alone OBJECT)
target_compile_features(each_header_alone PRIVATE cxx_std_20)
target_include_directories(each_header_alone PRIVATE ${weir_pc_INCLUDEDIR})
foreach(header IN LISTS headers)
  if(IS_SYMLINK ${weir_pc_INCLUDEDIR}/${header})
    message(FATAL_ERROR "${header} was installed as a link")
  endif()
  file(CONFIGURE OUTPUT ${header}.cpp CONTENT "#include <${header}>\n")
  target_sources(each_header_alone PRIVATE ${PROJECT_BINARY_DIR}/${header}.cpp)
endforeach()
