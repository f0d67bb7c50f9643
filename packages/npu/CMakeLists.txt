anytile_add_module(npu cpp/simulator/bindings.cpp cpp/simulator/dma.cpp cpp/simulator/script.cpp
                   cpp/simulator/sequence.cpp)
target_include_directories(npu_native PRIVATE cpp/include)
