attn_add_library(AttnConversion
  AssembleKernels.cpp
  BindBuffers.cpp
  Bufferize.cpp
  CodeGen.cpp
  FreeReceived.cpp
  LowerHost.cpp
  RuntimeBuilder.cpp
  ScratchFolder.cpp
  Signature.cpp
  LINK AttnKernel)
set_source_files_properties(AssembleKernels.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXAS="${ATTN_PTXAS}")
