target_sources(weir PRIVATE
  bound_conversion.cpp bucket.cpp capture.cpp devices.cpp doorway.cpp engine.cpp flow_network.cpp job_names.cpp
  keeper.cpp kernel_list.cpp logger.cpp loops.cpp meter.cpp monitor.cpp operand.cpp pool.cpp resources.cpp
  restoration.cpp runtime.cpp scheduler.cpp session.cpp sharded_array.cpp sharded_run.cpp share_out.cpp snapshot.cpp
  step_meters.cpp step_network.cpp step_sources.cpp stopwatch.cpp tensor_ring.cpp trace.cpp variable.cpp watchdog.cpp)
target_link_libraries(weir PRIVATE weir_caf)
weir_public_headers(session.hpp snapshot.hpp trace.hpp)
add_subdirectory(trace)
add_subdirectory(cluster)
