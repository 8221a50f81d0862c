find_package(Boost 1.81 REQUIRED COMPONENTS program_options)

function(weir_example name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE weir::weir)
  weir_install(${name} COMPONENT weir-examples)
endfunction()

add_library(weir_example_support STATIC
            support/accuracy.cpp support/checkpoints.cpp support/command_line.cpp support/devices.cpp support/files.cpp
            support/progress.cpp support/report.cpp support/text_input.cpp support/utf8.cpp)
target_include_directories(weir_example_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weir_example_support PUBLIC weir::weir fmt::fmt ZLIB::ZLIB PRIVATE Boost::program_options)

weir_example(weir-mlp mlp/batches.cpp mlp/data.cpp mlp/main.cpp mlp/model.cpp)
target_link_libraries(weir-mlp PRIVATE weir_example_support)

weir_find_library(weir_pcre2 pcre2.h pcre2-8)
weir_example(weir-gpt gpt/corpus.cpp gpt/decoder.cpp gpt/json_files.cpp gpt/main.cpp gpt/model.cpp
             gpt/pieces.cpp gpt/sampler.cpp gpt/settings.cpp gpt/tokenizer.cpp gpt/trainer.cpp gpt/weights.cpp)
target_link_libraries(weir-gpt PRIVATE weir_example_support Boost::json weir_pcre2)

weir_example(weir-resnet resnet/classify.cpp resnet/cluster.cpp resnet/config.cpp resnet/data_set.cpp resnet/main.cpp
             resnet/model.cpp resnet/train.cpp resnet/weights.cpp)
target_link_libraries(weir-resnet PRIVATE weir_example_support Boost::json)

weir_example(weir-repeat-acc repeat_acc.cpp)
weir_example(weir-unpack-pack unpack_pack.cpp)
weir_example(weir-ssp ssp.cpp)
weir_example(weir-tensor-parallel tensor_parallel.cpp)

weir_example(weir-gzip gzip/main.cpp gzip/member.cpp)
target_link_libraries(weir-gzip PRIVATE weir_example_support ZLIB::ZLIB)

weir_example(weir-wordcount wordcount/main.cpp wordcount/text.cpp wordcount/words.cpp)
target_link_libraries(weir-wordcount PRIVATE weir_example_support)

weir_example(weir-resample resample/filter.cpp resample/main.cpp resample/wav.cpp)
target_link_libraries(weir-resample PRIVATE weir_example_support)

# The library lies at the same place, seen from the program, in the build tree and in a prefix.
file(RELATIVE_PATH operators_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/weir)
add_library(weir_softplus MODULE custom_operator/softplus.cpp)
target_link_libraries(weir_softplus PRIVATE weir::weir)
set_target_properties(weir_softplus PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${operators_from_bin})
weir_install(weir_softplus COMPONENT weir-examples DESTINATION ${CMAKE_INSTALL_LIBDIR}/weir)

weir_example(weir-custom-operator custom_operator/main.cpp)
target_link_libraries(weir-custom-operator PRIVATE weir_example_support)
target_compile_definitions(weir-custom-operator PRIVATE
                           WEIR_SOFTPLUS_FROM_PROGRAM="${operators_from_bin}/$<TARGET_FILE_NAME:weir_softplus>")
add_dependencies(weir-custom-operator weir_softplus)
