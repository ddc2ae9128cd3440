attn_add_library(AttnRuntimeDialect
  BufferizationModels.cpp
  Runtime.cpp
  LINK AttnDialect)
# For attn/abi.h, the contract that the generated code keeps.
target_include_directories(AttnRuntimeDialect PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
