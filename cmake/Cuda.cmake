# The CUDA back end is a plug-in, which libweir opens when a plan first names a GPU. Its sources make two targets:
# `weir_cuda` with nvcc, and `weir_cuda_simulated` with the host compiler, against the tests' stand-ins.

# A parent project must ask for it, since enabling the language settles nvcc and its architectures for the whole build.
if(WEIR_CUDA OR (PROJECT_IS_TOP_LEVEL AND NOT DEFINED WEIR_CUDA))
  find_package(CUDAToolkit 13 QUIET)
  find_path(WEIR_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_path(WEIR_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(WEIR_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
  find_library(WEIR_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
set(weir_cuda_found OFF)
if(CUDAToolkit_FOUND AND WEIR_CUDNN_INCLUDE_DIR AND WEIR_CUDNN_LIBRARY AND WEIR_NCCL_INCLUDE_DIR AND WEIR_NCCL_LIBRARY)
  set(weir_cuda_found ON)
endif()

include(CMakeDependentOption)
option(WEIR_CUDA "Build the CUDA back end; needs the CUDA toolkit 13, cuDNN and NCCL" ${weir_cuda_found})
cmake_dependent_option(WEIR_CUDA_NVCC "Build the real plug-in, and not only the simulated one" ON
                       "WEIR_CUDA;NOT WEIR_SANITIZE" OFF)

if(WEIR_CUDA)
  if(NOT weir_cuda_found)
    message(FATAL_ERROR "WEIR_CUDA needs the CUDA toolkit 13, cuDNN and NCCL: set CUDAToolkit_ROOT, or turn it off")
  endif()
  weir_find_library(weir_cudnn cudnn.h cudnn)
  weir_find_library(weir_nccl nccl.h nccl)

  # NVIDIA's headers without its libraries.
  add_library(weir_cuda_headers INTERFACE)
  target_include_directories(weir_cuda_headers SYSTEM INTERFACE
                             ${CUDAToolkit_INCLUDE_DIRS} ${WEIR_CUDNN_INCLUDE_DIR} ${WEIR_NCCL_INCLUDE_DIR})
  if(EXISTS ${CUDAToolkit_TARGET_DIR}/include/cccl)
    target_include_directories(weir_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_TARGET_DIR}/include/cccl)
  endif()
endif()

if(WEIR_CUDA_NVCC)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Code for Hopper, and PTX that the driver compiles for any other GPU from Ampere on.
    set(CMAKE_CUDA_ARCHITECTURES 80-virtual 90-real CACHE STRING "GPU architectures to compile for")
  endif()
  if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(WEIR_CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${WEIR_CCACHE})
  endif()
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  # CMake 3.25.1 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

if(WEIR_CUDA AND WEIR_BUILD_TESTS)
  add_library(weir_cuda_simulated MODULE)
  set_target_properties(weir_cuda_simulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(weir_cuda_simulated PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_definitions(weir_cuda_simulated PRIVATE WEIR_CUDA_SIMULATED)
  # More optimization would cost the build more time than it saves the tests.
  target_compile_options(weir_cuda_simulated PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1> -Wno-unknown-pragmas)
  target_link_libraries(weir_cuda_simulated PRIVATE
                        weir weir_cuda_headers $<TARGET_NAME_IF_EXISTS:weir_simulator> fmt::fmt ${CMAKE_DL_LIBS})
endif()

# Defines `weir_cuda`. A source has one language in each folder, so this must be called from below the root.
function(weir_add_cuda_plugin)
  add_library(weir_cuda MODULE)
  get_target_property(options weir_cuda COMPILE_OPTIONS)
  list(TRANSFORM options REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CXX>:\\1>")
  set(nvcc_options --expt-relaxed-constexpr $<$<BOOL:${WEIR_WERROR}>:-Werror=all-warnings>)
  list(TRANSFORM nvcc_options REPLACE "(.+)" "$<$<COMPILE_LANGUAGE:CUDA>:\\1>")
  set_target_properties(weir_cuda PROPERTIES COMPILE_OPTIONS "${options};${nvcc_options}"
                                             INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(weir_cuda PRIVATE weir weir_cuda_headers CUDA::cudart_static CUDA::cublasLt weir_cudnn
                                          weir_nccl fmt::fmt ${CMAKE_DL_LIBS})
  target_link_options(weir_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  weir_install(weir_cuda COMPONENT weir-cuda DESTINATION "${CMAKE_INSTALL_LIBDIR}")

  # CMake has no unity builds of CUDA, whose headers take nvcc seconds for each file.
  if(CMAKE_UNITY_BUILD)
    set(united ${CMAKE_CURRENT_BINARY_DIR}/united.cu)
    set(sources $<TARGET_PROPERTY:weir_cuda,WEIR_UNITED_SOURCES>)
    file(GENERATE OUTPUT ${united}
         CONTENT "$<$<BOOL:${sources}>:#include \"$<JOIN:${sources},\"\n#include \">\"\n>")
    target_sources(weir_cuda PRIVATE ${united})
  endif()
endfunction()

# Adds .cpp and .cu files of the current folder to whichever of the two plug-ins are built.
function(weir_cuda_sources)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(TARGET weir_cuda AND CMAKE_UNITY_BUILD AND source MATCHES "\\.cu$")
      set_property(TARGET weir_cuda APPEND PROPERTY WEIR_UNITED_SOURCES ${source})
    elseif(TARGET weir_cuda)
      target_sources(weir_cuda PRIVATE ${source})
    endif()
    if(TARGET weir_cuda_simulated)
      target_sources(weir_cuda_simulated PRIVATE ${source})
      set_source_files_properties(${source} TARGET_DIRECTORY weir_cuda_simulated PROPERTIES LANGUAGE CXX)
    endif()
  endforeach()
endfunction()
