# Every dependency is a Debian 12 package, and none shows in a public header.

find_package(Threads REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Boost 1.81 REQUIRED COMPONENTS json)
find_package(ZLIB REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(Protobuf REQUIRED)
find_package(OpenMP REQUIRED)
find_package(hwy REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_path(WEIR_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

# For a library whose CMake package is missing (CAF) or drags in OpenCL (oneDNN).
function(weir_find_library target header library)
  string(TOUPPER ${library} name)
  find_path(WEIR_${name}_INCLUDE_DIR ${header} REQUIRED)
  find_library(WEIR_${name}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${WEIR_${name}_LIBRARY}
                                             INTERFACE_INCLUDE_DIRECTORIES ${WEIR_${name}_INCLUDE_DIR})
endfunction()

weir_find_library(weir_caf caf/actor_system.hpp caf_core)
weir_find_library(weir_caf_io caf/io/broker.hpp caf_io)
weir_find_library(weir_dnnl dnnl.hpp dnnl)
weir_find_library(weir_xxhash xxhash.h xxhash)
