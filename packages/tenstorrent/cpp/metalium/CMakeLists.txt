# Metalium's host API, installed as the prefix that `anytile sdk tenstorrent` puts on the search paths.
set(prefix anytile/tenstorrent/metalium)

add_library(tt_metal SHARED connection.cpp cores.cpp data.cpp device.cpp fmt.cpp program.cpp ../block_floats.cpp)
target_include_directories(tt_metal PRIVATE include ../include)
# It only passes messages on, so it is built for a short build.
target_compile_options(tt_metal PRIVATE ${ANYTILE_WARNINGS} -Og)
set_target_properties(tt_metal PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 OUTPUT_NAME anytile_metalium)

# What a real ttnn gets: a card, and a compiler that records what it was asked for.
add_library(tt_card MODULE card.cpp connection.cpp fmt.cpp)
target_include_directories(tt_card PRIVATE include)
set_target_properties(tt_card PROPERTIES UNITY_BUILD ON CXX_VISIBILITY_PRESET hidden OUTPUT_NAME card)
add_executable(tt_recorder recorder.cpp)
set_target_properties(tt_recorder PROPERTIES OUTPUT_NAME ccache)
foreach(target tt_card tt_recorder)
  target_compile_options(${target} PRIVATE ${ANYTILE_WARNINGS} -Og)
endforeach()
install(TARGETS tt_card tt_recorder LIBRARY DESTINATION ${prefix}/card RUNTIME DESTINATION ${prefix}/bin)
install(FILES cluster_descriptor.yaml soc_descriptor.yaml DESTINATION ${prefix}/card)

# Metalium has many more headers than are needed here. Each of these leads to the one that has its names.
function(forward_headers target)
  foreach(path IN LISTS ARGN)
    file(CONFIGURE OUTPUT forwarding/${path} CONTENT "#include <${target}>\n")
  endforeach()
endfunction()

function(forward_metalium_headers target)
  list(TRANSFORM ARGN REPLACE ".+" "tt-metalium/\\0.hpp")
  forward_headers(tt-metalium/${target}.hpp ${ARGN})
endfunction()

forward_metalium_headers(base_types buffer_types constants math tile tt_align tt_backend_api_types)
forward_metalium_headers(core_coord work_split)
forward_metalium_headers(tilize_utils bfloat4 bfloat8)
forward_metalium_headers(buffer allocator buffer_distribution_spec hal_types shape tensor_accessor_args)
forward_metalium_headers(host_api circular_buffer command_queue device_impl program runtime_args_data tt_metal util)
forward_metalium_headers(distributed mesh_buffer mesh_command_queue mesh_config mesh_coord mesh_device mesh_workload)
forward_headers(fmt/core.h fmt/base.h fmt/format.h fmt/ostream.h tt_stl/fmt.hpp)
forward_headers(tt-metalium/core_coord.hpp tt_stl/span.hpp umd/device/types/xy_pair.hpp)
foreach(older "" tt_metal/)
  forward_headers(tt-metalium/host_api.hpp ${older}common/bfloat16.hpp ${older}common/constants.hpp
                  ${older}common/core_coord.h ${older}common/core_coord.hpp ${older}common/work_split.hpp
                  ${older}impl/device/device.hpp)
endforeach()
forward_headers(tt-metalium/host_api.hpp tt_metal/host_api.hpp tt_metal/detail/tt_metal.hpp)

install(TARGETS tt_metal LIBRARY DESTINATION ${prefix}/lib)
# Only the linker may know it by Metalium's name: a real ttnn has a library of that name to load.
file(CONFIGURE OUTPUT libtt_metal.so CONTENT "INPUT(-lanytile_metalium)\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libtt_metal.so DESTINATION ${prefix}/lib/link)
install(DIRECTORY include/ ${CMAKE_CURRENT_BINARY_DIR}/forwarding/ DESTINATION ${prefix}/include)
install(FILES ../include/anytile/tensix/formats.hpp ../include/anytile/tensix/names.hpp
        DESTINATION ${prefix}/include/anytile/tensix)
install(FILES tt-metalium-config.cmake DESTINATION ${prefix}/lib/cmake/tt-metalium)
