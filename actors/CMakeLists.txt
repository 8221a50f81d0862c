target_sources(weir PRIVATE
  bound_conversion.cpp bucket.cpp devices.cpp doorway.cpp engine.cpp flow_network.cpp kernel_list.cpp loops.cpp
  meter.cpp monitor.cpp operand.cpp pool.cpp resources.cpp runtime.cpp scheduler.cpp session.cpp sharded_run.cpp
  snapshot.cpp step_meters.cpp step_network.cpp step_sources.cpp stopwatch.cpp tensor_ring.cpp trace.cpp
  variable.cpp watchdog.cpp)
target_sources(weir PRIVATE capture.cpp keeper.cpp restoration.cpp share_out.cpp sharded_array.cpp)
target_link_libraries(weir PRIVATE weir_caf)
weir_public_headers(session.hpp snapshot.hpp trace.hpp)
add_subdirectory(trace)
add_subdirectory(cluster)
