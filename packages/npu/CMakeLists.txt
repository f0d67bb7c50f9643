set(parts bindings core dma inspector lock registers script sequence stream timing tracking)
list(TRANSFORM parts REPLACE ".+" "cpp/simulator/\\0.cpp")
anytile_add_module(npu ${parts})
target_include_directories(npu_native PRIVATE cpp/include)
