anytile_add_module(tenstorrent cpp/module.cpp cpp/chip.cpp cpp/mapping.cpp cpp/window.cpp cpp/l1.cpp
                   cpp/polling.cpp cpp/division.cpp cpp/circular_buffer.cpp cpp/noc.cpp cpp/accessors.cpp cpp/shadows.cpp
                   cpp/network.cpp cpp/noc_timing.cpp cpp/threads.cpp cpp/spelling.cpp cpp/debugger.cpp
                   cpp/compute.cpp cpp/compute_calls.cpp cpp/sfpu_calls.cpp cpp/packer.cpp cpp/print.cpp
                   cpp/lanes.cpp cpp/sorting.cpp cpp/tiles.cpp cpp/block_floats.cpp
                   cpp/movement.cpp cpp/fpu.cpp cpp/sfpu.cpp)
target_include_directories(tenstorrent_native PRIVATE cpp/include)
target_link_libraries(tenstorrent_native PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(tenstorrent_native PRIVATE -fno-math-errno -fno-trapping-math -fno-semantic-interposition -fno-plt)
# GCC would turn a clamp into branches, and then leave the loop around it scalar.
set_source_files_properties(cpp/sfpu.cpp PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)

# The machine builds as one unit, beside the arithmetic and the bindings.
set_target_properties(tenstorrent_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(cpp/module.cpp cpp/movement.cpp cpp/fpu.cpp cpp/sfpu.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(cpp/metalium)
