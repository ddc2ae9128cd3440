attn_add_library(AttnConversion
  Overlap/Accesses.cpp
  Overlap/ChunkedAttention.cpp
  Overlap/ChunkedProduct.cpp
  Overlap/ChunkPipeline.cpp
  Overlap/OverlapCollectives.cpp
  Overlap/PipelineCollectives.cpp
  ToBuffers/BindBuffers.cpp
  ToBuffers/Bufferize.cpp
  ToBuffers/Computable.cpp
  ToBuffers/Constants.cpp
  ToBuffers/FreeBuffers.cpp
  ToBuffers/Fuse.cpp
  ToBuffers/InPlace.cpp
  ToBuffers/Products.cpp
  ToBuffers/Signature.cpp
  ToBuffers/Simplify.cpp
  ToBuffers/ToGenerics.cpp
  ToLLVM/AssembleKernels.cpp
  ToLLVM/BFloat16.cpp
  ToLLVM/CodeGen.cpp
  ToLLVM/LowerHost.cpp
  ToLLVM/MathLibrary.cpp
  ToLLVM/RuntimeBuilder.cpp
  LINK AttnKernel AttnTransforms)
set_source_files_properties(ToLLVM/AssembleKernels.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXAS="${ATTN_PTXAS}")
set_source_files_properties(ToLLVM/MathLibrary.cpp PROPERTIES
  COMPILE_DEFINITIONS LIBDEVICE="${ATTN_LIBDEVICE}")
