attn_add_library(AttnConversion
  AssembleKernels.cpp
  BindBuffers.cpp
  Bufferize.cpp
  CodeGen.cpp
  Computable.cpp
  Constants.cpp
  FreeBuffers.cpp
  Fuse.cpp
  Generics.cpp
  InPlace.cpp
  LowerHost.cpp
  MathLibrary.cpp
  MemoryFile.cpp
  RuntimeBuilder.cpp
  Signature.cpp
  Simplify.cpp
  LINK AttnKernel AttnTransforms)
set_source_files_properties(AssembleKernels.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXAS="${ATTN_PTXAS}")
set_source_files_properties(MathLibrary.cpp PROPERTIES
  COMPILE_DEFINITIONS LIBDEVICE="${ATTN_LIBDEVICE}")
