add_executable(weir-tool checkpoint_commands.cpp dot.cpp main.cpp plan_commands.cpp schedule_command.cpp
                         timetable.cpp trace_commands.cpp units.cpp)
target_sources(weir-tool PRIVATE launch_command.cpp launch/attempt.cpp launch/relay.cpp launch/signals.cpp
                                 launch/supervisor.cpp)
set_target_properties(weir-tool PROPERTIES OUTPUT_NAME weir)
target_compile_definitions(weir-tool PRIVATE WEIR_VERSION="${PROJECT_VERSION}")
target_link_libraries(weir-tool PRIVATE weir::weir weir_message_headers fmt::fmt)
weir_install(weir-tool COMPONENT weir)
