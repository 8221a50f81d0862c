weir_public_headers(options.hpp)
target_sources(weir PRIVATE resolve.cpp)
target_sources(weir PRIVATE links.cpp)
add_subdirectory(transport)
