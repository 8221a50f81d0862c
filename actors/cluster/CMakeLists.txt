weir_public_headers(options.hpp)
target_sources(weir PRIVATE resolve.cpp)
