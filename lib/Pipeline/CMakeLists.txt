find_package(LLD REQUIRED CONFIG HINTS ${LLVM_CMAKE_DIR}/../lld)
attn_add_library(AttnPipeline
  Compile.cpp
  CpuKernels.cpp
  Descriptors.cpp
  Interface.cpp
  Link.cpp
  LongLiterals.cpp
  Pipelines.cpp
  Source.cpp
  StableHlo.cpp
  LINK AttnConversion AttnTransforms lldELF lldCommon)

file(READ lower_stablehlo.py script)
file(CONFIGURE OUTPUT lower_stablehlo.inc CONTENT "R\"python(@script@)python\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS lower_stablehlo.py)
set_source_files_properties(StableHlo.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
