target_sources(weir PRIVATE bookmark.cpp box.cpp counter.cpp device.cpp dlpack.cpp dtype.cpp half.cpp launcher.cpp
                            process.cpp shape.cpp tensor.cpp)
target_include_directories(weir SYSTEM PRIVATE ${WEIR_DLPACK_INCLUDE_DIR})
weir_public_headers(bookmark.hpp device.hpp dlpack.hpp dtype.hpp error.hpp half.hpp items.hpp process.hpp region.hpp
                    shape.hpp tensor.hpp)
# Items that cross processes.
target_sources(weir PRIVATE items.cpp serializer.cpp wire.cpp)
weir_public_headers(plain.hpp serializer.hpp)
