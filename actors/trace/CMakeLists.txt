weir_proto(trace actors/trace/trace.proto)

target_sources(weir PRIVATE
  advise.cpp board.cpp costs.cpp critical_path.cpp diff.cpp finish_line.cpp histogram.cpp ledger.cpp measure.cpp merge.cpp
  packets.cpp pieces.cpp predictor.cpp recast.cpp recorder.cpp recording.cpp remedies.cpp replay.cpp run.cpp script.cpp
  summary_json.cpp summary_text.cpp timeline.cpp topology.cpp validate.cpp wording.cpp writer.cpp)
weir_public_headers(options.hpp)
add_subdirectory(report)
