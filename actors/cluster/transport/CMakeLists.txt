target_sources(weir PRIVATE clock.cpp door.cpp frames.cpp join.cpp join_guest.cpp join_host.cpp
                            regions.cpp socket.cpp words.cpp)
target_link_libraries(weir PRIVATE OpenSSL::Crypto weir_caf_io)
set_source_files_properties(join.cpp TARGET_DIRECTORY weir PROPERTIES COMPILE_DEFINITIONS
                            WEIR_VERSION="${PROJECT_VERSION}")
