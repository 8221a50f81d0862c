target_sources(weir PRIVATE find_idx.cpp input_file.cpp read_idx.cpp text.cpp)
target_link_libraries(weir PRIVATE ZLIB::ZLIB)
weir_public_headers(idx.hpp)

weir_proto(ofrecord formats/ofrecord.proto)
target_sources(weir PRIVATE
  decode_image.cpp exif.cpp jpeg.cpp message_lengths.cpp npy.cpp npy_header.cpp ofrecord.cpp pixels.cpp png.cpp
  record_file.cpp resize.cpp)
target_link_libraries(weir PRIVATE JPEG::JPEG PNG::PNG)
weir_public_headers(image.hpp npy.hpp ofrecord.hpp)

target_sources(weir PRIVATE
  blocks.cpp checkpoint.cpp checkpoint_folder.cpp checkpoint_io.cpp crew.cpp json.cpp manifest.cpp
  oneflow_checkpoint.cpp outgoing_checkpoint.cpp raw_file.cpp replace_file.cpp safetensors.cpp safetensors_index.cpp
  safetensors_layout.cpp save_draft.cpp stored_checkpoint.cpp tiling.cpp)
target_link_libraries(weir PRIVATE Boost::json weir_xxhash)
weir_public_headers(checkpoint.hpp safetensors.hpp)
