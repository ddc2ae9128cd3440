attn_add_library(AttnPipeline
  LongLiterals.cpp
  Pipelines.cpp
  Source.cpp
  LINK AttnConversion AttnTransforms)

find_package(LLD REQUIRED CONFIG HINTS ${LLVM_CMAKE_DIR}/../lld)
attn_add_library(AttnCompile
  Compile.cpp
  Descriptors.cpp
  Interface.cpp
  Link.cpp
  LINK AttnPipeline lldELF lldCommon)
