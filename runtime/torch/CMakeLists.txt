add_library(attn_torch MODULE Ops.cpp)
target_include_directories(attn_torch PRIVATE ../lib)
target_link_libraries(attn_torch PRIVATE attn_runtime ${CMAKE_DL_LIBS})
set_target_properties(attn_torch PROPERTIES CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
