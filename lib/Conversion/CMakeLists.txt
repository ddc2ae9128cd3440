attn_add_library(AttnConversion
  AssembleKernels.cpp
  BindBuffers.cpp
  Bufferize.cpp
  CodeGen.cpp
  Computable.cpp
  FreeReceived.cpp
  Fuse.cpp
  Generics.cpp
  InPlace.cpp
  LowerHost.cpp
  MathLibrary.cpp
  Output.cpp
  RuntimeBuilder.cpp
  ScratchFolder.cpp
  Signature.cpp
  LINK AttnKernel AttnTransforms)
set_source_files_properties(AssembleKernels.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXAS="${ATTN_PTXAS}")
set_source_files_properties(MathLibrary.cpp PROPERTIES
  COMPILE_DEFINITIONS LIBDEVICE="${ATTN_LIBDEVICE}")
