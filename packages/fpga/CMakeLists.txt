# Shared, so that the module and every compiled design see one simulator.
add_library(hls SHARED cpp/hls/fifo.cpp cpp/hls/launch.cpp cpp/hls/memory.cpp cpp/hls/process.cpp
            cpp/hls/variables.cpp)
target_include_directories(hls PUBLIC cpp/include)
target_link_libraries(hls PRIVATE anytile::engine ${CMAKE_DL_LIBS})
target_compile_options(hls PRIVATE ${ANYTILE_WARNINGS} -fno-semantic-interposition)
set_target_properties(hls PROPERTIES OUTPUT_NAME anytile_hls UNITY_BUILD ON INSTALL_RPATH "$ORIGIN/..")
install(TARGETS hls LIBRARY DESTINATION anytile/fpga)

anytile_add_module(fpga cpp/module.cpp cpp/stream_bindings.cpp cpp/stream_driver.cpp
                   cpp/serial_bindings.cpp cpp/serial_line.cpp
                   cpp/opencl_bindings.cpp cpp/opencl_host.cpp cpp/hls_bindings.cpp)
set_target_properties(fpga_native PROPERTIES UNITY_BUILD ON)
target_link_libraries(fpga_native PRIVATE hls ${CMAKE_DL_LIBS})
