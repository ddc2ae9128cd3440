find_package(LLD REQUIRED CONFIG HINTS ${LLVM_CMAKE_DIR}/../lld)
attn_add_library(AttnPipeline
  Compile.cpp
  Descriptors.cpp
  Interface.cpp
  Link.cpp
  LongLiterals.cpp
  Pipelines.cpp
  Source.cpp
  LINK AttnConversion AttnTransforms lldELF lldCommon)
