add_executable(attn-opt attn-opt/attn-opt.cpp)
attn_use_mlir(attn-opt)
target_link_libraries(attn-opt PRIVATE AttnPipeline AttnToolSupport)

add_executable(attn-compile attn-compile/attn-compile.cpp attn-compile/Generated.cpp)
attn_use_mlir(attn-compile)
target_link_libraries(attn-compile PRIVATE
  AttnPipeline AttnExplain AttnToolSupport attn_runtime ${CMAKE_DL_LIBS})

add_executable(attn-lsp-server attn-lsp-server/attn-lsp-server.cpp)
attn_use_mlir(attn-lsp-server)
target_link_libraries(attn-lsp-server PRIVATE AttnPipeline AttnToolSupport)

add_library(AttnPlugin MODULE attn-plugin/Plugin.cpp)
attn_use_mlir(AttnPlugin)
target_link_libraries(AttnPlugin PRIVATE AttnPipeline)
set_source_files_properties(attn-plugin/Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS ATTN_VERSION="${PROJECT_VERSION}")

include(AttnStandalone)
attn_add_standalone(attn-opt attn-compile)
