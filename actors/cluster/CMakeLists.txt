weir_public_headers(options.hpp)
