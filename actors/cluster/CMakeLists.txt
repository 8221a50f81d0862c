target_sources(weir PRIVATE
  agenda.cpp agreement.cpp flow_border.cpp gang_turns.cpp gpu_sentry.cpp gpus.cpp links.cpp mirror.cpp resolve.cpp
  route_end.cpp step_ends.cpp)
weir_public_headers(options.hpp)
add_subdirectory(transport)
