# For find_package(TT-Metalium), under `anytile sdk tenstorrent`.
if(NOT TARGET TT::Metalium)
  get_filename_component(_tt_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(TT::Metalium SHARED IMPORTED)
  set_target_properties(TT::Metalium PROPERTIES
                        IMPORTED_LOCATION "${_tt_prefix}/lib/libanytile_metalium.so"
                        INTERFACE_INCLUDE_DIRECTORIES "${_tt_prefix}/include"
                        INTERFACE_COMPILE_FEATURES cxx_std_20)
  add_library(TT::STL INTERFACE IMPORTED)
  target_link_libraries(TT::STL INTERFACE TT::Metalium)
  unset(_tt_prefix)
endif()
