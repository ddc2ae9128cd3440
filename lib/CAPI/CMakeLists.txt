# libMLIR.so lacks the C API. Its archive is named by file, since the target would
# bring a second copy of MLIR's core.
set(mlir_c_api $<IF:$<BOOL:${ATTN_SHARED_MLIR}>,$<TARGET_FILE:MLIRCAPIIR>,MLIRCAPIIR>)

attn_add_library(AttnDialectCAPI Dialect.cpp LINK ${mlir_c_api} AttnTransforms)
if(NOT ATTN_DIALECT_ONLY)
  attn_add_library(AttnCompileCAPI Compile.cpp LINK AttnDialectCAPI AttnPipeline)
endif()
