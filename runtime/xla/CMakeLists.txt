file(GLOB jaxlib ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/jaxlib/include)
find_path(ATTN_XLA_INCLUDE_DIR xla/ffi/api/ffi.h HINTS ${jaxlib}
  DOC "The folder include of the Python package jaxlib")
# Only attnc.jax needs it.
if(NOT ATTN_XLA_INCLUDE_DIR)
  return()
endif()

add_library(attn_xla MODULE Handlers.cpp)
target_include_directories(attn_xla SYSTEM PRIVATE ${ATTN_XLA_INCLUDE_DIR})
target_link_libraries(attn_xla PRIVATE attn_runtime)
set_target_properties(attn_xla PROPERTIES CXX_VISIBILITY_PRESET hidden
  INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
